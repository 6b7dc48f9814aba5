import pLimit from 'p-limit';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { Settings } from '../config/settings.js';
import { Containers } from '../containers/containers.js';
import { blockages } from '../linux/needed-calls.js';
import { checkPrerequisites } from '../linux/prerequisites.js';
import { WANT } from '../linux/records.js';
import { Applications } from '../processes/applications.js';
import type { KindName } from '../profile/kinds.js';
import type { Sample } from '../profile/sample.js';
import { CodeFiles } from './code/code-files.js';
import { ProcessCode } from './code/process-code.js';
import { Kernel } from './kernel/kernel.js';
import { namedOffsetsFor } from './kernel/map-sizes.js';
import { Notices } from './kernel/notices.js';
import { Sides } from './kernel/sides.js';
import { checkPids, followTargets, isSelection, type Targets } from './kernel/targets.js';
import { CountReader } from './naming/count-reader.js';
import { FileFrames } from './naming/file-frames.js';
import { StackTable } from './naming/stack-table.js';
import { ProbeSet } from './probes/probe-set.js';
import { ProcessTable } from './process-table.js';

/** So that maps which are far too small cost samples, and not a whole core. */
const MIN_EARLY_SWAP_GAP_MS = 200;

export interface SampleSink {
  add(sample: Sample): void;
  /** No later sample refers to the stacks of the earlier ones. */
  endDrain(): void;
}

/** Runs the probes, and hands over what they count as named samples. */
export class Capture {
  private readonly kernel: Kernel;
  private readonly containers = new Containers();
  private readonly processes: ProcessTable;
  private readonly files: CodeFiles;
  private readonly processCode: ProcessCode;
  private readonly stacks: StackTable;
  private readonly counts: CountReader;
  private readonly sides: Sides;
  private readonly notices: Notices;
  private readonly probes = new ProbeSet();
  /** Swaps, reloads and the close take their turns. */
  private readonly inTurn = pLimit(1);
  private earlySwap?: NodeJS.Timeout;
  private swappedAtMs = -Infinity;
  /** Counts the tables and runtimes that have become ready. */
  private improvements = 0;
  private isClosed = false;

