import { readU64 } from '../../base/byte-cursor.js';
import { Failure, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Settings } from '../../config/settings.js';
import type { BpfObject } from '../../linux/bpf-object.js';
import { allPids } from '../../linux/procfs.js';
import { ALLOCATION, COUNT_KEY } from '../../linux/records.js';
import { startupFilesOf } from '../../processes/command-files.js';
import { withDescendants } from '../../processes/family.js';
import { threadCapacity } from '../kernel/map-sizes.js';
import { isSelection } from '../kernel/targets.js';
import type { CountReader } from '../naming/count-reader.js';
import type { Process } from '../process-table.js';
import { ENTRY_PROGRAMS } from './allocators.js';
import type { Probe, ProbeContext, ProbeType } from './probe.js';
import { WatchedProcess } from './watched-process.js';

/** As in bpf/memleak.bpf.c. */
const WALKS_PER_CPU = 4;
/** Attaching takes milliseconds, so a process that lives less than a tick is left alone. */
const TICK_MS = 250;
/** A process's mappings are read at each of its first ticks, while it loads its libraries, then at each aggregation. */
const STARTUP_TICKS = 4;
const TICKS_PER_RATE_CHECK = 4;
/** Each takes about twenty perf events. */
const MAX_PROCESSES = 256;

interface Watch {
  watched: WatchedProcess;
  /** Known once a probe has fired in it. */
  process?: Process;
  ticks: number;
  calls: number;
  /** It stays here until it exits, so that it is not attached to again. */
  isDropped: boolean;
}

class LeakProbe implements Probe {
  private readonly object: BpfObject;
  private readonly watches = new Map<number, Watch>();
  private readonly candidates = new Map<number, Process | undefined>();
  /** By the bytes of their `struct count_key`. */
  private readonly levels = new Map<string, { bytes: number; allocations: number }>();
  private detaching: Promise<void> = Promise.resolve();
  private settings: Settings;
  private timer?: NodeJS.Timeout;
  private checkedAtMs = performance.now();
  private ticks = 0;

  constructor(private readonly context: ProbeContext) {
    const { kernel, settings, targets, withWalker } = context;
    if (!isSelection(targets) && !settings.application.some((entry) => entry.switch === 'on')) {
      throw new Failure('it probes only the processes that you name: give --pid, a command, or an `application` entry');
    }
    this.settings = settings;
    this.object = kernel.load('memleak', [...ENTRY_PROGRAMS, withWalker('returned')], {
      walks: kernel.cpus * WALKS_PER_CPU,
      calls: threadCapacity(),
      // Only the buckets are allocated up front. At the default interval, this is 8 GB of live memory.
      allocations: settings.memleak.sample_bytes >= 16384 ? 1 << 17 : 1 << 20,
    });
  }

  begin(): void {
    this.reconfigure(this.settings);
    const { targets } = this.context;
    if (this.watches.size === 0 && !targets.program)
      log.info('memleak: none of the processes that you named is running yet');
    this.timer = setInterval(() => this.tick(), TICK_MS);
  }

  reconfigure(settings: Settings): void {
    const { kernel, targets, processes } = this.context;
    this.settings = settings;
    kernel.configure({ allocation_sample_bytes: settings.memleak.sample_bytes });
    const pids = isSelection(targets) ? withDescendants(targets.pids) : allPids();
    const isWanted = (pid: number) => this.isWanted(pid, processes.verdictOn(pid));
    for (const [pid, watch] of this.watches) if (!isWanted(pid)) this.remove(pid, watch);
    for (const pid of pids) if (isWanted(pid)) this.candidates.set(pid, undefined);
    this.attachCandidates();
  }

  commandStarting(pid: number): void {
    const { program } = this.context.targets;
    if (program) this.attempt(this.watch(pid), (watched) => watched.anticipate(startupFilesOf(program)));
  }

  processAnnounced(process: Process): void {
    const watch = this.watches.get(process.pid);
    if (!watch?.watched.isAlive()) {
      if (this.isWanted(process.pid, process.verdict)) this.candidates.set(process.pid, process);
    } else if (watch.process !== process) {
      // The uprobes stay through an exec, and the new program may be one that must not have them.
      Object.assign(watch, { process, ticks: 0 });
      this.attempt(watch, (watched) => watched.followMappings());
    }
  }

