import { bytesOfCode, type CodeMap, mappedCode } from '../profile/code-map.js';
import type { Frame } from '../profile/sample.js';
import type { Holding, MemoryBudget } from './memory-budget.js';
import { SharedFrames } from './shared-frames.js';

/** For each process. Past it, the code that ran longest ago goes, until this share is left. */
const MAX_BYTES = 8 << 20;
const SHARE_KEPT = 7 / 8;
/**
 * Code also goes with age, unless there is too little to be worth reading again. It has to outlast `SWAPS_PER_NAMING`
 * in bpf/sides.h by the sides that may wait for their drain.
 */
const MAX_UNUSED_DRAINS = 24;
const MIN_AGING_BYTES = 256 << 10;

interface Entry {
  key: number;
  check: number;
  code: CodeMap<Frame>;
  usedInDrain: number;
  /** How many had been added when it was last used. */
  usedAfter: number;
}

/** One number for both, which spares a string for each frame. The rare two that collide displace each other. */
export const slotOf = (key: number, check: number): number => key + check * 2 ** 24;

/** The code that one process has run lately, charged to a budget. */
export class RecentCode {
  /** In the order of use, except that one is not moved again until a drain ends or code is added. */
  private readonly entries = new Map<number, Entry>();
  private readonly frames = new SharedFrames();
  private bytes = 0;
  private drain = 0;
  private added = 0;

  constructor(
    private readonly budget: MemoryBudget,
    private readonly holding: Holding,
  ) {}

  use(key: number, check: number): CodeMap<Frame> | undefined {
    const slot = slotOf(key, check);
    const entry = this.entries.get(slot);
    if (entry?.key !== key || entry.check !== check) return undefined;
    if (entry.usedInDrain !== this.drain || entry.usedAfter !== this.added) {
      entry.usedInDrain = this.drain;
      entry.usedAfter = this.added;
      this.entries.delete(slot);
      this.entries.set(slot, entry);
    }
    return entry.code;
  }

  /** Returns false if the budget has no room. */
  keep(key: number, check: number, code: CodeMap): boolean {
    const slot = slotOf(key, check);
    this.drop(slot);
    if (this.bytes > MAX_BYTES) this.dropWhile(() => this.bytes > SHARE_KEPT * MAX_BYTES);
    const shared = this.frames.plan(code.functions);
    const bytes = bytesOfCode(code) + shared.newBytes;
    if (!this.budget.claim(this.holding, bytes)) return false;
    this.bytes += bytes;
    const kept = mappedCode(code, shared.frameFor);
    this.entries.set(slot, { key, check, code: kept, usedInDrain: this.drain, usedAfter: ++this.added });
    return true;
  }

  endDrain(): void {
    this.drain++;
    if (this.bytes > MIN_AGING_BYTES) this.dropWhile(({ usedInDrain }) => this.drain - usedInDrain > MAX_UNUSED_DRAINS);
  }

  private dropWhile(mustGo: (oldest: Entry) => boolean): void {
    for (const [slot, entry] of this.entries) {
      if (!mustGo(entry)) return;
      this.drop(slot);
    }
  }

  private drop(slot: number): void {
    const code = this.entries.get(slot)?.code;
    if (!code) return;
    this.entries.delete(slot);
    const bytes = code.functions.reduce((sum, frame) => sum + this.frames.release(frame), bytesOfCode(code));
    this.bytes -= bytes;
    this.budget.release(this.holding, bytes);
  }
}