  private constructor(
    private settings: Settings,
    private readonly targets: Targets,
    private readonly sink: SampleSink,
  ) {
    this.kernel = new Kernel(settings);
    const fileFrames = new FileFrames(settings.general.symbol_cache_mb * 2 ** 20, namedOffsetsFor(this.kernel.sizes));
    this.processes = new ProcessTable(this.kernel, this.containers, new Applications(settings));
    const walkerImproved = () => {
      this.improvements++;
      for (const probe of this.probes) probe.walkerImproved?.();
    };
    this.files = new CodeFiles(this.kernel, { onForget: (file) => fileFrames.forget(file), onTable: walkerImproved });
    this.processCode = new ProcessCode(this.kernel, this.files);
    this.stacks = new StackTable(this.processes, this.files, fileFrames, this.processCode);
    this.counts = new CountReader(this.processes, this.stacks, (sample) => sink.add(sample));
    this.sides = new Sides(this.kernel, this.stacks, this.counts);
    this.notices = new Notices(this.kernel, this.processes, this.files, this.processCode, {
      onProcess: (process) => {
        for (const probe of this.probes) probe.processAnnounced?.(process);
      },
      onRuntime: walkerImproved,
      onCrowding: () => this.swapSoon(),
    });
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

  get mapBytes(): number {
    return this.kernel.mapBytes;
  }

  /** Resolves when the unwind tables asked for so far are built. */
  tablesReady(): Promise<void> {
    return this.files.settled();
  }

  commandStarting(pid: number): void {
    for (const probe of this.probes) probe.commandStarting?.(pid);
  }

  setSlowdown(factor: number): void {
    for (const probe of this.probes) probe.setSlowdown?.(factor);
  }

  /** Hands the sink everything up to now, then calls `onEnd` with that moment before any later sample can follow. */
  endAggregation<T>(onEnd: (untilMs: number) => T): Promise<T> {
    return this.inTurn(async () => {
      for (const probe of this.probes) await probe.beforeSwap?.();
      const untilMs = Date.now();
      this.containers.retryUnknown();
      if (this.settings.application.length > 0) this.processes.rejudge();
      await this.swapAndDrain({ endsAggregation: true });
      this.stacks.endAggregation();
      return onEnd(untilMs);
    });
  }

  reconfigure(settings: Settings): Promise<void> {
    return this.inTurn(async () => {
      const before = this.settings;
      const changesWalker = this.usesOwnWalker(settings) !== this.usesOwnWalker(before);
      for (const key of ['max_stacks', 'unwind_table_mb', 'symbol_cache_mb'] as const) {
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

  close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.earlySwap);
    return this.inTurn(async () => {
      this.notices.close();
      await this.probes.close();
      await this.files.close();
      this.processCode.close();
      await this.kernel.close();
    });
  }

  private usesOwnWalker({ general }: Settings): boolean {
    return general.unwind === 'auto' && this.kernel.hasOwnWalker;
  }

  private apply(settings: Settings): void {
    const { general, flame_name } = settings;
    const wants: Record<keyof typeof WANT, boolean> = {
      kernel_stack: general.kernel_stack,
      user_stack: general.user_stack,
      thread_names: general.thread_names,
      kernel_thread_waits: general.kernel_threads,
      runtime_c_frames: general.native_stack,
      followed_only: isSelection(this.targets),
      own_children: this.targets.program !== undefined,
      every_start: flame_name.memleak,
    };
    const flags = Object.entries(WANT).reduce(
      (sum, [name, bit]) => sum + (wants[name as keyof typeof WANT] ? bit : 0),
      0,
    );
    this.settings = settings;
    this.kernel.configure({ flags, max_depth: general.max_depth });
    this.processes.rejudge(new Applications(settings));
    this.processCode.attachesRuntimes = this.usesOwnWalker(settings);
    // A blocked thread is walked from outside, which the kernel's walker cannot do.
    const walksBlockedThreads = this.kernel.hasOwnWalker && (flame_name.offcpu || flame_name.io);
    this.files.buildsTables = general.user_stack && (this.usesOwnWalker(settings) || walksBlockedThreads);
    if (general.unwind === 'auto' && !this.kernel.hasOwnWalker) {
      log.warn('this kernel lacks bpf_loop (Linux 5.17), so stacks follow frame pointers, to at most 127 frames');
    }
  }

  /** Names the targets to the kernel, and has their unwind tables and runtimes ready for the first sample. */
  private async prepareTargets(): Promise<void> {
    const { pids, program } = this.targets;
    const family = followTargets(this.kernel, pids);
    this.files.addVdso();
    const withRuntime = family.filter((pid) => {
      const { isExcluded, debugDirs } = this.processes.verdictOn(pid);
      return !isExcluded && this.files.addProcess(pid, debugDirs).some((file) => file.runtime);
    });
    const { application, general } = this.settings;
    if (program)
      this.files.addProgram(program, [...application.flatMap((entry) => entry.debug_dir ?? []), general.debug_dir]);
    if (withRuntime.length > 0) {
      await this.kernel.announceTargets();
      this.notices.consume();
      for (const process of this.processes) if (withRuntime.includes(process.pid)) this.processCode.inspect(process);
    }
    await this.files.settled();
  }

  private updateProbes(settings: Settings, replacesAll = false): Promise<void> {
    const { kernel, targets, processes } = this;
    const withWalker = (program: string) => (this.usesOwnWalker(settings) ? program : `${program}_kw`);
    let settledNews = this.improvements;
    const settle = async () => {
      this.notices.consume();
      await this.files.settled();
      const hadNews = this.improvements > settledNews;
      settledNews = this.improvements;
      return hadNews;
    };
    return this.probes.update({ kernel, settings, targets, processes, withWalker, settle }, { replacesAll });
  }

  private swapSoon(): void {
    if (this.earlySwap || this.isClosed) return;
    const swap = async () => {
      try {
        if (!this.isClosed) await this.swapAndDrain({ endsAggregation: false });
      } catch (error) {
        log.error(`an early swap failed: ${messageOf(error)}`, 'early swap');
      }
      this.earlySwap = undefined;
    };
    const waitMs = this.swappedAtMs + MIN_EARLY_SWAP_GAP_MS - performance.now();
    this.earlySwap = setTimeout(() => this.inTurn(swap), Math.max(0, waitMs));
  }

  private async swapAndDrain({ endsAggregation }: { endsAggregation: boolean }): Promise<void> {
    this.notices.consume();
    this.processes.dropExited();
    // All samples of a process that was gone before the swap are in the side to be drained.
    const keepsExited = this.targets.isRecording && this.settings.flame_name.memleak;
    const gone = keepsExited ? [] : [...this.processes].filter((process) => !this.processes.isAlive(process));
    this.swappedAtMs = performance.now();
    await this.sides.swap();

    this.notices.consume();
    this.sides.drain();
    if (endsAggregation) for (const probe of this.probes) probe.afterDrain?.(this.counts);
    this.stacks.endDrain();
    this.sink.endDrain();
    for (const process of gone) {
      this.processCode.remove(process);
      this.processes.remove(process);
    }
    await this.files.sweep();
  }
}
