// When an idle reader ends. A start costs as much as the rest of an aggregation, and only its end frees what it has read.

const IDLE_MS = 10_000;
/** A busy runtime has a few new functions in every aggregation, so a reader that is needed again this soon waits as long. */
export const LINGER_MS = 100_000;
/** A new reader has about 55 MB resident, most of it Node's own pages. */
const LARGE_BYTES = 72 << 20;
/** Of CPU time. Requests that take less do not keep a large reader, or a trickle of them would do so for ever. */
const HEAVY_MS = 20;

export class Tenure {
  /** What the reader has used so far. */
  cpuMs = 0;
  residentBytes = 0;
  private answeredAtMs: number;
  private laboredAtMs: number;

  constructor(
    nowMs: number,
    readonly lingers: boolean,
  ) {
    [this.answeredAtMs, this.laboredAtMs] = [nowMs, nowMs];
  }

  answered(nowMs: number, { cpuMs, residentBytes }: Pick<Tenure, 'cpuMs' | 'residentBytes'>): void {
    if (cpuMs - this.cpuMs >= HEAVY_MS) this.laboredAtMs = nowMs;
    [this.answeredAtMs, this.cpuMs, this.residentBytes] = [nowMs, cpuMs, residentBytes];
  }

  /** If it is asked nothing more. An opener is a second process to keep. */
  endMs(hasOpener: boolean): number {
    if (this.residentBytes > LARGE_BYTES) return this.laboredAtMs + IDLE_MS;
    return this.answeredAtMs + (this.lingers && !hasOpener ? LINGER_MS : IDLE_MS);
  }
}
