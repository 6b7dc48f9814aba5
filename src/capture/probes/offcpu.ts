import { closeSync } from 'node:fs';
import pLimit from 'p-limit';
import { withDeadline } from '../../base/deadline.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { Pending } from '../../base/pending.js';
import type { Settings } from '../../config/settings.js';
import { nextOutput } from '../../linux/bpf-iterator.js';
import type { BpfLink, BpfObject } from '../../linux/bpf-object.js';
import { LOOK } from '../../linux/records.js';
import type { KernelFunction } from '../../symbolize/kernel-symbols.js';
import { Handle } from '../../targets/handles.js';
import { threadCapacity } from '../map-sizes.js';
import type { Probe, ProbeContext, ProbeType } from './probe.js';

/** Each look at the blocked threads gets one file further along their stacks. A busy host never runs out of files. */
const MAX_FIRST_LOOKS_MS = 2000;
/** How long a swap waits for their stacks to be walked, which may never end if one's pages are on a hung disk. */
const WALK_TIMEOUT_MS = 500;
const RECORDING_WALK_TIMEOUT_MS = 10_000;
/** Limits on the looks between swaps. */
const MIN_LOOK_GAP_MS = 20;
const MAX_LOOKING_SHARE = 0.02;
/** A busy thread's shorter waits are sampled. A recording is brief, so it needs more samples. */
const SHORT_WAIT_MS = { service: 40, recording: 1 };
/** This must match bpf/offcpu.bpf.c and bpf/blocked.bpf.c. */
const WALKS_PER_CPU = 2;
const OUTSIDE_WALKS = 8;
/** The kernel's function that a thread first runs when it gets a CPU, and the tracepoint that follows it from Linux 6.16. */
const [RESUMING, RESUMED] = ['finish_task_switch', '__traceiter_sched_exit_tp'];
const RUNNING_TIMERS = '__hrtimer_run_queues';
const ITERATORS = ['charge_walked', 'charge_all', 'walk_blocked'] as const;

class WaitProbe implements Probe {
  private readonly scheduler: BpfObject;
  private readonly blocked?: BpfObject;
  private readonly links: BpfLink[] = [];
  private iterators?: Record<(typeof ITERATORS)[number], BpfLink>;
  private readonly chargeInTurn = pLimit(1);
  private chargedUntilNs = 0n;
  private walking?: Pending;
  private walks = 0;
  private lookTookMs = 0;
  private secondLook?: NodeJS.Timeout;
  private walksAtResume = false;
  private readonly timers?: KernelFunction;
  /** It is set only where the kernel has no tracepoint for a thread that resumes. */
  private readonly kprobeAt?: string;

  constructor(private readonly context: ProbeContext) {
    const { kernel, settings, withWalker, kernelSymbols } = context;
    const [timers, resuming, resumed] = kernelSymbols.functionsNamed([RUNNING_TIMERS, RESUMING, RESUMED]);
    this.timers = timers;
    this.kprobeAt = resumed ? undefined : (resuming?.name ?? RESUMING);
    this.scheduler = kernel.load('offcpu', ['switched', 'woken', this.resumeProgram].map(withWalker), {
      threads: threadCapacity(settings),
      walks: WALKS_PER_CPU * kernel.cpus,
    });
    try {
      this.blocked = kernel.load('blocked', [...ITERATORS], { walks: OUTSIDE_WALKS }, [this.scheduler.map('threads')]);
    } catch (error) {
      log.debug(messageOf(error));
      log.warn('this kernel cannot look at blocked threads (it takes Linux 5.18), so a wait shows only once it ends');
    }
  }

  private get resumeProgram(): string {
    return this.kprobeAt ? 'resumed_by_kprobe' : 'resumed';
  }

  async prepare(): Promise<void> {
    const { kernel, withWalker, settle } = this.context;
    const { start: timer_code_start = 0, end: timer_code_end = 0 } = this.timers ?? {};
    kernel.configure({ waits_from_ns: 0, short_wait_ns: 0, timer_code_start, timer_code_end });
    this.attachAtResume();
    for (const name of ['woken', 'switched'].map(withWalker)) this.links.push(this.scheduler.program(name).attach());
    if (!this.blocked) return;
    for (const name of ITERATORS) this.links.push(this.blocked.program(name).attach());
    const [charge_walked, charge_all, walk_blocked] = this.links.slice(-ITERATORS.length);
    this.iterators = { charge_walked, charge_all, walk_blocked };
    const looking = async () => {
      for (const untilMs = performance.now() + MAX_FIRST_LOOKS_MS; performance.now() < untilMs; ) {
        await this.look();
        if (!this.iterators || !(await settle())) break;
      }
    };
    await (this.context.targets.isRecording ? looking() : withDeadline(looking(), MAX_FIRST_LOOKS_MS));
  }

