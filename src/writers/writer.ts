import type { Aggregation } from '../profile/aggregation.js';
import type { Commit } from './commit.js';

/**
 * Somewhere that aggregations go. The service calls one writer's methods one at a time, and never waits for them. A
 * writer has at most one call on the disk under way, so that those of a hung disk cannot fill libuv's threads.
 */
export interface Writer {
  /** Its label in the metrics. A reload replaces it with the new writer of the same name. */
  readonly name: string;
  /** These words complete the message "cannot …". */
  readonly job: string;
  /** No other instance may write to these. */
  readonly folders: string[];
  /** Where its output goes, for the service's status. */
  readonly destination?: string;

  /** This is called at a reload, before `previous` is closed and this writer is opened. */
  succeed?(previous: Writer): void;
  /** Takes up what an earlier run left. */
  open?(): Promise<void>;
  /** Takes an aggregation of each kind, over the same span, and their statistics. Both are only read. */
  write(aggregations: Aggregation[], statistics: object, commit?: Commit): Promise<void>;
  /** Finishes its files, and spends at most `graceMs` on a server. */
  close?(graceMs: number): Promise<void>;
}
