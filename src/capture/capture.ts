import pLimit from 'p-limit';
import { withDeadline } from '../base/deadline.js';
import { log } from '../base/log.js';
import { Pending } from '../base/pending.js';
import type { Settings } from '../config/settings.js';
import { blockages } from '../linux/needed-calls.js';
import { checkPrerequisites } from '../linux/prerequisites.js';
import { WANT } from '../linux/records.js';
import type { Events } from '../profile/events.js';
import type { KindName } from '../profile/kinds.js';
import { Readers } from '../reader/readers.js';
import type { Access } from '../symbolize/access.js';
import { YOUNG_SECONDS } from '../symbolize/batch-schedule.js';
import { CodeFiles } from '../symbolize/code-files.js';
import { DiskCache } from '../symbolize/disk-cache.js';
import { FileFrames } from '../symbolize/file-frames.js';
import { FileTables } from '../symbolize/file-tables.js';
import { KernelSymbols } from '../symbolize/kernel-symbols.js';
import { MemoryBudget } from '../symbolize/memory-budget.js';
import { Preloader } from '../symbolize/preloader.js';
import { ProcessCode } from '../symbolize/process-code.js';
import { mappedFileFinder } from '../symbolize/reopening.js';
import { Symbolizer } from '../symbolize/symbolizer.js';
import { Applications } from '../targets/applications.js';
import { Containers } from '../targets/containers/containers.js';
import { Handles, handleLimit } from '../targets/handles.js';
import { ProcessTable } from '../targets/process-table.js';
import { DeferredWalks } from './deferred-walks.js';
import { Drains, type SampleSink } from './drains.js';
import { Kernel } from './kernel.js';
import { Lineage } from './lineage.js';
import { Notices } from './notices.js';
import type { ProbeContext, Snapshot } from './probes/probe.js';
import { ProbeSet } from './probes/probe-set.js';
import { SampleRing } from './sample-ring.js';
import { Sides } from './sides.js';
import { Swapper } from './swapper.js';
import { checkPids, followTargets, isSelection, type Targets, wantFlagsOf } from './targets.js';

const MAX_CLOSING_MS = 30_000;
const FIXED_AT_START = ['max_stacks', 'max_processes', 'max_threads', 'target_memory_mb'] as const;

/** What capture takes beside the service's own process. */
export interface CaptureCost {
  mapBytes: number;
  targetBytes: number;
  bpfCpuMs: number;
  readerCpuMs: number;
  readerResidentBytes: number;
}

/** Runs the probes, and hands over what they count as named samples. */
export class Capture {
  lineage?: Lineage;
  private readonly kernel: Kernel;
  private readonly access: Access;
  private readonly containers: Containers;
  private readonly processes: ProcessTable;
  private readonly tables: FileTables;
  private readonly files: CodeFiles;
  private readonly processCode: ProcessCode;
  private readonly preloader: Preloader;
  private readonly sides: Sides;
  private readonly samples: SampleRing;
  private readonly drains: Drains;
  private readonly notices: Notices;
  private readonly probes = new ProbeSet();
  private readonly kernelSymbols: KernelSymbols;
  private readonly swapper: Swapper;
  /** Aggregations, reloads and the close take their turns. */
  private readonly inTurn = pLimit(1);
  /** Counts the tables and runtimes that have become ready, from 1. */
  private improvements = 1;
  private improved = new Pending();
  private wantFlags = 0;

