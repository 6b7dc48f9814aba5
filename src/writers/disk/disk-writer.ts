import { rm } from 'node:fs/promises';
import pLimit from 'p-limit';
import { isContiguous } from '../../analysis/totals.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import { type Aggregation, isWindowFull } from '../../profile/aggregation.js';
import { KIND_NAMES, type KindName } from '../../profile/kinds.js';
import { JOURNAL } from '../../store/layout.js';
import { reopenWindow, unclosedWindows } from '../../store/recovery.js';
import { WindowWriter } from '../../store/window-writer.js';
import { Commit } from '../commit.js';
import type { Writer } from '../writer.js';
import { IndexPage } from './index-page.js';
import { type Maintenance, scheduleMaintenance } from './maintenance.js';
import { type WindowSvgOptions, windowSvgPath, writeWindowSvgs } from './svg-files.js';
import { SvgFolders } from './svg-folders.js';

/**
 * Stores each aggregation, and at the end of each window writes its folded text and its SVGs. Calls run one after
 * another in the order made, and never reject: trouble with the disk is logged, and the window stays in memory.
 */
export class DiskWriter implements Writer {
  readonly name = 'disk';
  readonly job = 'write profiles to disk';
  readonly folders: string[];
  readonly destination: string;
  private readonly general: Settings['general'];
  private readonly svgFolders = new SvgFolders();
  private readonly index: IndexPage;
  private readonly windows = new Map<KindName, WindowWriter>();
  private windowMs = 0;
  private latest?: Aggregation;
  private hasUnclosedWindows = false;
  private maintenance?: Maintenance;
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly settings: Settings,
    private readonly onFailure?: (name: 'disk' | 'maintenance') => void,
  ) {
    this.general = settings.general;
    this.folders = [this.general.flame_dir, this.general.svg_dir];
    this.destination = `SVGs go to ${this.general.svg_dir}`;
    this.index = new IndexPage(this.general.svg_dir, this.svgFolders);
  }

  async open(): Promise<void> {
    await this.recover();
    this.maintenance = scheduleMaintenance(this.settings, () => this.onFailure?.('maintenance'));
  }

  async close(): Promise<void> {
    await Promise.all([this.maintenance?.stop(), this.flush()]);
  }

  /** Closes and draws the windows that a killed service left open. No other writer may be at work on the store. */
  recover(): Promise<void> {
    return this.enqueue(async () => {
      if (await this.closeUnclosed()) await this.writeIndex();
    });
  }

  write(aggregations: Aggregation[], _statistics?: object, commit = new Commit()): Promise<void> {
    return this.enqueue(async () => {
      if (aggregations.length === 0) return;
      const [{ span }] = aggregations;
      // A window never spans a step of the clock or a gap, so that its name and its times stay true.
      if (this.latest && !isContiguous(this.latest.span, span)) await this.closeWindows();
      [this.latest] = aggregations;
      this.windowMs += span.untilMs - span.fromMs;
      const isOver = this.windowMs >= (this.general.period - this.general.aggregation_period / 2) * 1000;
      const closes = isOver || aggregations.some(isWindowFull);
      if (closes) this.latest.onWindowClosed?.();
      const added = new Map<KindName, WindowWriter>();
      for (const aggregation of aggregations) {
        const { kind } = aggregation;
        const window =
          this.windows.get(kind) ?? (await WindowWriter.starting(this.general.flame_dir, kind, span.fromMs));
        this.windows.set(kind, window);
        window.add(aggregation);
        added.set(kind, window);
      }
      await commit.store(async () => {
        for (const [kind, window] of added) await this.inStore(kind, () => window.save());
      });
      if (closes) await this.closeWindows();
      await this.maintenance?.keepRoom(closes);
    });
  }

  /** Closes the window early. */
  flush(): Promise<void> {
    this.latest?.onWindowClosed?.();
    return this.enqueue(() => this.closeWindows());
  }

  private enqueue(work: () => Promise<void>): Promise<void> {
    return this.inTurn(work).catch((error: unknown) => log.error(`cannot write profiles: ${messageOf(error)}`, 'disk'));
  }

  private async closeWindows(): Promise<void> {
    const windows = [...this.windows];
    this.windows.clear();
    [this.windowMs, this.latest] = [0, undefined];
    if (windows.length === 0) return;
    let allClosed = true;
    const paths = await this.svgPathsOf(
      windows.map(([, window]) => window),
      false,
    );
    for (const [kind, window] of windows) {
      const isWritten = await this.inStore(kind, () => window.writeFolded());
      await this.draw(window, paths, false);
      if (!(isWritten && (await this.inStore(kind, () => window.close())))) allClosed = false;
    }
    if (!allClosed) this.hasUnclosedWindows = true;
    else if (this.hasUnclosedWindows) await this.closeUnclosed();
    await this.writeIndex();
  }

  /** Returns whether there were any to close. */
  private async closeUnclosed(): Promise<boolean> {
    this.hasUnclosedWindows = false;
    let closed = 0;
    const inUse = [...this.windows.values()].map((window) => window.path);
    for (const kind of KIND_NAMES) {
      for (const path of await unclosedWindows(this.general.flame_dir, kind)) {
        try {
          const window = inUse.includes(path) ? undefined : await reopenWindow(path);
          if (!window) continue;
          await window.writeFolded();
          await this.draw(window, await this.svgPathsOf([window], true), true);
          await window.close();
          await rm(path + JOURNAL, { force: true });
          closed++;
        } catch (error) {
          this.hasUnclosedWindows = true;
          log.warn(`cannot finish the window ${path}: ${messageOf(error)}`, path);
        }
      }
    }
    if (closed > 0)
      log.info(`finished ${closed === 1 ? 'a window that was' : `${closed} windows that were`} left open`);
    return closed > 0;
  }

  private inStore(kind: KindName, work: () => Promise<void>): Promise<boolean> {
    return this.attempt(`${kind} profiles in ${this.general.flame_dir}`, work);
  }

  /** A window's SVGs link to each other, so all are named before any is drawn. */
  private async svgPathsOf(windows: WindowWriter[], isRecovered: boolean): Promise<WindowSvgOptions['paths']> {
    const paths: WindowSvgOptions['paths'] = new Map();
    for (const { profile } of windows)
      paths.set(profile.kind, await windowSvgPath(this.general.svg_dir, profile, isRecovered));
    return paths;
  }

  private async draw({ profile }: WindowWriter, paths: WindowSvgOptions['paths'], isRecovered: boolean): Promise<void> {
    const { svg_dir, multi_instance } = this.general;
    await this.attempt(`${profile.kind} SVGs in ${svg_dir}`, () =>
      writeWindowSvgs(svg_dir, profile, {
        paths,
        folders: this.svgFolders,
        perProcess: multi_instance,
        isRecovered,
      }),
    );
  }

  private async writeIndex(): Promise<void> {
    await this.attempt(`the index in ${this.general.svg_dir}`, () => this.index.write());
  }

  private async attempt(what: string, work: () => Promise<void>): Promise<boolean> {
    try {
      await work();
      log.recovered(`writing ${what} works again`, what);
      return true;
    } catch (error) {
      this.onFailure?.('disk');
      log.error(
        `cannot write ${what}: ${messageOf(error)}. Profiling goes on, and writing is tried again each period`,
        what,
      );
      return false;
    }
  }
}
