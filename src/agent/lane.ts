import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';

/** Aggregations that may wait for one writer. Each holds its whole profile in memory. */
const MAX_WAITING = 16;

/** Runs one writer's work in order, apart from capture and from the other writers. */
export class Lane {
  failures = 0;
  /** Work that was turned away because the writer had fallen behind. */
  skipped = 0;
  private waiting = 0;
  private last: Promise<unknown> = Promise.resolve();

  /** `job` completes "cannot …". */
  constructor(private readonly job: string) {}

  /** Resolves when the work queued so far is done. */
  get idle(): Promise<unknown> {
    return this.last;
  }

  /** Queues work whose failure is the caller's to handle. */
  result(work: () => Promise<void>): Promise<void> {
    this.waiting++;
    const result = this.last.then(work).finally(() => this.waiting--);
    this.last = Promise.allSettled([result]);
    return result;
  }

  /** Queues work that must not be skipped. A failure is logged and counted. */
  run(work: () => Promise<void>): Promise<void> {
    return this.result(work).catch((error: unknown) => {
      this.failures++;
      log.error(`cannot ${this.job}: ${messageOf(error)}`, this.job);
    });
  }

  /** Queues work unless the writer has fallen behind. */
  offer(work: () => Promise<void>): void {
    if (this.waiting < MAX_WAITING) {
      void this.run(work);
      return;
    }
    this.skipped++;
    log.error(`cannot ${this.job} fast enough, so some of that work is skipped; is the disk slow or hung?`);
  }
}