  private constructor(
    private settings: Settings,
    private readonly targets: Targets,
    sink: SampleSink,
  ) {
    const { target_memory_mb } = settings.general;
    const kernel = new Kernel(settings);
    const [handles, readers] = [new Handles(handleLimit(kernel)), new Readers()];
    const access = { handles, readers, budget: new MemoryBudget(target_memory_mb * 2 ** 20), cache: new DiskCache() };
    const fileFrames = new FileFrames(access);
    kernel.configure({ young_seconds: targets.isRecording ? 2 ** 32 - 1 : YOUNG_SECONDS });
    const walkerImproved = () => {
      kernel.configure({ improvements: ++this.improvements });
      this.improved.end();
      this.improved = new Pending();
      for (const probe of this.probes) probe.walkerImproved?.();
    };
    [this.kernel, this.access, this.kernelSymbols] = [kernel, access, new KernelSymbols(kernel)];
    this.containers = new Containers('/', () => this.processes.rejudge());
    this.processes = new ProcessTable(kernel, handles, this.containers, new Applications(settings));
    this.tables = new FileTables(kernel, access.budget);
    this.files = new CodeFiles(access, this.tables, kernel.sizes.files / 2, {
      onForget: (file) => fileFrames.forget(file),
      onTable: walkerImproved,
    });
    this.processCode = new ProcessCode(kernel, access, this.files, () => {
      walkerImproved();
      this.samples.readOnSchedule();
    });
    this.preloader = new Preloader(kernel, handles, this.files, this.processCode);
    this.sides = new Sides(kernel);
    this.files.keepsHold = Boolean(targets.isRecording) && isSelection(targets);
    const findFile = mappedFileFinder(handles, this.processes, this.processCode);
    const symbolizer = new Symbolizer(this.kernelSymbols, this.files, fileFrames, this.processCode, findFile);
    const deferred = new DeferredWalks(kernel, this.preloader);
    this.samples = new SampleRing(kernel, this.processes, this.processCode, symbolizer, deferred, {
      beforeReading: () => this.notices.consume(),
      onCrowding: () => this.swapper.swapSoon(),
    });
    this.drains = new Drains(this.sides, this.samples, this.processes, this.files, this.processCode, symbolizer, sink);
    this.notices = new Notices(kernel, handles, this.processes, this.files, this.processCode, {
      onProcess: (process) => {
        for (const probe of this.probes) probe.processAnnounced?.(process);
      },
      onExit: (process, ending) => this.drains.reader.lives.ended(process, ending),
      onSamplesFilling: () => this.samples.read(),
      onCrowding: () => this.swapper.swapSoon(),
    });
    const { sides, samples, drains, notices, processes } = this;
    this.swapper = new Swapper(
      { sides, samples, drains, notices, processes },
      Boolean(targets.isRecording),
      () => this.settings,
    );
  }

  static async start(settings: Settings, targets: Targets, sink: SampleSink): Promise<Capture> {
    checkPrerequisites();
    for (const blocked of blockages()) log.warn(blocked);
    checkPids(targets.pids);
    const capture = new Capture(settings, targets, sink);
    try {
      capture.apply(settings);
      await capture.prepareTargets();
      await capture.updateProbes(settings);
    } catch (error) {
      await capture.close();
      throw error;
    }
    return capture;
  }

  get kinds(): KindName[] {
    return this.probes.kinds;
  }

  get cost(): CaptureCost {
    const { cpuMs, residentBytes } = this.access.readers.cost;
    return {
      mapBytes: this.kernel.mapBytes + this.tables.bytes,
      targetBytes: this.access.budget.usedBytes,
      bpfCpuMs: this.kernel.cpuMs,
      readerCpuMs: cpuMs,
      readerResidentBytes: residentBytes,
    };
  }

  /** Says why a kind has measured nothing, where its probe can tell. */
  get emptyReason(): string | undefined {
    const met = [...this.processes];
    if (met.length > 0 && met.every(({ isExcluded }) => isExcluded)) return 'the settings exclude every process';
    return [...this.probes].map((probe) => probe.explainEmpty?.()).find(Boolean);
  }

  /** Resolves when what the probes have met so far is read. */
  async settled(): Promise<void> {
    this.notices.consume();
    await this.processCode.settled();
    await this.files.settled();
  }

  /** `start` forks the targets' program, and nothing else. */
  startCommand<T extends { pid?: number }>(start: () => T): T {
    this.kernel.configure({ flags: this.wantFlags + WANT.own_children });
    try {
      const command = start();
      this.targets.commandPid = command.pid;
      return command;
    } finally {
      this.kernel.configure({ flags: this.wantFlags });
    }
  }

  /** Gives the events that the drains have found since the last call. */
  takeEvents(untilMs: number): Events {
    const { lives, cpuWaits } = this.drains.reader;
    return { lives: lives.take(), cpuWaits: cpuWaits.take(untilMs) };
  }

  /** Reads a file again, as its debug file has just arrived. */
  lookForDebugFile(buildId: string): void {
    this.files.readAgain(buildId);
  }

  readonly htlHashOf = (path: string, buildId?: string) => this.files.htlHashOf(path, buildId);

  setSlowdown(factor: number): void {
    this.probes.setSlowdown(factor, this.settings);
  }

  /** Resolves once a window that the sink wants has begun. */
  tidy(): Promise<void> {
    return this.drains.tidy();
  }

  /** Stops the waiting for names after this long. */
  hurry(afterMs: number): void {
    this.drains.hurry(afterMs);
  }

  /** Hands the sink everything up to now, then calls `onEnd` with that moment before any later sample can follow. */
  async endAggregation<T>(onEnd: (untilMs: number) => T, timeoutMs?: number): Promise<T> {
    const { ended } = await this.inTurn(async () => {
      const snapshots: Snapshot[] = [];
      for (const probe of this.probes) {
        await probe.beforeSwap?.();
        if (probe.snapshot) snapshots.push(probe.snapshot());
      }
      const untilMs = Date.now();
      this.containers.retryUnknown();
      if (this.settings.application.length > 0) this.processes.rejudge();
      return this.swapper.swap({ timeoutMs, snapshots }, () => onEnd(untilMs));
    });
    return ended;
  }

