import { lstatSync } from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Settings } from '../../config/settings.js';
import { KIND_NAMES, type KindName } from '../../profile/kinds.js';
import { TEMPORARY_NAME } from '../../store/atomic-file.js';
import { datesIn, namesIn } from '../../store/folder-listing.js';
import {
  DATE_NAME,
  DAY_MS,
  dayOf,
  endOfPeriod,
  HOUR_MS,
  hourOf,
  JOURNAL,
  ROLL_UP_NAME,
  rollUpsFolder,
  startOf,
  TREE,
  WINDOW_NAME,
  windowsFolder,
} from '../../store/layout.js';
import { spanOfDate } from './index-page.js';
import {
  DAILY_SVG_NAME,
  dailyFolder,
  PROCESS_SVG_NAME,
  PROCESSES_FOLDER,
  readSvgFacts,
  WINDOW_SVG_NAME,
} from './svg-files.js';

const STATISTICS_NAME = /^stats-(\d{4}-\d\d-\d\d)\.log$/;

/** Over the size, files go in this order, and oldest first within each. The last two are in no roll-up yet. */
const RANK = { tree: 0, detail: 1, hourly: 2, daily: 3, current: 4, open: 5 };

/** Files that go together. */
interface Item {
  paths: string[];
  rank: number;
  timeMs: number;
  bytes: number;
}

export interface Removed {
  forAge: number;
  forSize: number;
  bytes: number;
}

/** Deletes by age, then by size. It looks only where stackprobe writes, at names that it gives, and follows no link. */
export async function applyRetention({ general, retention }: Settings, nowMs: number): Promise<Removed> {
  const inventory = new Inventory(nowMs);
  await inventory.filesIn(general.svg_dir);
  for (const kind of KIND_NAMES) {
    await inventory.addStore(general.flame_dir, kind);
    await inventory.addSvgs(general.svg_dir, kind);
  }
  await inventory.addStatistics(general.log_dir);

  const removed: Removed = { forAge: 0, forSize: 0, bytes: 0 };
  const isExpired = (item: Item) => item.timeMs < nowMs - retention.days * DAY_MS;
  const items = inventory.items.sort(
    (a, b) => Number(isExpired(b)) - Number(isExpired(a)) || a.rank - b.rank || a.timeMs - b.timeMs,
  );
  const excessBytes = items.reduce((bytes, item) => bytes + item.bytes, 0) - retention.max_mb * 2 ** 20;
  const folders = new Set<string>();
  for (const item of items) {
    if (!isExpired(item) && (removed.bytes >= excessBytes || item.rank === RANK.open)) break;
    for (const path of item.paths) await rm(path, { force: true });
    removed[isExpired(item) ? 'forAge' : 'forSize'] += item.paths.length;
    removed.bytes += item.bytes;
    // The service may be about to write in today's folders.
    if (item.timeMs < nowMs - DAY_MS) folders.add(dirname(item.paths[0])).add(dirname(dirname(item.paths[0])));
  }
  for (const folder of [...folders].sort().reverse()) {
    // This fails for a folder that still holds anything, as it should.
    if (DATE_NAME.test(basename(folder)) || basename(folder) === PROCESSES_FOLDER) await rmdir(folder).catch(() => {});
  }
  return removed;
}

class Inventory {
  readonly items: Item[] = [];

  constructor(private readonly nowMs: number) {}

  async addStore(flameDir: string, kind: KindName): Promise<void> {
    const rolledUp = new Set<string>();
    for (const date of await datesIn(rollUpsFolder(flameDir, kind))) {
      for (const path of await this.filesIn(join(rollUpsFolder(flameDir, kind), date))) {
        const period = ROLL_UP_NAME.exec(basename(path))?.[1];
        if (!period) continue;
        rolledUp.add(period);
        this.add([path], period === dayOf(period) ? RANK.daily : RANK.hourly, endOfPeriod(period));
      }
    }
    for (const date of await datesIn(windowsFolder(flameDir, kind))) {
      const windows = new Map<string, string[]>();
      // Sorted, so the stacks go before their description: a crash in between leaves nothing unexplained.
      for (const path of await this.filesIn(join(windowsFolder(flameDir, kind), date))) {
        const id = WINDOW_NAME.exec(basename(path))?.[1];
        if (id && path.endsWith(TREE)) this.add([path], RANK.tree, startOf(id));
        else if (id) windows.set(id, [...(windows.get(id) ?? []), path]);
      }
      for (const [id, paths] of windows) {
        const closedRank = rolledUp.has(hourOf(id)) ? RANK.detail : RANK.current;
        this.add(paths, paths.some((path) => path.endsWith(JOURNAL)) ? RANK.open : closedRank, startOf(id));
      }
    }
  }

  async addSvgs(svgDir: string, kind: KindName): Promise<void> {
    await this.filesIn(join(svgDir, kind));
    await this.addSvgsIn(dailyFolder(svgDir, kind), DAILY_SVG_NAME, RANK.daily);
    for (const date of await datesIn(join(svgDir, kind))) {
      const folder = join(svgDir, kind, date);
      await this.addSvgsIn(folder, WINDOW_SVG_NAME, RANK.detail);
      if ((await namesIn(folder, 'folders')).includes(PROCESSES_FOLDER)) {
        await this.addSvgsIn(join(folder, PROCESSES_FOLDER), PROCESS_SVG_NAME, RANK.detail);
      }
    }
  }

  async addStatistics(logDir: string): Promise<void> {
    for (const name of await namesIn(logDir, 'files')) {
      const date = STATISTICS_NAME.exec(name)?.[1];
      if (!date) continue;
      const { untilMs } = spanOfDate(date);
      this.add([join(logDir, name)], untilMs > this.nowMs ? RANK.current : RANK.detail, untilMs);
    }
  }

  /** The paths of a folder's files. Half-written ones that a crash left are put down as expired. */
  async filesIn(folder: string): Promise<string[]> {
    const paths = (await namesIn(folder, 'files')).map((name) => join(folder, name));
    for (const path of paths.filter((each) => TEMPORARY_NAME.test(basename(each)))) {
      const modifiedMs = lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? this.nowMs;
      if (modifiedMs < this.nowMs - HOUR_MS) this.add([path], RANK.detail, 0);
    }
    return paths;
  }

  private async addSvgsIn(folder: string, name: RegExp, rank: number): Promise<void> {
    for (const path of await this.filesIn(folder)) {
      const facts = name.test(basename(path)) ? await readSvgFacts(path) : undefined;
      if (facts) this.add([path], rank, rank === RANK.daily ? facts.untilMs : facts.fromMs);
    }
  }

  private add(paths: string[], rank: number, timeMs: number): void {
    if (Number.isNaN(timeMs)) return;
    const bytes = paths.reduce((sum, path) => sum + (lstatSync(path, { throwIfNoEntry: false })?.size ?? 0), 0);
    this.items.push({ paths, rank, timeMs, bytes });
  }
}
