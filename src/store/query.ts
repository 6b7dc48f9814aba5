import { type Filter, filtered } from '../analysis/filter.js';
import { ProfileSum, type SizeLimits, spanOf } from '../analysis/profile-sum.js';
import { sliced } from '../analysis/slice.js';
import { wallTimeOf } from '../analysis/wall-time.js';
import { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import { FrameTable } from '../profile/frame-table.js';
import type { FunctionRow } from '../profile/frames.js';
import { KINDS, type KindName, type TypeName } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import { type CapturedProfile, emptyProfile, inWholeSlots, type Profile, type Span } from '../profile/profile.js';
import { Catalog, type Piece, spansIn } from './catalog.js';
import type { DecodedLogs } from './decoded-logs.js';
import type { WindowSpan } from './roll-up-file.js';

/** A tree of this many frames takes about 50 MB. */
const QUERY_LIMITS: SizeLimits = { frames: 2_000_000, processes: 50_000 };
/** The table that pieces share while they are read one by one is replaced once it has this many frames. */
const MAX_SHARED_FRAMES = 100_000;
const WAKERS_AHEAD_MS = 10 * 60_000;

/** Times and wakers that were not asked for are read only from windows that cover no more than this. */
const MAX_OPTIONAL_MS = 2 * 3600_000;

/** A range's two edges are read whole in any case, so the outlines of fewer windows than this save too little. */
const MIN_OUTLINED_WINDOWS = 4;

/** Names frames from debug files. */
export interface Names {
  readonly wantsAllLines: boolean;
  wantsAddresses(row: FunctionRow): boolean;
  /** Whether `name` would look for a debug file. */
  mayRename(profile: Profile): boolean;
  name(profile: Profile, warn: (message: string) => void): Promise<Profile>;
}

export interface Selection {
  kind: TypeName;
  range: Span;
  filter: Filter;
  detail?: Detail;
  names?: Names;
  /** Takes each window whole or not at all, even where its times are kept. */
  inWholeWindows?: boolean;
  /** Keeps the windows that are read, for later queries. */
  logs?: DecodedLogs;
}

/** Gives nothing if the window is damaged. */
async function loadWindow(catalog: Catalog, id: string, into: CallTree, detail: Detail) {
  return catalog
    .ownPieceOf(id)
    ?.load(into, detail)
    .catch(() => undefined);
}

export interface Answer {
  /** Its span is what was merged. It has none when nothing is stored in the range. */
  profile: Profile;
  warnings: string[];
}

/** The one way from the store to a profile, for the commands, the viewer and the daily SVGs alike. */
export async function queryStore(flameDir: string, selection: Selection): Promise<Answer> {
  const { kind } = selection;
  if (kind !== 'wall') return queryKind(flameDir, { ...selection, kind });
  const waits = await queryKind(flameDir, { ...selection, kind: 'offcpu' });
  // The running time alone would pass for all of it.
  if (!waits.profile.span) return { ...waits, profile: { ...waits.profile, kind } };
  const range = inWholeSlots(selection.range, KINDS.wall.slotMs);
  const { fromMs, untilMs } = waits.profile.span;
  const shared = { fromMs: Math.max(range.fromMs, fromMs), untilMs: Math.min(range.untilMs, untilMs) };
  const running = await queryKind(flameDir, { ...selection, kind: 'oncpu', range: shared });
  const warnings = [...new Set([...running.warnings, ...waits.warnings])];
  return {
    profile: running.profile.span ? wallTimeOf([running.profile, waits.profile]) : emptyProfile(kind),
    warnings,
  };
}

/**
 * Gives the range's heavier frames, from its outlines. It gives nothing if that would not be far quicker than the whole
 * query, or if debug files may give the whole other names.
 */
export async function queryOutline(
  flameDir: string,
  { kind, range, names, logs }: Pick<Selection, 'range' | 'names' | 'logs'> & { kind: KindName },
): Promise<Profile | undefined> {
  const catalog = await Catalog.read(flameDir, kind, range, logs);
  const isInside = ({ fromMs, untilMs }: Span) => fromMs >= range.fromMs && untilMs <= range.untilMs;
  const pieces = catalog.cover([...catalog.windows.values()].filter(isInside));
  let outlinedWindows = 0;
  for (const piece of pieces) if (await piece.hasOutline().catch(() => false)) outlinedWindows += piece.windows.length;
  if (outlinedWindows < Math.max(MIN_OUTLINED_WINDOWS, catalog.windowsIn(range).length / 2)) return undefined;
  const { profile, warnings } = await queryKind(flameDir, {
    kind,
    range,
    filter: {},
    detail: { isOutline: true },
    logs,
  });
  return warnings.length > 0 || names?.mayRename(profile) ? undefined : profile;
}

async function queryKind(flameDir: string, selection: Selection & { kind: KindName }): Promise<Answer> {
  const { kind, filter, names, inWholeWindows = selection.range.fromMs === selection.range.untilMs } = selection;
  const detail = {
    wakersAheadMs: WAKERS_AHEAD_MS,
    ...selection.detail,
    wakes: selection.detail?.wakes && KINDS[kind].countsWaits,
  };
  const slotMs = inWholeWindows ? 0 : KINDS[kind].slotMs;
  const range = slotMs > 0 ? inWholeSlots(selection.range, slotMs) : selection.range;
  const untilMs = range.untilMs + (detail.wakes ? detail.wakersAheadMs : 0);
  const catalog = await Catalog.read(flameDir, kind, { ...range, untilMs }, selection.logs);
  const storedMs = catalog.windowsIn(range).reduce((sum, { fromMs, untilMs }) => sum + untilMs - fromMs, 0);
  if (detail.isOptional && storedMs > MAX_OPTIONAL_MS) Object.assign(detail, { times: false, wakes: false });
  const { slices, slicedIds, hasCoarseEdges } =
    KINDS[kind].isLevel && !selection.inWholeWindows
      ? await snapshotsAtEdges(catalog, range, detail)
      : await edgesOf(catalog, range, slotMs, detail);
  const wanted = catalog.windowsIn(range, slices.length === 0).filter(({ id }) => !slicedIds.has(id));
  const prefer = detail.times || detail.wakes ? 'detail' : 'roll-ups';
  const { sum, windows } = await mergeWindows(
    catalog,
    wanted,
    (missing) => catalog.cover(missing, prefer),
    filter,
    detail,
  );
  const merged = new Set(windows.map(({ id }) => id));
  for (const { id, profile } of slices) if (!merged.has(id)) sum.add(profile, { adopt: true });
  if (sum.profile.span && detail.wakes) await addLaterWakes(catalog, sum, sum.profile.span, detail);

  const { warnings } = catalog;
  // Names tell which waits are idle.
  const picked = filtered(sum.profile, { ...filter, hideIdle: false });
  const profile = filtered((await names?.name(picked, (message) => warnings.push(message))) ?? picked, {
    hideIdle: filter.hideIdle,
  });
  const wantedIds = new Set(wanted.map(({ id }) => id));
  const span = profile.span && formatSpan(profile.span);
  if (span && windows.some(({ id }) => !wantedIds.has(id))) {
    warnings.push(`only roll-ups are left of part of this range, so it was widened to ${span}`);
  } else if (span && hasCoarseEdges) {
    warnings.push(
      `the times within windows are not kept here, so the range was widened or narrowed to whole ones: ${span}`,
    );
  }
  if (span && detail.wakes && !detail.isOptional && sum.lacksWakes)
    warnings.push('wakers are not kept for some or all of this range');
  return { profile, warnings };
}

/** The part in the range of each window that reaches out of it, where its times are kept. */
async function edgesOf(catalog: Catalog, range: Span, slotMs: number, detail: Detail) {
  const slices: { id: string; profile: CapturedProfile }[] = [];
  const frames = new FrameTable();
  let hasCoarseEdges = false;
  for (const { id, fromMs, untilMs } of slotMs > 0 ? catalog.windows.values() : []) {
    const startMs = fromMs - (fromMs % slotMs);
    if (startMs >= range.untilMs || untilMs <= range.fromMs || (startMs >= range.fromMs && untilMs <= range.untilMs))
      continue;
    // A wait's waker is stored where the wait ends, which may be after the range.
    const during = detail.wakes ? undefined : range;
    // If it is damaged and wanted, the merge says so.
    const whole = await loadWindow(catalog, id, new CallTree(frames), { ...detail, during, times: true });
    if (whole?.times) slices.push({ id, profile: sliced(whole, range, detail.times) });
    else hasCoarseEdges = true;
  }
  return { slices, slicedIds: new Set(slices.map(({ id }) => id)), hasCoarseEdges };
}

/** For a level, this gives the snapshots that are in the range, from each window that reaches out of it. */
async function snapshotsAtEdges(catalog: Catalog, range: Span, detail: Detail): ReturnType<typeof edgesOf> {
  const spans: WindowSpan[] = [];
  const slicedIds = new Set<string>();
  for (const window of catalog.windows.values()) {
    const isAtEdge = [range.fromMs, range.untilMs].some((edgeMs) => window.fromMs < edgeMs && edgeMs < window.untilMs);
    const totals = isAtEdge
      ? await catalog
          .ownPieceOf(window.id)
          ?.totals()
          .catch(() => undefined)
      : undefined;
    if (totals) slicedIds.add(window.id);
    spans.push(...(totals?.points.map((point) => ({ ...point, id: window.id })) ?? [window]));
  }
  const slices: { id: string; profile: CapturedProfile }[] = [];
  let hasCoarseEdges = false;
  for (const id of slicedIds) {
    const own = spansIn(spans, range).filter((span) => span.id === id);
    if (own.length === 0) continue;
    const snapshots = { fromMs: own[0].untilMs, untilMs: spanOf(own).untilMs };
    const profile = await catalog
      .ownPieceOf(id)
      ?.load(new CallTree(), { ...detail, snapshots })
      .catch(() => undefined);
    // If it is damaged, the merge says so. Before version 3, a window kept only its last snapshot.
    if (profile) slices.push({ id, profile });
    else slicedIds.delete(id);
    hasCoarseEdges ||= profile !== undefined && profile.span.untilMs > snapshots.untilMs;
  }
  return { slices, slicedIds, hasCoarseEdges };
}

async function addLaterWakes(catalog: Catalog, sum: ProfileSum, { untilMs }: Span, detail: Detail): Promise<void> {
  for (const window of catalog.windows.values()) {
    if (window.fromMs < untilMs || window.fromMs > untilMs + (detail.wakersAheadMs ?? 0)) continue;
    const later = await loadWindow(catalog, window.id, new CallTree(), { ...detail, times: false });
    if (later) sum.addWaitsBegunBefore(later, untilMs);
  }
}

/** Merges what `cover` picks for the windows. A damaged file is skipped, and others that hold the same stand in. */
export async function mergeWindows(
  catalog: Catalog,
  wanted: WindowSpan[],
  cover: (missing: WindowSpan[]) => Piece[],
  filter: Filter,
  detail: Detail,
): Promise<{ sum: ProfileSum; windows: WindowSpan[]; pieces: Piece[] }> {
  const endOf = (piece: Piece) => spanOf(piece.windows).untilMs;
  for (;;) {
    const pieces = cover(wanted).sort((a, b) => endOf(b) - endOf(a));
    // Part of a damaged file may be in the sum by the time it fails, so the merge starts over without it.
    const sum = await sumOf(catalog, pieces, filter, detail);
    if (sum) return { sum, windows: pieces.flatMap((piece) => piece.windows), pieces };
  }
}

/** `pieces` are newest first. Gives nothing if any is damaged, and the catalog then lacks all of those. */
async function sumOf(
  catalog: Catalog,
  pieces: Piece[],
  filter: Filter,
  detail: Detail,
): Promise<ProfileSum | undefined> {
  const sum = new ProfileSum(catalog.kind);
  let isWhole = true;
  for (const piece of pieces) {
    if (KINDS[catalog.kind].isLevel && piece !== pieces[0]) {
      for (const window of piece.windows) sum.addEarlier(window);
      continue;
    }
    const wanted = { ...detail, places: sum.keepsPlaces && detail.places };
    const profile = await piece.load(sum.tree, wanted).catch((error: unknown) => catalog.skip(piece.path, error));
    if (profile) sum.add(profile, { adopt: true });
    else isWhole = false;
    if (!sum.isWithin(QUERY_LIMITS)) sum.keepOnly(filter);
    sum.shrinkTo(QUERY_LIMITS);
  }
  return isWhole ? sum : undefined;
}

/** Reads pieces one by one, with a table of frames that they share. */
export class PieceLoader {
  private frames = new FrameTable();

  constructor(private readonly catalog: Catalog) {}

  /** Gives nothing if the piece is damaged. */
  async load(piece: Piece, detail: Detail): Promise<CapturedProfile | undefined> {
    if (this.frames.size > MAX_SHARED_FRAMES) this.frames = new FrameTable();
    try {
      return await piece.load(new CallTree(this.frames), detail);
    } catch (error) {
      return void this.catalog.skip(piece.path, error);
    }
  }
}

/** The profile of each window or roll-up in a range by itself, oldest first. It may reach beyond the range. */
export async function* piecesIn(
  catalog: Catalog,
  range: Span,
  detail: Detail,
  prefer: 'roll-ups' | 'detail',
): AsyncGenerator<CapturedProfile> {
  const loader = new PieceLoader(catalog);
  for (const piece of catalog.piecesOver(range, prefer)) {
    const profile = await loader.load(piece, detail);
    if (profile) yield profile;
  }
}