  reconfigure(settings: Settings): Promise<void> {
    return this.inTurn(async () => {
      const before = this.settings;
      const changesWalker = this.usesOwnWalker(settings) !== this.usesOwnWalker(before);
      for (const key of FIXED_AT_START) {
        if (settings.general[key] !== before.general[key]) log.warn(`general.${key} takes effect at the next start`);
      }
      const builtTables = this.files.buildsTables;
      this.apply(settings);
      try {
        if (this.files.buildsTables !== builtTables) await this.files.withdrawAll();
        await this.updateProbes(settings, changesWalker);
      } catch (error) {
        this.apply(before);
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    this.swapper.stop();
    // A command that goes on must not be stopped again.
    this.kernel.configure({ flags: this.wantFlags & ~WANT.held_execs });
    const closing = this.inTurn(async () => {
      await this.swapper.finish();
      this.notices.close();
      this.samples.close();
      this.access.readers.close();
      await Promise.all([this.probes.close(), this.lineage?.close()]);
      await Promise.all([this.processCode.settled(), this.files.settled()]);
      await this.access.cache.flush();
      this.processCode.close();
      this.files.close();
      this.sides.close();
      this.tables.close();
      await this.kernel.close();
    });
    await withDeadline(closing, MAX_CLOSING_MS);
  }

  private usesOwnWalker({ general }: Settings): boolean {
    return general.unwind === 'auto' && this.kernel.hasOwnWalker;
  }

  private apply(settings: Settings): void {
    const { general, flame_name } = settings;
    this.wantFlags = wantFlagsOf(settings, this.targets);
    this.settings = settings;
    this.kernel.configure({ flags: this.wantFlags, max_depth: general.max_depth });
    this.drains.reader.keepsKernelStacks = general.kernel_stack;
    this.processes.rejudge(new Applications(settings));
    this.processCode.attachesRuntimes = this.usesOwnWalker(settings);
    this.preloader.debugDirs = [...settings.application.flatMap((entry) => entry.debug_dir ?? []), general.debug_dir];
    this.access.cache.configure(general.cache_dir, general.cache_mb * 2 ** 20);
    this.files.maxIdleBytes = general.symbol_cache_mb * 2 ** 20;
    // A blocked thread is walked from outside, which the kernel's walker cannot do.
    const walksBlockedThreads = this.kernel.hasOwnWalker && (flame_name.offcpu || flame_name.io);
    this.files.buildsTables = general.user_stack && (this.usesOwnWalker(settings) || walksBlockedThreads);
    if (general.unwind === 'auto' && !this.kernel.hasOwnWalker) {
      log.warn('this kernel refuses our own walker, so stacks follow frame pointers, to at most 127 frames');
    }
  }

  /** Names the targets to the kernel, and has their unwind tables and runtimes ready for the first sample. */
  private async prepareTargets(): Promise<void> {
    const { pids, programs = [], wantsLineage } = this.targets;
    followTargets(this.kernel, pids);
    if (wantsLineage) {
      this.lineage = new Lineage(this.kernel);
      await this.announceTargets();
      await this.lineage.addRunning([...this.processes], this.access.handles);
    }
    this.files.addVdso();
    for (const program of programs) this.preloader.loadProgram(program);
    if (pids.length > 0) {
      await this.announceTargets();
      await Promise.all(
        [...this.processes].map((process) => process.isExcluded || this.preloader.loadProcess(process)),
      );
    }
    if (isSelection(this.targets)) await this.settled();
  }

  private async announceTargets(): Promise<void> {
    do this.kernel.announceTargets();
    while (
      // A ring that was nearly full may have turned some away.
      this.notices.consume() > 1000
    );
    await this.processes.settled();
  }

  private updateProbes(settings: Settings, replacesAll = false): Promise<void> {
    const { kernel, targets, processes, access, preloader } = this;
    let settledNews = this.improvements;
    const context: ProbeContext = {
      ...{ kernel, settings, targets, processes, access, preloader },
      usesOwnWalker: this.usesOwnWalker(settings),
      withWalker: (program) => program + (this.usesOwnWalker(settings) ? kernel.walkerSuffix : '_kw'),
      announceTargets: () => this.announceTargets(),
      kernelSymbols: this.kernelSymbols,
      relieve: () => this.swapper.swapEarly(),
      settle: async () => {
        if (this.improvements === settledNews) await Promise.race([this.settled(), this.improved.over]);
        const hadNews = this.improvements > settledNews;
        settledNews = this.improvements;
        return hadNews;
      },
    };
    return this.probes.update(context, { replacesAll });
  }
}