  begin(): void {
    this.chargedUntilNs = process.hrtime.bigint();
    this.context.kernel.configure({ waits_from_ns: this.chargedUntilNs });
  }

  /** The kernel adds up short waits by itself. Each long one is work for us, with its waker's stack. */
  setRate({ offcpu }: Settings, slowdown: number): void {
    const shortWaitMs = this.walksAtResume
      ? SHORT_WAIT_MS[this.context.targets.isRecording ? 'recording' : 'service']
      : 0;
    this.context.kernel.configure({
      short_wait_ns: shortWaitMs * slowdown * 1e6,
      long_wait_ns: offcpu.long_wait_ms * slowdown * 1e6,
    });
  }

  /** A thread that blocked before its table was ready may wake before the next swap, with its stack still cut. */
  walkerImproved(): void {
    this.secondLook ??= setTimeout(
      () => {
        this.secondLook = undefined;
        void this.look();
      },
      Math.max(MIN_LOOK_GAP_MS, this.lookTookMs / MAX_LOOKING_SHARE),
    );
  }

  /** Records the waits that are still going on, after another walk of the stacks that were cut or are missing. */
  async beforeSwap(): Promise<void> {
    if ((await this.charge('charge_walked')) === 0) return;
    await withDeadline(this.walk(), this.context.targets.isRecording ? RECORDING_WALK_TIMEOUT_MS : WALK_TIMEOUT_MS);
    await this.charge('charge_all');
  }

  async close(): Promise<void> {
    this.iterators = undefined;
    clearTimeout(this.secondLook);
    await this.chargeInTurn(() => Promise.all(this.links.map((link) => link.close())));
    this.context.kernel.unload(this.scheduler);
    if (this.blocked) this.context.kernel.unload(this.blocked);
  }

  private attachAtResume(): void {
    const program = this.scheduler.program(this.context.withWalker(this.resumeProgram));
    try {
      this.links.push(this.kprobeAt ? program.attachToKernelFunction(this.kprobeAt) : program.attach());
      this.walksAtResume = true;
    } catch (error) {
      log.warn(`every wait's stack is walked, which is dear for threads that switch often: ${messageOf(error)}`);
    }
  }

  private async look(): Promise<void> {
    try {
      if ((await this.charge('charge_walked')) > 0) await this.walk();
    } catch (error) {
      log.warn(`cannot look at blocked threads: ${messageOf(error)}`);
    }
  }

  /** Returns how many threads it left, because their stacks want a walk. */
  private charge(program: 'charge_walked' | 'charge_all'): Promise<number> {
    return this.chargeInTurn(async () => {
      if (!this.iterators) return 0;
      const startMs = performance.now();
      const [fromNs, untilNs] = [this.chargedUntilNs, process.hrtime.bigint()];
      this.context.kernel.configure({ unlisted_from_ns: fromNs, unlisted_until_ns: untilNs });
      this.chargedUntilNs = untilNs;
      const fd = this.iterators[program].startIterator();
      let left = 0;
      try {
        for (let output = nextOutput(fd); output !== undefined; output = nextOutput(fd)) {
          if (output === LOOK.wants_walk) left++;
          else await this.context.relieve();
        }
      } finally {
        closeSync(fd);
      }
      this.lookTookMs = performance.now() - startMs;
      return left;
    });
  }

  /** Resolves when a walk that began after the call has ended or stalled. The next passes over what this is stuck in. */
  private async walk(): Promise<void> {
    // One that is under way has passed some threads already.
    if (this.walking?.isOver === false) await this.walking.over;
    if (this.walking?.isOver !== false) {
      const walking = new Pending();
      this.walking = walking;
      void this.walkInReader(walking.end)
        .catch((error: unknown) => log.debug(`cannot walk blocked threads: ${messageOf(error)}`))
        .finally(walking.end);
    }
    await this.walking?.over;
  }

  private async walkInReader(onStall: () => void): Promise<void> {
    if (!this.iterators) return;
    const iterator = new Handle(this.iterators.walk_blocked.startIterator());
    const asker = { uid: 0, source: `walk ${++this.walks}`, handles: [iterator], pace: 'urgent' as const, onStall };
    try {
      while ((await this.context.access.readers.ask('iterate', {}, asker)) !== undefined) await this.context.relieve();
    } finally {
      iterator.close();
    }
  }
}

export const WAITS: ProbeType = { kinds: ['offcpu', 'io'], load: (context) => new WaitProbe(context) };
