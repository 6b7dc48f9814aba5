import pLimit from 'p-limit';
import { flattened } from '../../analysis/flatten.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import { KIND_NAMES, type KindName } from '../../profile/kinds.js';
import type { CapturedProfile, Span } from '../../profile/profile.js';
import { reopenWindow, unclosedWindows } from '../../store/recovery.js';
import { isContiguous, type Totals } from '../../store/totals.js';
import { WindowWriter } from '../../store/window-writer.js';
import type { Writer } from '../writer.js';
import { IndexPage } from './index-page.js';
import type { Maintenance } from './maintenance.js';
import { scheduleMaintenance } from './maintenance.js';
import { writeWindowSvgs } from './svg-files.js';

/**
 * Stores each aggregation, and at the end of each window merges them and draws the SVGs. Calls run one after
 * another in the order made, and never reject: trouble with the disk is logged, and the window stays in memory.
 */
export class DiskWriter implements Writer {
  readonly name = 'disk';
  readonly job = 'write profiles to disk';
  readonly folders: string[];
  readonly destination: string;
  private readonly general: Settings['general'];
  private readonly index: IndexPage;
  private readonly windows = new Map<KindName, WindowWriter>();
  private windowMs = 0;
  private lastSpan?: Span;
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
    this.index = new IndexPage(this.general.svg_dir);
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

  /** Takes one aggregation: a profile for each kind, over the same span. The profiles are only read. */
  write(profiles: CapturedProfile[]): Promise<void> {
    return this.enqueue(async () => {
      if (profiles.length === 0) return;
      const [{ span }] = profiles;
      // A window never spans a step of the clock or a gap, so that its name and its times stay true.
      if (this.lastSpan && !isContiguous(this.lastSpan, span)) await this.closeWindows();
      this.lastSpan = span;
      this.windowMs += span.untilMs - span.fromMs;
      const added: { profile: CapturedProfile; window: WindowWriter; totals: Totals }[] = [];
      for (const profile of profiles) {
        const { kind } = profile;
        const window =
          this.windows.get(kind) ?? (await WindowWriter.starting(this.general.flame_dir, kind, span.fromMs));
        this.windows.set(kind, window);
        added.push({ profile, window, totals: window.add(profile) });
      }
      const isOver = this.windowMs >= (this.general.period - this.general.aggregation_period / 2) * 1000;
      const closes = isOver || added.some(({ window }) => window.isFull);
      if (closes) await this.closeWindows();
      for (const { profile, window, totals } of closes ? [] : added)
        await this.inStore(profile.kind, () => window.save(profile, totals));
      await this.maintenance?.keepRoom(closes);
    });
  }

  /** Closes the window early. */
  flush(): Promise<void> {
    return this.enqueue(() => this.closeWindows());
  }

  private enqueue(work: () => Promise<void>): Promise<void> {
    return this.inTurn(work).catch((error: unknown) => log.error(`cannot write profiles: ${messageOf(error)}`, 'disk'));
  }

  private async closeWindows(): Promise<void> {
    const windows = [...this.windows];
    this.windows.clear();
    this.windowMs = 0;
    if (windows.length === 0) return;
    // Every kind reaches the store before any is drawn, which takes longer.
    const merged: boolean[] = [];
    for (const [kind, window] of windows) merged.push(await this.inStore(kind, () => window.merge()));
    let allClosed = true;
    for (const [index, [kind, window]] of windows.entries()) {
      await this.draw(window, false);
      if (!(merged[index] && (await this.inStore(kind, () => window.close())))) allClosed = false;
    }
    if (!allClosed) this.hasUnclosedWindows = true;
    else if (this.hasUnclosedWindows) await this.closeUnclosed();
    await this.writeIndex();
  }

  /** True if there were any. */
  private async closeUnclosed(): Promise<boolean> {
    this.hasUnclosedWindows = false;
    let closed = 0;
    const inUse = [...this.windows.values()].map((window) => window.path);
    for (const kind of KIND_NAMES) {
      for (const path of await unclosedWindows(this.general.flame_dir, kind)) {
        try {
          const window = inUse.includes(path) ? undefined : await reopenWindow(path, kind);
          if (!window) continue;
          await window.merge();
          await this.draw(window, true);
          await window.close();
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

  private async draw({ profile }: WindowWriter, isRecovered: boolean): Promise<void> {
    const { svg_dir, multi_instance } = this.general;
    await this.attempt(`${profile.kind} SVGs in ${svg_dir}`, () =>
      writeWindowSvgs(svg_dir, flattened(profile), { perProcess: multi_instance, isRecovered }),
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
