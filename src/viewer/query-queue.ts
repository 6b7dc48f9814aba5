import pLimit from 'p-limit';
import { SideProcess } from '../base/side-process.js';
import type { QueryRequest, QueryResponse } from './queries.js';

const MAX_WAITING = 16;
const TIMEOUT_MS = 60_000;
/** The process ends after this long without a query, so a viewer that nobody is looking at costs nothing. */
const IDLE_MS = 60_000;

/** Runs the viewer's queries one at a time, away from the process that captures. */
export class QueryQueue {
  private readonly process = new SideProcess<QueryRequest, QueryResponse>('dist/jobs/queries.js', {
    timeoutMs: TIMEOUT_MS,
    niceness: 5,
    // Else the names that a query keeps set off a full collection while it runs.
    nodeFlags: ['--initial-old-space-size=128'],
  });
  private readonly inTurn = pLimit(1);
  private waiting = 0;
  private idleTimer?: NodeJS.Timeout;
  private isClosed = false;

  get isFull(): boolean {
    return this.waiting >= MAX_WAITING;
  }

  /** Gives nothing if the query was no longer wanted when its turn came. */
  run(request: QueryRequest, isWanted: () => boolean): Promise<QueryResponse | undefined> {
    this.waiting++;
    clearTimeout(this.idleTimer);
    return this.inTurn(() => (isWanted() && !this.isClosed ? this.process.ask(request) : undefined)).finally(() => {
      if (--this.waiting === 0) this.idleTimer = setTimeout(() => this.process.stop(), IDLE_MS).unref();
    });
  }

  close(): void {
    this.isClosed = true;
    this.process.stop();
  }
}
