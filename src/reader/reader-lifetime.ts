import type { Reply } from './requests.js';

// When an idle reader ends. A start costs as much as the rest of an aggregation, and only its end frees what it has read.

const IDLE_MS = 10_000;
/** A busy runtime has new functions in every aggregation. Once a reader is needed again this soon, the last one waits as long. */
export const LINGER_MS = 100_000;
/** A new reader has about 14 MB of private memory, and one that holds a large application's scripts has up to 45 MB. */
const LARGE_BYTES = 56 << 20;
/** A request that uses less CPU than this does not keep a large reader alive, or a trickle of them would do so for ever. */
const MIN_BUSY_CPU_MS = 20;

export class ReaderLifetime {
  /** What the reader has used so far. */
  cpuMs = 0;
  residentBytes = 0;
  private privateBytes = 0;
  private answeredAtMs: number;
  private busyAtMs: number;
  private openings = 0;
  private openedAtMs = -Infinity;

  constructor(nowMs: number) {
    [this.answeredAtMs, this.busyAtMs] = [nowMs, nowMs];
  }

  answered(nowMs: number, { cpuMs, residentBytes, privateBytes, openings }: Reply): void {
    if (openings > this.openings) [this.openings, this.openedAtMs] = [openings, nowMs];
    this.privateBytes = privateBytes;
    if (cpuMs - this.cpuMs >= MIN_BUSY_CPU_MS) this.busyAtMs = nowMs;
    [this.answeredAtMs, this.cpuMs, this.residentBytes] = [nowMs, cpuMs, residentBytes];
  }

  /** A reader may have work for ever, and need its opener only once. */
  get needsOpener(): boolean {
    return this.answeredAtMs - this.openedAtMs < IDLE_MS;
  }

  get isLarge(): boolean {
    return this.privateBytes > LARGE_BYTES;
  }

  /** Gives the time at which the reader exits if no more requests come. */
  idleDeadlineMs(lingers: boolean): number {
    return this.isLarge ? this.busyAtMs + IDLE_MS : this.answeredAtMs + (lingers ? LINGER_MS : IDLE_MS);
  }
}
