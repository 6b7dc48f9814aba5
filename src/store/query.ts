import type { Filter } from '../profile/analysis/filter.js';
import { joinedSpan, ProfileSum, type SizeLimits } from '../profile/analysis/profile-sum.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import type { Profile, Span } from '../profile/profile.js';
import { Catalog, type Piece } from './catalog.js';
import type { WindowSpan } from './roll-up-file.js';

/** A tree of this many frames takes about 50 MB. */
const QUERY_LIMITS: SizeLimits = { frames: 2_000_000, processes: 50_000 };

export interface Selection {
  kind: KindName;
  range: Span;
  filter: Filter;
}

export interface Answer {
  /** Its span is what was merged, which is whole windows. It has none when nothing is stored in the range. */
  profile: Profile;
  warnings: string[];
}

/** The one way from the store to a profile, for the commands, the viewer and the daily SVGs alike. */
export async function queryStore(flameDir: string, { kind, range, filter }: Selection): Promise<Answer> {
  const catalog = await Catalog.read(flameDir, kind, range);
  const wanted = catalog.windowsIn(range);
  const { sum, windows } = await mergeWindows(catalog, wanted, (missing) => catalog.cover(missing), filter);
  const { profile } = sum;
  const wantedIds = new Set(wanted.map(({ id }) => id));
  if (profile.span && windows.some(({ id }) => !wantedIds.has(id))) {
    catalog.warnings.push(
      `only roll-ups are left of part of this range, so it was widened to ${formatSpan(profile.span)}`,
    );
  }
  return { profile, warnings: catalog.warnings };
}

/** Merges what `cover` picks for the windows. A damaged file is skipped, and others that hold the same stand in. */
export async function mergeWindows(
  catalog: Catalog,
  wanted: WindowSpan[],
  cover: (missing: WindowSpan[]) => Piece[],
  filter: Filter = {},
): Promise<{ sum: ProfileSum; windows: WindowSpan[]; pieces: Piece[] }> {
  const endOf = (piece: Piece) => spanOf(piece.windows).untilMs;
  for (;;) {
    const pieces = cover(wanted).sort((a, b) => endOf(b) - endOf(a));
    // Part of a damaged file may be in the sum by the time it fails, so the merge starts over without it.
    const sum = await sumOf(catalog, pieces, filter);
    if (sum) return { sum, windows: pieces.flatMap((piece) => piece.windows), pieces };
  }
}

/** `pieces` are newest first. Gives nothing if any is damaged, and the catalog then lacks all of those. */
async function sumOf(catalog: Catalog, pieces: Piece[], filter: Filter): Promise<ProfileSum | undefined> {
  const sum = new ProfileSum(catalog.kind);
  let isWhole = true;
  for (const piece of pieces) {
    if (KINDS[catalog.kind].isLevel && piece !== pieces[0]) {
      for (const window of piece.windows) sum.addEarlier(window);
      continue;
    }
    const profile = await piece.load(sum.tree).catch((error: unknown) => catalog.skip(piece.path, error));
    if (profile) sum.add(profile, { adopt: true });
    else isWhole = false;
    if (!sum.isWithin(QUERY_LIMITS)) sum.keepOnly(filter);
    sum.shrinkTo(QUERY_LIMITS);
  }
  sum.keepOnly(filter);
  return isWhole ? sum : undefined;
}

/** From the first of these to the last. There is at least one. */
export function spanOf(spans: Span[]): Span {
  return spans.reduce(joinedSpan, spans[0]);
}
