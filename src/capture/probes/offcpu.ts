import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { BpfLink, BpfObject } from '../../linux/bpf-object.js';
import { threadCapacity } from '../kernel/map-sizes.js';
import type { Probe, ProbeContext, ProbeType } from './probe.js';

/** Each look at the blocked threads gets one file further along their stacks. A busy host never runs out of files. */
const MAX_FIRST_LOOKS_MS = 2000;
/** Reading a blocked thread's stack can itself block, if its pages are on a hung disk. */
const LOOK_TIMEOUT_MS = 2000;
/** Limits on the looks between swaps. */
const MIN_LOOK_GAP_MS = 20;
const MAX_LOOKING_SHARE = 0.02;

class WaitProbe implements Probe {
  private readonly scheduler: BpfObject;
  private readonly blocked?: BpfObject;
  private readonly links: BpfLink[] = [];
  private iterator?: BpfLink;
  private looking?: Promise<void>;
  private lookTookMs = 0;
  private secondLook?: NodeJS.Timeout;

  constructor(private readonly context: ProbeContext) {
    const { kernel, withWalker } = context;
    this.scheduler = kernel.load('offcpu', [withWalker('switched'), 'woken'], { threads: threadCapacity() });
    try {
      this.blocked = kernel.load('blocked', ['visit_thread'], {}, [this.scheduler.map('threads')]);
    } catch (error) {
      log.debug(messageOf(error));
      log.warn('this kernel cannot look at blocked threads (it takes Linux 5.18), so a wait shows only once it ends');
    }
  }

  async prepare(): Promise<void> {
    const { kernel, withWalker, settle } = this.context;
    kernel.configure({ waits_from_ns: 0 });
    for (const name of ['woken', withWalker('switched')]) this.links.push(this.scheduler.program(name).attach());
    this.iterator = this.blocked?.program('visit_thread').attach();
    for (const untilMs = performance.now() + MAX_FIRST_LOOKS_MS; performance.now() < untilMs; ) {
      await this.beforeSwap();
      if (!(await settle())) break;
    }
  }

  begin(): void {
    this.context.kernel.configure({ waits_from_ns: process.hrtime.bigint() });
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

  async beforeSwap(): Promise<void> {
    // A look that is under way has passed some threads already.
    if (this.looking) await this.look();
    await this.look();
  }

  /** Books the waits that are still going on, after another walk of the stacks that were cut or borrowed. */
  private async look(): Promise<void> {
    const startMs = performance.now();
    this.looking ??= this.iterator
      ?.iterate()
      .catch((error: unknown) => log.warn(`cannot look at blocked threads: ${messageOf(error)}`))
      .finally(() => {
        this.looking = undefined;
        this.lookTookMs = performance.now() - startMs;
      });
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise((resolve) => {
      timer = setTimeout(resolve, LOOK_TIMEOUT_MS);
    });
    await Promise.race([this.looking, timeout]);
    clearTimeout(timer);
    if (this.looking) log.warn('looking at blocked threads is slow; some waits will be booked late');
  }

  async close(): Promise<void> {
    const links = [...this.links, this.iterator];
    this.iterator = undefined;
    clearTimeout(this.secondLook);
    await Promise.all(links.map((link) => link?.close()));
    this.context.kernel.unload(this.scheduler);
    if (this.blocked) this.context.kernel.unload(this.blocked);
  }
}

export const WAITS: ProbeType = { kinds: ['offcpu', 'io'], load: (context) => new WaitProbe(context) };
