import { existsSync, lstatSync, statSync } from 'node:fs';
import { rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { UPLOADERS } from '../../config/schema.js';
import type { Settings } from '../../config/settings.js';
import { KIND_NAMES, type KindName } from '../../profile/kinds.js';
import { DAY_MS, HOUR_MS } from '../../profile/local-time.js';
import type { Span } from '../../profile/profile.js';
import { inBlocks, TEMPORARY_NAME } from '../../store/atomic-file.js';
import { datesIn, namesIn } from '../../store/folder-listing.js';
import {
  DATE_NAME,
  endOfPeriod,
  ROLL_UP_NAME,
  rollUpsFolder,
  spoolFolder,
  startOf,
  WINDOW_NAME,
  windowsFolder,
} from '../../store/layout.js';
import { readStored } from '../../store/stored-file.js';
import {
  headroomWithin,
  isExceeded,
  type SpaceHistory,
  type SpaceLimit,
  targetOf,
  type Volume,
  Volumes,
} from './disk-space.js';
import { FINDINGS_NAME } from './index-findings.js';
import {
  DAILY_SVG_NAME,
  dailyFolder,
  PROCESS_SVG_NAME,
  PROCESSES_FOLDER,
  readSvgFacts,
  spanOfDate,
  WINDOW_SVG_NAME,
} from './svg-names.js';

const STATISTICS_NAME = /^stats-(\d{4}-\d\d-\d\d)\.log$/;

/** The files of one moment go in this order, beginning with what can be made again from the rest. */
const RANK = { drawing: 0, window: 1, rollUp: 2, log: 3 };
/** A longer break between stored profiles may be a jump of the clock. */
const MIN_JUMP_MS = 2 * HOUR_MS;
/** Today's statistics log goes last, unless it has taken this share of the room. */
const MAX_LOG_SHARE = 1 / 4;
const MAX_LINE_BYTES = 64 << 10;

/** Files that go together. */
interface Item {
  paths: string[];
  rank: number;
  timeMs: number;
  bytes: number;
  volume?: Volume;
  /** It is one of its kind's two newest windows, of which one may still be open. These do not go for their size. */
  isNewest?: boolean;
  /** For an SVG, the folder of those that it is linked to in time: its kind's windows, or its kind's days. */
  series?: string;
}

export interface RetentionResult {
  forAge: number;
  forSize: number;
  bytes: number;
  /** What is older than this has expired. */
  oldestMs: number;
  /** How much may be written before the size has to be checked again. */
  headroomBytes: number;
  /** The SVGs that may link to one that has gone. */
  edgeSvgs: string[];
  /** The volumes as they are afterwards. */
  volumes: Volume[];
}

/**
 * The time by which age is judged. A wrong clock and a long stop look alike: both leave a break in the store. So a
 * break does not count toward age until the time after it has held for a day. `profiled` are the times that are stored.
 */
export function trustedTime(profiled: Span[], nowMs: number): number {
  let [trustedMs, atMs, heldMs] = [nowMs, nowMs, 0];
  for (const { fromMs, untilMs } of profiled.toSorted((a, b) => b.untilMs - a.untilMs)) {
    if (fromMs >= atMs) continue;
    const breakMs = atMs - untilMs >= MIN_JUMP_MS ? atMs - untilMs : 0;
    trustedMs -= breakMs;
    heldMs += atMs - breakMs - fromMs;
    atMs = fromMs;
    if (heldMs >= DAY_MS) break;
  }
  return trustedMs;
}

/** Deletes by age, then by size. It looks only where stackprobe writes, at names that it gives, and follows no link. */
export async function applyRetention(
  { general, retention }: Settings,
  nowMs: number,
  { lastingOthersBytes = {}, windowBytes = 0 }: Partial<SpaceHistory> = {},
): Promise<RetentionResult> {
  const volumes = new Volumes();
  for (const folder of [general.flame_dir, general.svg_dir, general.log_dir].filter(existsSync))
    volumes.count(folder, statSync(folder).dev, 0);
  const inventory = new Inventory(nowMs, volumes);
  await inventory.addStatistics(general.log_dir);
  inventory.keep(
    (await inventory.filesIn(general.svg_dir)).filter((path) => ['index.html', FINDINGS_NAME].includes(basename(path))),
  );
  for (const name of UPLOADERS) await inventory.addSpool(spoolFolder(general.flame_dir, name));
  for (const kind of KIND_NAMES) {
    await inventory.addStore(general.flame_dir, kind);
    await inventory.addSvgs(general.svg_dir, kind);
  }
  const { items, profiled } = inventory;
  const trustedMs = trustedTime(profiled, nowMs);
  const oldestMs = trustedMs - retention.days * DAY_MS;
  const limits = volumes.limits(retention.max_mb * 2 ** 20, lastingOthersBytes);

  // What a fast clock dated far ahead would otherwise outstay everything that comes after it.
  const isAhead = ({ rank, timeMs }: Item) => rank <= RANK.window && timeMs > nowMs + DAY_MS;
  const isTooLarge = ({ rank, bytes }: Item) =>
    rank === RANK.log && limits.some((limit) => !limit.sparesLastDay && bytes > MAX_LOG_SHARE * limit.maxBytes);
  const urgencyOf = (item: Item) => (item.timeMs < oldestMs ? 2 : Number(isAhead(item) || isTooLarge(item)));
  items.sort((a, b) => urgencyOf(b) - urgencyOf(a) || a.timeMs - b.timeMs || a.rank - b.rank);

  const removed = { forAge: 0, forSize: 0, bytes: 0 };
  const exceeded = limits.filter((limit) => isExceeded(limit, windowBytes));
  const [folders, kept] = [new Set<string>(), new Set(items)];
  for (const item of items) {
    const isExpired = item.timeMs < oldestMs;
    const needsRoom = (limit: SpaceLimit) =>
      limit.covers(item.volume) &&
      limit.usedBytes > targetOf(limit, windowBytes) &&
      !(limit.sparesLastDay && item.timeMs >= trustedMs - DAY_MS);
    if (!isExpired && (item.isNewest || !exceeded.some(needsRoom))) continue;
    if (item.rank === RANK.log && item.timeMs > nowMs && !isExpired) await keepLastLine(item.paths[0]);
    else for (const path of item.paths) await rm(path, { force: true });
    removed[isExpired ? 'forAge' : 'forSize'] += item.paths.length;
    removed.bytes += item.bytes;
    kept.delete(item);
    for (const limit of limits) if (limit.covers(item.volume)) limit.usedBytes -= item.bytes;
    if (item.volume)
      [item.volume.ourBytes, item.volume.freeBytes] = [
        item.volume.ourBytes - item.bytes,
        item.volume.freeBytes + item.bytes,
      ];
    // The service may be about to write in today's folders.
    if (Math.abs(item.timeMs - nowMs) > DAY_MS)
      folders.add(dirname(item.paths[0])).add(dirname(dirname(item.paths[0])));
  }
  for (const folder of [...folders].sort().reverse()) {
    // This fails for a folder that still holds anything, as it should.
    if (DATE_NAME.test(basename(folder)) || basename(folder) === PROCESSES_FOLDER) await rmdir(folder).catch(() => {});
  }
  return {
    ...removed,
    oldestMs,
    edgeSvgs: items.some((item) => item.series && !kept.has(item)) ? edgeSvgsOf([...kept]) : [],
    headroomBytes: headroomWithin(limits, windowBytes),
    volumes: [...volumes.byDevice.values()],
  };
}

/** Files go from the ends of a series, and perhaps only some of one window's. So these are those of its outer windows. */
function edgeSvgsOf(items: Item[]): string[] {
  const folders = new Set(items.flatMap(({ series }) => series ?? []));
  return [...folders].flatMap((folder) => {
    const own = items.filter(({ series }) => series === folder);
    const times = [...new Set(own.map(({ timeMs }) => timeMs))].sort((a, b) => a - b);
    const edges = [times[0], times[1], times.at(-1)];
    return [join(folder, 'latest.svg'), ...own.flatMap(({ timeMs, paths }) => (edges.includes(timeMs) ? paths : []))];
  });
}

/** `status` goes by the last line of today's log. The file is rewritten in place, which takes no room. */
async function keepLastLine(path: string): Promise<void> {
  const { size } = await stat(path);
  const lines = readStored(path, Math.max(0, size - MAX_LINE_BYTES))
    .toString()
    .split('\n');
  await writeFile(path, lines.slice(-2).join('\n'));
}

class Inventory {
  /** The times for which there are profiles. */
  readonly profiled: Span[] = [];
  readonly items: Item[] = [];

  constructor(
    private readonly nowMs: number,
    private readonly volumes: Volumes,
  ) {}

  async addStore(flameDir: string, kind: KindName): Promise<void> {
    const daysWithWindows = new Set<string>();
    const past: Item[] = [];
    for (const date of await datesIn(windowsFolder(flameDir, kind))) {
      const windows = new Map<string, string[]>();
      // Sorted, so the stacks go before their description: a crash in between leaves nothing unexplained.
      for (const path of await this.filesIn(join(windowsFolder(flameDir, kind), date))) {
        const id = WINDOW_NAME.exec(basename(path))?.[1];
        if (id) windows.set(id, [...(windows.get(id) ?? []), path]);
      }
      for (const [id, paths] of windows) {
        const item = this.add(paths, RANK.window, startOf(id));
        if (item && startOf(id) <= this.nowMs) past.push(item);
        this.profiled.push({ fromMs: startOf(id), untilMs: startOf(id) });
        daysWithWindows.add(date);
      }
    }
    for (const item of past.slice(-2)) item.isNewest = true;
    for (const date of await datesIn(rollUpsFolder(flameDir, kind))) {
      for (const path of await this.filesIn(join(rollUpsFolder(flameDir, kind), date))) {
        const period = ROLL_UP_NAME.exec(basename(path))?.[1];
        if (!period) continue;
        this.add([path], RANK.rollUp, endOfPeriod(period) - 1);
        if (!daysWithWindows.has(date)) this.profiled.push({ fromMs: startOf(period), untilMs: endOfPeriod(period) });
      }
    }
  }

  async addSvgs(svgDir: string, kind: KindName): Promise<void> {
    this.keep((await this.filesIn(join(svgDir, kind))).filter((path) => basename(path) === 'latest.svg'));
    await this.addSvgsIn(dailyFolder(svgDir, kind), DAILY_SVG_NAME, 'untilMs', dailyFolder(svgDir, kind));
    for (const date of await datesIn(join(svgDir, kind))) {
      const folder = join(svgDir, kind, date);
      await this.addSvgsIn(folder, WINDOW_SVG_NAME, 'fromMs', dirname(folder));
      if ((await namesIn(folder, 'folders')).includes(PROCESSES_FOLDER)) {
        await this.addSvgsIn(join(folder, PROCESSES_FOLDER), PROCESS_SVG_NAME, 'fromMs', dirname(folder));
      }
    }
  }

  /** A spool has a limit of its own, so it counts only toward its volume. */
  async addSpool(folder: string): Promise<void> {
    const { bytes, device } = sizeOf((await namesIn(folder, 'files')).map((name) => join(folder, name)));
    if (device !== undefined) this.volumes.count(folder, device, bytes).spooledBytes += bytes;
  }

  /** Counts files that are never deleted. */
  keep(paths: string[]): { bytes: number; volume?: Volume } {
    const { bytes, device } = sizeOf(paths);
    return { bytes, volume: device === undefined ? undefined : this.volumes.count(dirname(paths[0]), device, bytes) };
  }

  async addStatistics(logDir: string): Promise<void> {
    for (const name of await namesIn(logDir, 'files')) {
      const date = STATISTICS_NAME.exec(name)?.[1];
      if (!date) continue;
      this.add([join(logDir, name)], RANK.log, spanOfDate(date).untilMs);
    }
  }

  /** The paths of a folder's files. Half-written ones that a crash left are put down as expired. */
  async filesIn(folder: string): Promise<string[]> {
    const paths = (await namesIn(folder, 'files')).map((name) => join(folder, name));
    for (const path of paths.filter((each) => TEMPORARY_NAME.test(basename(each)))) {
      const modifiedMs = lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? this.nowMs;
      if (modifiedMs < this.nowMs - HOUR_MS) this.add([path], RANK.drawing, 0);
    }
    return paths;
  }

  private async addSvgsIn(folder: string, name: RegExp, datedBy: keyof Span, series: string): Promise<void> {
    for (const path of await this.filesIn(folder)) {
      const facts = name.test(basename(path)) ? await readSvgFacts(path) : undefined;
      const item = facts && this.add([path], RANK.drawing, facts[datedBy]);
      if (item) item.series = series;
    }
  }

  private add(paths: string[], rank: number, timeMs: number): Item | undefined {
    if (Number.isNaN(timeMs)) return undefined;
    this.items.push({ paths, rank, timeMs, ...this.keep(paths) });
    return this.items.at(-1);
  }
}

function sizeOf(paths: string[]): { bytes: number; device?: number } {
  const files = paths.flatMap((path) => lstatSync(path, { throwIfNoEntry: false }) ?? []);
  return { bytes: files.reduce((sum, { size }) => sum + inBlocks(size), 0), device: files[0]?.dev };
}
