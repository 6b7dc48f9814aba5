// Keeps the store, the spools and the statistics log in agreement through a kill. The other writers first stage an aggregation
// under names that do not count yet. Its record in the store is what commits it. After a kill, they keep what they had staged only
// if the store has it.

import { withDeadline } from '../base/deadline.js';
import { Pending } from '../base/pending.js';
import type { KindName } from '../profile/kinds.js';

/** After this long no writer waits for another, so that a slow or hung disk holds up only its own. */
const TIMEOUT_MS = 2000;

/** One aggregation's way into all the writers. */
export class Commit {
  private readonly allStaged = new Pending();
  private readonly stored = new Pending();
  private readonly staging: Set<string>;

  /** The followers are the writers other than the store's, by name. */
  constructor(followers: string[] = []) {
    this.staging = new Set(followers);
    if (followers.length === 0) this.end();
    else void withDeadline(this.stored.over, TIMEOUT_MS).then(() => this.end());
  }

  /** Says that a writer has staged its part, or never will. Resolves once it may make that count. */
  staged(writer: string): Promise<void> {
    if (this.staging.delete(writer) && this.staging.size === 0) this.allStaged.end();
    return this.stored.over;
  }

  /** Has the store save the aggregation, once the others have staged it. */
  async store(save: () => Promise<void>): Promise<void> {
    await this.allStaged.over;
    await save().finally(() => this.end());
  }

  private end(): void {
    this.allStaged.end();
    this.stored.end();
  }
}

/** Whether the store has the aggregation of a kind that ended at this time. Nothing is dropped for a store that cannot be read. */
export async function isCommitted(flameDir: string, kind: KindName, untilMs: number): Promise<boolean> {
  const { Catalog } = await import('../store/catalog.js');
  return Catalog.read(flameDir, kind, { fromMs: untilMs, untilMs }).then(
    ({ windows }) => [...windows.values()].some((window) => window.fromMs < untilMs && untilMs <= window.untilMs),
    () => true,
  );
}
