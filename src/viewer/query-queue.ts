import pLimit from 'p-limit';
import { SideProcess } from '../base/side-process.js';
import type { QueryRequest, QueryResponse } from './queries.js';

const MAX_WAITING = 16;
const TIMEOUT_MS = 60_000;

/** Runs the viewer's queries one at a time, away from the process that captures. */
export class QueryQueue {
  /** The route of the query that was added last. */
  lastRoute?: QueryRequest['route'];
  private readonly process = new SideProcess<QueryRequest, QueryResponse>('dist/jobs/queries.js', {
    timeoutMs: TIMEOUT_MS,
    niceness: 5,
    // Without this, the names that a query keeps set off a full collection while it runs.
    nodeFlags: ['--initial-old-space-size=128'],
  });
  private readonly inTurn = pLimit(1);
  private waiting = 0;
  private idleTimer?: NodeJS.Timeout;
  private isClosed = false;

  /** The process ends after `idleMs` without a query, and what it has decoded goes with it. */
  constructor(private readonly idleMs: number) {}

  get isBusy(): boolean {
    return this.waiting > 0;
  }

  get isFull(): boolean {
    return this.waiting >= MAX_WAITING;
  }

  /** Gives nothing if the query was no longer wanted when its turn came. */
  run(request: QueryRequest, isWanted: () => boolean): Promise<QueryResponse | undefined> {
    this.waiting++;
    this.lastRoute = request.route;
    clearTimeout(this.idleTimer);
    return this.inTurn(() => (isWanted() && !this.isClosed ? this.process.ask(request) : undefined)).finally(() => {
      if (--this.waiting === 0) this.idleTimer = setTimeout(() => this.process.stop(), this.idleMs).unref();
    });
  }

  close(): void {
    this.isClosed = true;
    this.process.stop();
  }
}