  /** The allocations are read before the swap, so that each one's stack is in a side that has been drained. */
  beforeSwap(): void {
    const { processes, targets } = this.context;
    const allocations = this.object.map('allocations');
    const verdicts = new Map<Process, boolean>();
    const stillCounts = (process: Process): boolean => {
      const watch = this.watches.get(process.pid);
      if (process.isReplacedByExec || watch?.isDropped) return false;
      return targets.isRecording === true || (watch?.watched.isAlive() === true && processes.isAlive(process));
    };
    allocations.forEach((keys, keyAt, values, valueAt) => {
      const stackAt = valueAt + ALLOCATION.stack;
      const process = processes.at(values, stackAt + COUNT_KEY.process);
      if (!verdicts.has(process)) verdicts.set(process, stillCounts(process));
      if (!verdicts.get(process)) {
        allocations.delete(keys.subarray(keyAt));
        return;
      }
      const stack = values.toString('latin1', stackAt, stackAt + COUNT_KEY.bytes);
      const level = this.levels.get(stack) ?? { bytes: 0, allocations: 0 };
      level.bytes += readU64(values, valueAt + ALLOCATION.weight);
      level.allocations++;
      this.levels.set(stack, level);
    });
    for (const watch of this.watches.values()) this.attempt(watch, (watched) => watched.followMappings());
  }

  afterDrain(counts: CountReader): void {
    for (const [stack, { bytes, allocations }] of this.levels)
      counts.read(Buffer.from(stack, 'latin1'), 0, bytes, allocations);
    this.levels.clear();
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    for (const [pid, watch] of this.watches) this.remove(pid, watch);
    await this.detaching;
    this.context.kernel.unload(this.object);
  }

  /** Under a selection, the kernel announces only the processes that are followed. */
  private isWanted(pid: number, { isExcluded, isNamed }: Process['verdict']): boolean {
    return pid !== process.pid && !isExcluded && (isNamed || isSelection(this.context.targets));
  }

  private tick(): void {
    const checksRates = ++this.ticks % TICKS_PER_RATE_CHECK === 0;
    const seconds = (performance.now() - this.checkedAtMs) / 1000;
    if (checksRates) this.checkedAtMs = performance.now();
    for (const [pid, watch] of this.watches) {
      if (watch.ticks++ < STARTUP_TICKS) this.attempt(watch, (watched) => watched.followMappings());
      if (!checksRates) continue;
      if (watch.watched.isAlive()) this.attempt(watch, () => this.checkRate(watch, seconds));
      else if (!this.context.targets.isRecording || !watch.isDropped) this.remove(pid, watch);
    }
    this.attachCandidates();
  }

  private checkRate(watch: Watch, seconds: number): void {
    const limit = this.context.targets.isRecording ? 0 : this.settings.memleak.max_calls_per_second;
    const calls = watch.process ? this.context.processes.allocatorCallsOf(watch.process) : 0;
    const rate = Math.round((calls - watch.calls) / seconds);
    watch.calls = calls;
    if (limit > 0 && rate > limit) {
      throw new Failure(`it calls its allocator ${rate} times a second, over memleak.max_calls_per_second (${limit})`);
    }
  }

  private attachCandidates(): void {
    for (const [pid, process] of this.candidates) {
      const known = this.watches.get(pid);
      if (known?.watched.isAlive() || (process && !this.context.processes.isAlive(process))) continue;
      if (known) this.remove(pid, known);
      if (this.watches.size >= MAX_PROCESSES)
        log.warn(`memleak watches at most ${MAX_PROCESSES} processes; name fewer`);
      else this.attempt(this.watch(pid, process), (watched) => watched.followMappings());
    }
    this.candidates.clear();
  }

  private watch(pid: number, process?: Process): Watch {
    const watched = new WatchedProcess(pid, this.object, this.context.withWalker('returned'));
    const known = process ?? [...this.context.processes].findLast((candidate) => candidate.pid === pid);
    const watch = { watched, process: known, ticks: 0, calls: 0, isDropped: false };
    this.watches.set(pid, watch);
    return watch;
  }

  /** A process that cannot be watched in full is not watched at all: without its frees, everything would leak. */
  private attempt(watch: Watch, action: (watched: WatchedProcess) => void): void {
    const { watched } = watch;
    try {
      if (!watch.isDropped) action(watched);
    } catch (error) {
      if (!watched.isAlive()) return;
      log.warn(`memleak leaves process ${watched.pid} alone: ${messageOf(error)}`);
      watch.isDropped = true;
      this.detach(watched);
    }
  }

  private remove(pid: number, { watched }: Watch): void {
    this.watches.delete(pid);
    this.detach(watched);
  }

  private detach(watched: WatchedProcess): void {
    this.detaching = this.detaching.then(() => watched.detach());
  }
}

export const LEAKS: ProbeType = { kinds: ['memleak'], load: (context) => new LeakProbe(context) };
