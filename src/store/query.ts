import { type Filter, filtered } from '../profile/filter.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import type { Profile, Span } from '../profile/profile.js';
import { joinedSpan, ProfileSum, type SizeLimits } from '../profile/profile-sum.js';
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
  const { isLevel } = KINDS[catalog.kind];
  const endOf = (piece: Piece) => spanOf(piece.windows).untilMs;
  let sum = new ProfileSum(catalog.kind);
  let merged: Piece[] = [];
  for (;;) {
    const plan = cover(wanted).sort((a, b) => endOf(b) - endOf(a));
    // A roll-up that stands in for a damaged window also holds its neighbours, which must not count twice.
    if (merged.some((piece) => !plan.includes(piece))) [sum, merged] = [new ProfileSum(catalog.kind), []];
    let isWhole = true;
    for (const piece of plan.filter((each) => !merged.includes(each))) {
      if (isLevel && merged.length > 0) {
        sum.addEarlier(
          spanOf(piece.windows),
          piece.windows.reduce((ms, { fromMs, untilMs }) => ms + untilMs - fromMs, 0),
        );
      } else {
        const profile = await piece.load().catch((error: unknown) => catalog.skip(piece.path, error));
        isWhole &&= profile !== undefined;
        if (!profile && isLevel) break;
        if (!profile) continue;
        sum.add(filtered(profile, filter), { adopt: true });
        sum.shrinkTo(QUERY_LIMITS);
      }
      merged.push(piece);
    }
    if (isWhole) return { sum, windows: merged.flatMap((piece) => piece.windows), pieces: merged };
  }
}

/** From the first of these to the last. There is at least one. */
export function spanOf(spans: Span[]): Span {
  return spans.reduce(joinedSpan, spans[0]);
}
