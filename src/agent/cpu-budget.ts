import type { Settings } from '../config/settings.js';
import { KINDS, type KindName } from '../profile/kinds.js';

/** Use is judged over at least this long, and twice in a row, so that one burst changes nothing. */
const MIN_WINDOW_MS = 5000;
const WINDOWS_TO_ACT = 2;
const MAX_SLOWDOWN = 16;
/** Doubling the rate at most doubles the use, so from here it cannot pass the budget again at once. */
const RECOVERY_SHARE = 0.4;

/** Decides how much less often to sample, from the CPU time of the service, its readers and its probes. */
export class CpuBudget {
  /** Multiplies the sampling periods, and the length of a wait that keeps its waker. */
  slowdown = 1;
  /** The service's CPU time in the last whole window, as a percentage of one core. */
  usedPercent = 0;
  private cpuMs = 0;
  private wallMs = 0;
  /** The first window has the start, which a lower rate would not make cheaper. */
  private hasStarted = false;
  private windowsOver = 0;
  private windowsUnder = 0;

  /** Takes the CPU and wall time since the last call. A budget of 0 is none. Returns whether `slowdown` changed. */
  update(cpuMs: number, wallMs: number, budgetPercent: number): boolean {
    const before = this.slowdown;
    this.cpuMs += cpuMs;
    this.wallMs += wallMs;
    if (this.wallMs >= MIN_WINDOW_MS) this.closeWindow(budgetPercent);
    if (budgetPercent === 0) this.slowdown = 1;
    return this.slowdown !== before;
  }

  private closeWindow(budgetPercent: number): void {
    this.usedPercent = (100 * this.cpuMs) / this.wallMs;
    this.cpuMs = 0;
    this.wallMs = 0;
    this.windowsOver = this.hasStarted && this.usedPercent > budgetPercent ? this.windowsOver + 1 : 0;
    this.hasStarted = true;
    this.windowsUnder = this.usedPercent < budgetPercent * RECOVERY_SHARE ? this.windowsUnder + 1 : 0;
    if (this.windowsOver >= WINDOWS_TO_ACT) this.slowdown = Math.min(this.slowdown * 2, MAX_SLOWDOWN);
    if (this.windowsUnder >= WINDOWS_TO_ACT) this.slowdown = Math.max(this.slowdown / 2, 1);
  }
}

/** What a slowdown means for the kinds that are on, for the log. */
export function describeRates({ general, mem, offcpu }: Settings, kinds: KindName[], slowdown: number): string {
  const keepsWakers = offcpu.long_wait_ms > 0 && kinds.some((kind) => KINDS[kind].countsWaits);
  const rates = [
    kinds.includes('oncpu') && `sampling every ${general.sample_period * slowdown} ms`,
    kinds.includes('mem') && `sampling one page fault in about ${mem.sample_faults * slowdown}`,
    keepsWakers && `keeping wakers for waits of ${offcpu.long_wait_ms * slowdown} ms`,
  ];
  return rates.filter(Boolean).join(', ') || 'as before, since no kind that is on has a rate to lower';
}
