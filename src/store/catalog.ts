import { basename, join } from 'node:path';
import type { ChargedProfile } from '../analysis/findings/activity.js';
import type { Totals } from '../analysis/totals.js';
import { codeOf, Failure, FormatError, messageOf } from '../base/errors.js';
import type { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import type { Events } from '../profile/events.js';
import type { KindName } from '../profile/kinds.js';
import { DAY_MS, HOUR_MS } from '../profile/local-time.js';
import type { CapturedProfile, Span } from '../profile/profile.js';
import type { DecodedLogs } from './decoded-logs.js';
import { datesIn, misfitsIn, namesIn } from './folder-listing.js';
import {
  DATE_NAME,
  DESCRIPTION,
  dayOf,
  ROLL_UP_NAME,
  rollUpsFolder,
  STACKS,
  startOf,
  TREE,
  WINDOW_NAME,
  windowPath,
  windowsFolder,
} from './layout.js';
import { NewerFormatError } from './records.js';
import { RollUpFile, type WindowSpan } from './roll-up-file.js';
import { readWindow } from './window-reader.js';

/** A piece is a file on disk that holds the stacks of one or more windows. */
export interface Piece {
  path: string;
  tier: 'day' | 'hour' | 'window' | 'open window';
  windows: WindowSpan[];
  totals(): Promise<Totals>;
  events(): Promise<Events | undefined>;
  /** Gives nothing if it has no charges stored. */
  charged(): Promise<ChargedProfile | undefined>;
  hasOutline(): Promise<boolean>;
  load(into: CallTree, detail?: Detail): Promise<CapturedProfile>;
}

export const ALL_TIME: Span = { fromMs: 0, untilMs: Number.POSITIVE_INFINITY };
const COARSEST_FIRST = ['day', 'hour', 'window', 'open window'];
/** Names give only a window's start. None is this long. */
const MAX_WINDOW_MS = HOUR_MS;

export function unreadableStore(flameDir: string, error: unknown): Failure {
  const fix = codeOf(error) === 'EACCES' ? '; run as root, or in the group that owns it' : '';
  return new Failure(`cannot read the store in ${flameDir}: ${messageOf(error)}${fix}`);
}

/** The spans whose middle is in the range, so that ranges side by side share none; else those that touch it. */
export function spansIn<S extends Span>(spans: S[], { fromMs, untilMs }: Span, takesTouching = true): S[] {
  const endMs = Math.max(untilMs, fromMs + 1);
  const touching = spans.filter((span) => span.fromMs < endMs && span.untilMs > fromMs);
  const middleOf = (span: Span) => (span.fromMs + span.untilMs) / 2;
  const inside = touching.filter((span) => middleOf(span) >= fromMs && middleOf(span) < untilMs);
  return inside.length > 0 || !takesTouching ? inside : touching;
}

/** What the store holds of one kind around a range of time. It reads descriptions, and no stacks. */
export class Catalog {
  pieces: Piece[] = [];
  /** Every window known, by id, also those that live on only in a roll-up. */
  readonly windows = new Map<string, WindowSpan>();
  readonly warnings: string[] = [];
  /** Files in a later version of the format. */
  readonly newerPaths = new Set<string>();

  private constructor(
    readonly flameDir: string,
    readonly kind: KindName,
    private readonly logs?: DecodedLogs,
  ) {}

  static async read(flameDir: string, kind: KindName, range: Span = ALL_TIME, logs?: DecodedLogs): Promise<Catalog> {
    const catalog = new Catalog(flameDir, kind, logs);
    const isNear = (startMs: number, lengthMs: number) =>
      startMs <= range.untilMs && startMs + lengthMs + MAX_WINDOW_MS >= range.fromMs;
    const nearDates = async (folder: string) => {
      for (const path of await misfitsIn(folder, DATE_NAME, 'folders')) {
        if (isNear(startOf(basename(path)), DAY_MS))
          catalog.skip(path, 'it is not a folder, and links are not followed');
      }
      return (await datesIn(folder)).filter((date) => isNear(startOf(date), DAY_MS));
    };
    try {
      for (const date of await nearDates(rollUpsFolder(flameDir, kind))) await catalog.listRollUps(date);
      for (const date of await nearDates(windowsFolder(flameDir, kind))) {
        await catalog.listWindows(date, (id) => isNear(startOf(id), 0));
      }
    } catch (error) {
      throw unreadableStore(flameDir, error);
    }
    return catalog;
  }

  /** Leaves a file out from now on. */
  skip(path: string, error: unknown): void {
    this.pieces = this.pieces.filter((piece) => piece.path !== path);
    this.warnings.push(`skipped ${path}: ${messageOf(error)}`);
    if (error instanceof NewerFormatError) this.newerPaths.add(path);
  }

  windowsIn(range: Span, takesTouching = true): WindowSpan[] {
    return spansIn([...this.windows.values()], range, takesTouching);
  }

  /** The pieces that hold the windows which touch a range, oldest first. */
  piecesOver(range: Span, prefer?: 'roll-ups' | 'detail'): Piece[] {
    const touches = ({ fromMs, untilMs }: Span) => fromMs < range.untilMs && untilMs > range.fromMs;
    const pieces = this.cover([...this.windows.values()].filter(touches), prefer);
    return pieces.sort((one, other) => one.windows[0].fromMs - other.windows[0].fromMs);
  }

  /** The piece that holds this window alone. */
  ownPieceOf(id: string): Piece | undefined {
    return this.pieces.find(
      ({ tier, windows }) => (tier === 'window' || tier === 'open window') && windows[0].id === id,
    );
  }

  /** The fewest pieces that hold these windows once each and no others, as far as there are such pieces. */
  exactCover(wanted: WindowSpan[], prefer: 'roll-ups' | 'detail' = 'roll-ups'): Piece[] {
    const missing = new Set(wanted.map(({ id }) => id));
    const ordered = this.pieces.toSorted((a, b) => COARSEST_FIRST.indexOf(a.tier) - COARSEST_FIRST.indexOf(b.tier));
    return (prefer === 'detail' ? ordered.reverse() : ordered).filter(({ windows }) => {
      if (!windows.every(({ id }) => missing.has(id))) return false;
      for (const { id } of windows) missing.delete(id);
      return true;
    });
  }

  /** Does as `exactCover`, but a window whose own file is gone brings in the whole of its smallest roll-up. */
  cover(wanted: WindowSpan[], prefer?: 'roll-ups' | 'detail'): Piece[] {
    const exact = this.exactCover(wanted, prefer);
    const missing = new Set(wanted.map(({ id }) => id));
    for (const { windows } of exact) for (const { id } of windows) missing.delete(id);
    if (missing.size === 0) return exact;
    const widened = [...wanted];
    for (const tier of ['hour', 'day']) {
      for (const { windows } of this.pieces.filter((piece) => piece.tier === tier)) {
        if (windows.filter(({ id }) => missing.delete(id)).length > 0) widened.push(...windows);
      }
    }
    return this.exactCover(widened);
  }

  private ofOurKind<T extends { kind: KindName }>(profile: T): T {
    if (profile.kind !== this.kind) throw new FormatError(`it holds ${profile.kind}, not ${this.kind}`);
    return profile;
  }

  private add(piece: Piece): void {
    this.pieces.push({ ...piece, load: async (into, detail) => this.ofOurKind(await piece.load(into, detail)) });
    for (const window of piece.windows) this.windows.set(window.id, window);
  }

  private async listRollUps(date: string): Promise<void> {
    const folder = join(rollUpsFolder(this.flameDir, this.kind), date);
    for (const path of await misfitsIn(folder, ROLL_UP_NAME, 'files')) this.skip(path, 'it is not a regular file');
    for (const name of await namesIn(folder, 'files')) {
      const period = ROLL_UP_NAME.exec(name)?.[1];
      if (!period) continue;
      const path = join(folder, name);
      try {
        const file = new RollUpFile(path);
        const tier = period === dayOf(period) ? 'day' : 'hour';
        this.add({
          path,
          tier,
          windows: file.windows,
          totals: async () => this.ofOurKind(file.facts()) && file.totals(),
          events: async () => file.facts().events,
          charged: async () => undefined,
          hasOutline: async () => file.facts().outline !== undefined,
          load: async (into, detail) => file.profile(into, detail),
        });
      } catch (error) {
        this.skip(path, error);
      }
    }
  }

  private async listWindows(date: string, isNear: (id: string) => boolean): Promise<void> {
    const names = new Set(await namesIn(join(windowsFolder(this.flameDir, this.kind), date), 'files'));
    for (const id of new Set([...names].flatMap((name) => WINDOW_NAME.exec(name)?.[1] ?? []).filter(isNear))) {
      const base = windowPath(this.flameDir, this.kind, id);
      const isClosed = names.has(id + DESCRIPTION);
      if (isClosed && !names.has(id + STACKS)) {
        if (!this.windows.has(id))
          this.warnings.push(`skipped ${base}${DESCRIPTION}: ${id}${STACKS} is gone, or is not a regular file`);
        continue;
      }
      if (!names.has(id + STACKS) && !names.has(id + TREE)) continue;
      const path = base + (names.has(id + STACKS) ? STACKS : TREE);
      const read = () => this.ofOurKind(readWindow(base, this.logs));
      try {
        // A roll-up has the window's times, which spares reading its description.
        const { fromMs, untilMs } = this.windows.get(id) ?? read().span;
        this.add({
          path,
          tier: isClosed ? 'window' : 'open window',
          windows: [{ id, fromMs, untilMs }],
          totals: async () => read().totals,
          events: async () => read().events,
          charged: async () => read().charged?.(),
          hasOutline: async () => read().hasOutline === true,
          load: async (into, detail = {}) => read().load(into, detail),
        });
      } catch (error) {
        this.skip(path, error);
      }
    }
  }
}
