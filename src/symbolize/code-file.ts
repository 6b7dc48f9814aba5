import type { Pending } from '../base/pending.js';
import type { FileSymbols } from '../binary/symbols/file-symbols.js';
import type { Rights } from '../linux/rights.js';
import type { FileFacts } from '../linux/shared-maps.js';
import type { UnnamedCause } from '../profile/unnamed-causes.js';
import type { FileTraits } from '../reader/file-requests.js';
import type { CaughtFile } from '../targets/mappings.js';
import type { Holding } from './memory-budget.js';

/** Whom a file is charged to. */
export interface Account {
  readonly id: number;
  readonly uid: number;
}

let versionsMade = 0;

export const nextVersion = (): number => ++versionsMade | 0;

/** What is known of an executable file that samples run in. It is read once and let go, since it may change. */
export class CodeFile {
  /** The walker's ids for it: copies in several containers are one file here. */
  readonly ids = new Set<number>();
  /** Changes whenever what was known of its names no longer holds. No two files have the same. */
  version = nextVersion();
  traits?: FileTraits;
  /** The file is no program or library at all, but where a JIT compiler keeps its code. */
  isGenerated = false;
  symbols?: FileSymbols;
  hasDebugFile = false;
  /** This is true until the file is known to have no lines. */
  mayHaveLines = true;
  /** Where it was last found. A recording keeps hold of it, since its program may delete it. */
  origin?: { facts: FileFacts; path: string; rights?: Rights; kept?: CaughtFile };
  /** What its frames without a symbol begin with. */
  label: string;
  /** Why it has no `symbols`. */
  cause: UnnamedCause = 'not_read_yet';
  /**
   * This is set while the file is being read. The first part is over once its traits are known, and the second once all
   * is.
   */
  reading?: { identified: Pending; pending: Pending };
  /** Reads that have failed in a row, and when the last did. */
  failures = 0;
  failedAtMs = 0;
  /** What its symbols would take, when they found no room. */
  wantedBytes = 0;
  usedAtMs = performance.now();
  /** The drain that last needed it. */
  usedInDrain: number;

  constructor(
    readonly name: string,
    readonly account: Account,
    private readonly clock: { drain: number },
  ) {
    this.label = name;
    this.usedInDrain = clock.drain;
  }

  get isIdle(): boolean {
    return this.usedInDrain < this.clock.drain - 1 && !this.reading;
  }

  /** Gives a holding by which the file's table or its symbols are charged to the budget. */
  holding(evict: () => void): Holding {
    const file = this;
    return {
      uid: this.account.uid,
      processId: this.account.id,
      get isIdle() {
        return file.isIdle;
      },
      get usedAtMs() {
        return file.usedAtMs;
      },
      evict,
    };
  }

  use(nowMs: number = performance.now()): void {
    this.usedAtMs = nowMs;
    this.usedInDrain = this.clock.drain;
  }
}
