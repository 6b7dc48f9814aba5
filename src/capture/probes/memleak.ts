import { LATE, withDeadline } from '../../base/deadline.js';
import { Failure, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { isOwnProcess } from '../../base/own-processes.js';
import type { Settings } from '../../config/settings.js';
import { reasonOf } from '../../profile/unnamed-causes.js';
import type { Process } from '../../targets/process-table.js';
import { letGo, whileHeld } from '../leaks/held-exec.js';
import { LeakPrograms } from '../leaks/leak-programs.js';
import { Levels } from '../leaks/levels.js';
import { WatchedProcess, Watching } from '../leaks/watched-process.js';
import { ManagedHeaps } from '../managed/managed-heaps.js';
import { ManagedProcesses } from '../managed/managed-processes.js';
import { snapshotOf } from '../managed/read-stacks.js';
import { isSelection } from '../targets.js';
import type { Probe, ProbeContext, Snapshot } from './probe.js';

/** Attaching takes milliseconds, so a process that lives less than a tick is left alone. */
const TICK_MS = 250;
/** A process's mappings are read at each of its first ticks, while it loads its libraries, and then more rarely. */
const STARTUP_TICKS = 4;
const TICKS_PER_LOOK = 32;
const TICKS_PER_CHECK = 4;
const MAX_PROCESSES = 256;
/** How long a start or a stop waits for a process that holds its own locks. */
const TIMEOUT_MS = 5000;
const RECORDING_TIMEOUT_MS = 60_000;

interface Watch {
  watched: WatchedProcess;
  ticks: number;
  calls: number;
  isBusy: boolean;
  isAnnounced?: boolean;
  /** It stays here until it exits, so that it is not attached to again. */
  droppedFor?: string;
}

class LeakProbe implements Probe {
  private readonly watching: Watching;
  private readonly levels: Levels;
  private readonly watches = new Map<number, Watch>();
  private readonly candidates = new Set<Process>();
  private readonly detaching = new Set<Promise<void>>();
  private readonly heaps: ManagedHeaps;
  private readonly managed: ManagedProcesses;
  private goAdvice?: string;
  private settings: Settings;
  private timer?: NodeJS.Timeout;
  private checkedAtMs = performance.now();
  private ticks = 0;
  private isClosed = false;
  private emptyReason = 'no process was there to be watched';
  private hasSeenAllocator = false;

  constructor(private readonly context: ProbeContext) {
    const { settings, targets } = context;
    if (!isSelection(targets) && !settings.application.some((entry) => entry.switch === 'on')) {
      throw new Failure('it probes only the processes that you name: give --pid, a command, or an `application` entry');
    }
    this.settings = settings;
    this.watching = new Watching(context, new LeakPrograms(context));
    this.levels = new Levels(context, this.watching.programs);
    this.heaps = new ManagedHeaps(targets.isRecording);
    this.managed = new ManagedProcesses(context, {
      kind: 'memleak',
      runtimes: ['go', 'jvm'],
      isWanted: (process) => this.isWanted(process),
      onFound: async (managed) => {
        if ((await this.heaps.add(managed)) || !managed.runtime.go || !context.processes.isAlive(managed.process))
          return;
        this.goAdvice = `memleak cannot see the Go heap of ${managed.mappedFile.name}, which keeps no heap profile, as it does not import runtime/pprof or has turned that off; --type alloc shows what allocates there`;
        log.once(this.goAdvice);
      },
    });
  }

  prepare(): Promise<void> {
    return this.reconfigure(this.settings);
  }

  begin(): void {
    const isWaiting = this.watches.size === 0 && !this.context.targets.programs;
    if (isWaiting) log.info('memleak: none of the processes that you named is running yet');
    this.timer = setInterval(() => this.tick(), TICK_MS);
  }

  async reconfigure(settings: Settings): Promise<void> {
    const { kernel, processes, announceTargets } = this.context;
    this.settings = settings;
    kernel.configure({ allocation_sample_bytes: settings.memleak.sample_bytes });
    await announceTargets();
    for (const watch of this.watches.values()) if (!this.isWanted(watch.watched.process)) this.remove(watch);
    for (const process of processes) if (this.isWanted(process)) this.candidates.add(process);
    const attached = Promise.all([this.attachCandidates(), this.managed.findAll()]);
    if ((await withDeadline(attached, this.timeoutMs)) !== LATE) return;
    log.warn('memleak is still attaching, and misses what is allocated until it has');
    void attached.then(() => log.info('memleak has attached'));
  }

  processAnnounced(process: Process): void {
    this.managed.announced(process);
    const { pid } = process;
    const watch = this.watches.get(pid);
    const isSameLife = watch?.watched.process.startedNs === process.startedNs;
    if (this.isClosed || watch?.watched.process === process) return;
    if (watch && isSameLife) [watch.watched.process, watch.ticks] = [process, 0];
    if (pid === this.context.targets.commandPid && (!watch || isSameLife)) {
      void this.attachToCommand(process, watch);
    } else if (watch && isSameLife) {
      void this.attempt(watch, () => watch.watched.follow());
    } else if (this.isWanted(process)) {
      this.candidates.add(process);
    }
  }

  beforeSwap(): Promise<void> {
    return this.heaps.readAll();
  }

  /** In the service, an exit clears a process's level. An exec always does. */
  snapshot(): Snapshot {
    const { processes, targets } = this.context;
    this.checkProbes();
    const counts = (process: Process) => {
      const { watched, droppedFor } = this.watches.get(process.pid) ?? {};
      if (process.isReplacedByExec || droppedFor) return false;
      return targets.isRecording === true || (watched?.life.isAlive === true && processes.isAlive(process));
    };
    const managed = snapshotOf('memleak', this.heaps.inUse());
    const native = this.levels.snapshot(counts, (process) => this.heaps.has(process));
    return {
      load: managed.load,
      read(reader) {
        native.read(reader);
        managed.read(reader);
      },
    };
  }

  explainEmpty(): string {
    return this.goAdvice ?? this.emptyReason;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.timer);
    this.managed.close();
    this.heaps.close();
    const { commandPid = 0 } = this.context.targets;
    if (this.watches.get(commandPid)?.watched.life.isAlive) letGo(commandPid);
    for (const watch of this.watches.values()) this.remove(watch);
    this.levels.close();
    const detached = Promise.all(this.detaching).then(() => this.watching.programs.close());
    await withDeadline(detached, this.timeoutMs);
  }

  private get timeoutMs(): number {
    return this.context.targets.isRecording ? RECORDING_TIMEOUT_MS : TIMEOUT_MS;
  }

  private describeSampling(): string {
    const { sample_bytes } = this.settings.memleak;
    return sample_bytes > 0 ? `, or is too little to be sampled (memleak.sample_bytes = ${sample_bytes})` : '';
  }

  /** Under a selection, the kernel announces only the processes that are followed. */
  private isWanted({ pid, isKernelThread, verdict }: Process): boolean {
    if (isKernelThread || verdict.isExcluded || !(verdict.isNamed || isSelection(this.context.targets))) return false;
    return !isOwnProcess(pid);
  }

  private async attachToCommand(process: Process, known: Watch | undefined): Promise<void> {
    const watch = known ?? this.watch(process);
    await whileHeld(this.context, process, async (expected) => {
      if (!process.isExcluded) await this.attempt(watch, () => watch.watched.follow(expected));
    }).catch((error: unknown) => log.debug(`cannot prepare the command: ${messageOf(error)}`));
  }

  private tick(): void {
    for (const watch of this.watches.values()) {
      const isDue = ++watch.ticks <= STARTUP_TICKS || watch.ticks % TICKS_PER_LOOK === 0;
      if (isDue && !watch.isBusy && !watch.watched.process.isExcluded)
        void this.attempt(watch, () => watch.watched.follow());
    }
    if (++this.ticks % TICKS_PER_CHECK === 0) {
      this.checkProbes();
      this.checkRates();
    }
    void this.attachCandidates();
  }

  private checkProbes(): void {
    for (const watch of this.watches.values()) {
      const { watched } = watch;
      if (!watched.life.isAlive && !(this.context.targets.isRecording && watch.droppedFor)) this.remove(watch);
      if (!watched.hasLostItsProbes || watch.isBusy) continue;
      log.warn(
        `memleak starts afresh on process ${watched.process.pid}, as the thread that its probes hung on has exited`,
      );
      this.levels.keepOnly((process) => process !== watched.process);
      void this.attempt(watch, () => watched.detach().then(() => watched.follow()));
    }
  }

  private checkRates(): void {
    const seconds = (performance.now() - this.checkedAtMs) / 1000;
    const limit = this.context.targets.isRecording ? 0 : this.settings.memleak.max_calls_per_second;
    this.checkedAtMs = performance.now();
    for (const watch of limit > 0 ? this.watches.values() : []) {
      const calls = this.context.processes.allocatorCallsOf(watch.watched.process);
      const rate = Math.round((calls - watch.calls) / seconds);
      watch.calls = calls;
      if (rate > limit)
        this.drop(watch, `it calls its allocator ${rate} times a second, over memleak.max_calls_per_second (${limit})`);
    }
  }

  private async attachCandidates(): Promise<void> {
    const attaching: Promise<void>[] = [];
    for (const process of this.candidates) {
      const known = this.watches.get(process.pid);
      if (known?.watched.life.isAlive || !this.context.processes.isAlive(process)) continue;
      if (known) this.remove(known);
      if (this.watches.size >= MAX_PROCESSES) {
        log.warn(`memleak watches at most ${MAX_PROCESSES} processes; name fewer`);
        continue;
      }
      const watch = this.watch(process);
      attaching.push(this.attempt(watch, () => watch.watched.follow()));
    }
    this.candidates.clear();
    await Promise.all(attaching);
  }

  private watch(process: Process): Watch {
    const calls = this.context.processes.allocatorCallsOf(process);
    const watch = { watched: new WatchedProcess(this.watching, process), ticks: 0, calls, isBusy: false };
    this.watches.set(process.pid, watch);
    return watch;
  }

  /** A process that cannot be watched in full is not watched at all: without its frees, everything would leak. */
  private async attempt(watch: Watch, action: () => Promise<void>): Promise<void> {
    if (watch.droppedFor) return;
    watch.isBusy = true;
    try {
      await action();
    } catch (error) {
      if (watch.watched.life.isAlive && reasonOf(error) !== 'process_gone') this.drop(watch, messageOf(error));
    }
    watch.isBusy = false;
    if (watch.watched.hasAllocator && !watch.droppedFor && !watch.isAnnounced) {
      watch.isAnnounced = true;
      log.debug(`memleak watches process ${watch.watched.process.pid}`);
    }
    if (watch.droppedFor || this.hasSeenAllocator) return;
    this.hasSeenAllocator = watch.watched.hasAllocator;
    this.emptyReason = this.hasSeenAllocator
      ? `all that was allocated meanwhile was freed again${this.describeSampling()}`
      : 'no allocator was found to watch: a static program needs its symbols, and Go has no malloc';
  }

  private drop(watch: Watch, reason: string): void {
    if (watch.droppedFor) return;
    watch.droppedFor = reason;
    this.emptyReason = `memleak leaves process ${watch.watched.process.pid} alone: ${reason}`;
    log.warn(this.emptyReason);
    this.detach(watch);
  }

  private remove(watch: Watch): void {
    this.watches.delete(watch.watched.process.pid);
    watch.watched.life.close();
    this.detach(watch);
  }

  private detach({ watched }: Watch): void {
    const detached = watched.close().finally(() => this.detaching.delete(detached));
    this.detaching.add(detached);
  }
}

export const loadLeakProbe = (context: ProbeContext): Probe => new LeakProbe(context);
