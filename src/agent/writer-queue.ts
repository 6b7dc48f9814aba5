import pLimit from 'p-limit';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';

/** Aggregations that may wait for one writer. Each holds its whole profile in memory. */
const MAX_WAITING = 16;

/** Runs one writer's work in order, apart from capture and from the other writers. `job` completes "cannot …". */
export class WriterQueue {
  failures = 0;
  /** Work that was turned away because the writer had fallen behind. */
  skipped = 0;
  private readonly inTurn = pLimit(1);

  /** Queues work that must not be skipped. A failure is logged and counted. */
  run(job: string, work: () => Promise<void>): Promise<void> {
    return this.inTurn(work).catch((error: unknown) => {
      this.failures++;
      log.error(`cannot ${job}: ${messageOf(error)}`, job);
    });
  }

  /** Queues work unless the writer has fallen behind. */
  async offer(job: string, work: () => Promise<void>): Promise<void> {
    if (this.inTurn.activeCount + this.inTurn.pendingCount < MAX_WAITING) return this.run(job, work);
    this.skipped++;
    log.error(`cannot ${job} fast enough, so some of that work is skipped; is the disk slow or hung?`);
  }
}
