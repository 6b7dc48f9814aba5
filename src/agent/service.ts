import { Failure, messageOf, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import type { Settings } from '../config/settings.js';
import { GarbageCollector } from '../linux/garbage-collector.js';
import { notifySystemd, watchdogTimeoutMs } from '../linux/sd-notify.js';
import { KIND_NAMES } from '../profile/kinds.js';
import { measuredMs } from '../profile/profile.js';
import { nameSourcesOf } from '../symbolize/debug-files/sources.js';
import type { Writer } from '../writers/writer.js';
import { CpuBudget, describeRates } from './cpu-budget.js';
import { DebugFetcher } from './debug-fetcher.js';
import { ListenerSlot } from './listener-slot.js';
import type { Health } from './metrics-server.js';
import { Outputs } from './outputs.js';
import { Profiler } from './profiler.js';
import { accumulate, OVERDUE_MS, type StatisticsByKind, statisticsByKind } from './statistics.js';

/** After this many failed drains in a row, only a restart can help. */
const MAX_FAILED_DRAINS = 3;
/** Aggregations that wait for names. Past it, the next holds the samples of several periods. */
const MAX_UNFINISHED = 8;
/** How long a reload and a stop wait for names. */
const RELOAD_TIMEOUT_MS = 2000;
const STOP_TIMEOUT_MS = 4000;
const NO_COST = { mapBytes: 0, targetBytes: 0, bpfCpuMs: 0, readerCpuMs: 0, readerResidentBytes: 0 };

export interface ServiceOptions {
  /** This is called at the start and at each reload. */
  readSettings: () => Settings;
  pids: number[];
}

function cpuMsUsed(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function viewerTokenOf({ http }: Settings): Promise<string | undefined> {
  return http.token_file && (await import('../viewer/access.js')).tokenIn(http.token_file);
}

/** Runs the period loop. Swaps, reloads and the shutdown take turns in it; naming and writing follow behind. */
export class Service {
  private readonly outputs = new Outputs();
  private readonly metrics = new ListenerSlot();
  private readonly viewer = new ListenerSlot();
  private readonly budget = new CpuBudget();
  private readonly garbage = new GarbageCollector();
  private readonly totals: StatisticsByKind = {};
  private readonly reloads = { applied: 0, refused: 0 };
  private settings: Settings;
  private profiler?: Profiler;
  private debugFetcher?: DebugFetcher;
  private status = '';
  private stopWanted = false;
  private reloadWanted = false;
  private wake?: () => void;
  private failedDrains = 0;
  /** When the next aggregation is due, on the monotonic clock. */
  private dueMs = Infinity;
  private last = { monotonicMs: 0, cpuMs: 0, bpfCpuMs: 0, readerCpuMs: 0, timeMs: 0 };
  /** When each began, oldest first. */
  private readonly unfinished: number[] = [];
  private failure?: unknown;

  constructor(private readonly options: ServiceOptions) {
    this.settings = options.readSettings();
  }

  stop(): void {
    this.stopWanted = true;
    this.wake?.();
  }

  reload(): void {
    this.reloadWanted = true;
    this.wake?.();
  }

  /** Resolves after `stop`, once the last partial period is written. */
  async run(): Promise<void> {
    const watchdogMs = watchdogTimeoutMs();
    const watchdog = watchdogMs && setInterval(() => this.isCapturing && notifySystemd('WATCHDOG=1'), watchdogMs / 3);
    try {
      await this.loop(await this.start());
    } finally {
      clearInterval(watchdog);
      await Promise.all([this.outputs.close(), this.profiler?.close(), this.metrics.close(), this.viewer.close()]);
    }
  }

  private get isCapturing(): boolean {
    return performance.now() < (this.unfinished[0] ?? this.dueMs) + OVERDUE_MS && this.failedDrains === 0;
  }

  private async start(): Promise<Profiler> {
    const writers = await this.prepare(this.settings);
    this.profiler = await Profiler.start({ settings: this.settings, pids: this.options.pids });
    this.last = { monotonicMs: performance.now(), cpuMs: cpuMsUsed(), bpfCpuMs: 0, readerCpuMs: 0, timeMs: 0 };
    this.adopt(this.settings, writers);
    notifySystemd('READY=1', `STATUS=${this.status}`);
    return this.profiler;
  }

  private async loop(profiler: Profiler): Promise<void> {
    for (await this.sleep(); !this.stopWanted; await this.sleep()) {
      if (this.reloadWanted) {
        await this.applyReload(profiler);
        continue;
      }
      if (this.unfinished.length < MAX_UNFINISHED) this.aggregate(profiler).catch((error: unknown) => this.fail(error));
      // After a stall, the aggregations that were missed are not made up for: the next one holds their samples.
      const periodMs = this.settings.general.aggregation_period * 1000;
      this.dueMs += periodMs * Math.max(1, Math.ceil((performance.now() - this.dueMs) / periodMs));
    }
    if (this.failure) throw this.failure;
    notifySystemd('STOPPING=1');
    await this.aggregate(profiler, STOP_TIMEOUT_MS);
  }

  private fail(error: unknown): void {
    this.failure = error;
    this.stop();
  }

  private async sleep(): Promise<void> {
    if (this.stopWanted || this.reloadWanted) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      timer = setTimeout(resolve, Math.max(0, this.dueMs - performance.now()));
    });
    clearTimeout(timer);
  }

  private async aggregate(profiler: Profiler, timeoutMs?: number): Promise<void> {
    const { slowdown } = this.budget;
    this.unfinished.push(performance.now());
    const collected = profiler.collect(timeoutMs).finally(() => this.unfinished.shift());
    const profiles = await collected.catch((error: unknown) => {
      const problem = `cannot drain the kernel's maps: ${messageOf(error)}`;
      if (++this.failedDrains >= MAX_FAILED_DRAINS || this.stopWanted) throw new Failure(problem);
      log.error(problem);
    });
    if (!profiles) return;
    this.failedDrains = 0;
    // On a starved host every aggregation may be overdue. A restart would only add to the work.
    if (watchdogTimeoutMs()) notifySystemd('WATCHDOG=1');
    const { mapBytes, targetBytes, bpfCpuMs, readerCpuMs, readerResidentBytes } = profiler.cost;
    const now = { monotonicMs: performance.now(), cpuMs: cpuMsUsed(), bpfCpuMs, readerCpuMs, timeMs: Date.now() };
    const wallMs = now.monotonicMs - this.last.monotonicMs;
    const cpuMs = now.cpuMs - this.last.cpuMs;
    const readersMs = readerCpuMs - this.last.readerCpuMs;
    const bpfMs = bpfCpuMs - this.last.bpfCpuMs;
    this.last = now;
    const kinds = statisticsByKind(profiles);
    accumulate(this.totals, kinds);
    const written = this.outputs.write(profiles, {
      seconds: Math.round(profiles.length > 0 ? measuredMs(profiles[0]) : wallMs) / 1000,
      kinds,
      cpu_ms: Math.round(cpuMs),
      rss_bytes: process.memoryUsage.rss(),
      bpf_cpu_ms: Math.round(bpfMs),
      reader_cpu_ms: Math.round(readersMs),
      reader_rss_bytes: readerResidentBytes,
      map_bytes: mapBytes,
      target_bytes: targetBytes,
      slowdown,
      write_failures: Object.fromEntries(
        Object.entries(this.outputs.queues).flatMap(([name, { failures }]) => (failures > 0 ? [[name, failures]] : [])),
      ),
      ...this.outputs.uploads,
    });
    void written.then(() => profiler.tidy()).then(() => this.garbage.collectSoon());
    this.holdBudget(profiler, cpuMs + readersMs + bpfMs, wallMs);
    if (!this.stopWanted) void this.debugFetcher?.consider(profiles);
  }

  private holdBudget(profiler: Profiler, cpuMs: number, wallMs: number): void {
    const { cpu_budget_percent } = this.settings.general;
    const before = this.budget.slowdown;
    if (!this.budget.update(cpuMs, wallMs, cpu_budget_percent)) return;
    const { slowdown, usedPercent } = this.budget;
    profiler.setSlowdown(slowdown);
    const rate = describeRates(this.settings, profiler.kinds, slowdown);
    const over = `using ${usedPercent.toFixed(2)}% of a core, over general.cpu_budget_percent = ${cpu_budget_percent}`;
    if (slowdown > before) log.warn(`${over}; now ${rate}`, rate);
    else log.info(`within the CPU budget again; now ${rate}`);
  }

  private async applyReload(profiler: Profiler): Promise<void> {
    this.reloadWanted = false;
    notifySystemd('RELOADING=1', `MONOTONIC_USEC=${process.hrtime.bigint() / 1000n}`);
    let note = '';
    try {
      const settings = this.options.readSettings();
      const writers = await this.prepare(settings);
      await this.aggregate(profiler, RELOAD_TIMEOUT_MS);
      await profiler.reconfigure(settings);
      this.reloads.applied++;
      log.info('reloaded the settings');
      this.adopt(settings, writers);
    } catch (error) {
      note = `; the last reload was refused: ${messageOf(error)}`;
      // Each refusal answers an operator's request, so none is held back as a repeat.
      log.error(`refused the new settings, and kept the old: ${messageOf(error)}`, `reload ${++this.reloads.refused}`);
      this.outputs.unlockUnused();
      await this.listen(this.settings).catch((lost: unknown) => log.error(messageOf(lost)));
    }
    notifySystemd('READY=1', `STATUS=${this.status}${note}`);
  }

  private async prepare(settings: Settings): Promise<Writer[]> {
    if (!KIND_NAMES.some((kind) => settings.flame_name[kind])) {
      throw new UsageError('every kind in flame_name is false, so there is nothing to profile');
    }
    if (settings.http.listen) await viewerTokenOf(settings);
    const writers = await this.outputs.prepare(settings);
    await this.listen(settings);
    return writers;
  }

  private async listen({ metrics, http }: Settings): Promise<void> {
    await this.metrics.set(metrics.listen, async (address) => {
      const { startMetricsServer } = await import('./metrics-server.js');
      return startMetricsServer(address, () => this.health());
    });
    await this.viewer.set(http.listen, async (address) => {
      const { startViewer } = await import('../viewer/server.js');
      const viewer = await startViewer(address, {
        store: () => ({
          flameDir: this.settings.general.flame_dir,
          names: nameSourcesOf(this.settings, [], { isService: true }),
        }),
        token: () => viewerTokenOf(this.settings),
      });
      log.info(`viewer at ${viewer.url}`);
      return viewer;
    });
  }

  private adopt(settings: Settings, writers: Writer[]): void {
    this.settings = settings;
    this.outputs.use(writers);
    this.debugFetcher = new DebugFetcher(settings, (buildId) => this.profiler?.lookForDebugFile(buildId));
    this.dueMs = performance.now() + settings.general.aggregation_period * 1000;
    if (settings.pyroscope.url && settings.general.pyroscope_server) {
      log.info('pyroscope.url overrides general.pyroscope_server, so uploads are named by service');
    }
    const destinations = writers.flatMap(({ destination }) => destination ?? []);
    this.status = `profiling ${this.profiler?.kinds.join(', ')}; ${destinations.join(', ')}`;
    log.info(this.status);
  }

  private health(): Health {
    return {
      isCapturing: this.isCapturing,
      lastAggregationMs: this.last.timeMs,
      kinds: this.totals,
      writers: this.outputs.queues,
      reloads: this.reloads,
      ...this.outputs.uploads,
      cost: this.profiler?.cost ?? NO_COST,
      slowdown: this.budget.slowdown,
    };
  }
}
