// Each on-CPU sample carries the scheduler's own counts of its thread's waits for a CPU. Their differences from one sample
// to the next give every service's waits, with no probe on the scheduler.

import type { CpuWaits } from '../profile/events.js';
import type { Process } from '../targets/process-table.js';

const BIN_MS = 1000;
/** A thread that has not been sampled for this long is forgotten, as its waits could have been at any time since. */
const MAX_GAP_MS = 30_000;
/** A service's waits are kept for an aggregation in which they reach this much of some bin. */
const MIN_KEPT_MS = 100;

interface LastSample {
  process: Process;
  atMs: number;
  queuedUs: number;
  throttledUs: number;
}

/** A bin's key is its number since the epoch. */
type Bins = Map<number, { queued: number; throttled: number }>;

export class CpuWaitCounter {
  private readonly threads = new Map<number, LastSample>();
  private processes = new Map<Process, Bins>();

  /** The two counters have 32 bits, and wrap around. */
  add(process: Process, threadId: number, atMs: number, queuedUs: number, throttledUs: number): void {
    const last = this.threads.get(threadId);
    if (last?.process !== process) {
      this.threads.set(threadId, { process, atMs, queuedUs, throttledUs });
      return;
    }
    const waitedMs = ((queuedUs - last.queuedUs) | 0) / 1000;
    if (waitedMs > 0 && atMs - last.atMs <= MAX_GAP_MS) {
      const throttledMs = Math.min(waitedMs, Math.max(0, ((throttledUs - last.throttledUs) | 0) / 1000));
      this.spread(process, Math.min(last.atMs, atMs), atMs, waitedMs - throttledMs, throttledMs);
    }
    last.atMs = atMs;
    last.queuedUs = queuedUs;
    last.throttledUs = throttledUs;
  }

  /** Gives the waits since the last call, for each service in each Pod. */
  take(nowMs: number): CpuWaits[] {
    for (const [id, { atMs }] of this.threads) if (Math.abs(nowMs - atMs) > MAX_GAP_MS) this.threads.delete(id);
    const { processes } = this;
    this.processes = new Map();
    let [firstBin, lastBin] = [Infinity, 0];
    for (const bins of processes.values())
      for (const bin of bins.keys()) [firstBin, lastBin] = [Math.min(firstBin, bin), Math.max(lastBin, bin)];
    // The clock has been set, if they are further apart than any aggregation is long.
    if (lastBin - firstBin > 3600) return [];
    const byService = new Map<string, CpuWaits>();
    for (const [{ labels }, bins] of processes) {
      const key = [labels.service, labels.pod].join('\0');
      const zeros = () => new Array<number>(lastBin - firstBin + 1).fill(0);
      const sum = byService.get(key) ?? {
        process: labels,
        fromMs: firstBin * BIN_MS,
        binMs: BIN_MS,
        queued: zeros(),
        throttled: zeros(),
      };
      byService.set(key, sum);
      for (const [bin, { queued, throttled }] of bins) {
        sum.queued[bin - firstBin] += Math.round(queued);
        sum.throttled[bin - firstBin] += Math.round(throttled);
      }
    }
    const kept = (bins: number[]) => (bins.some((ms) => ms >= MIN_KEPT_MS) ? bins : []);
    return [...byService.values()]
      .map((waits) => ({ ...waits, queued: kept(waits.queued), throttled: kept(waits.throttled) }))
      .filter(({ queued, throttled }) => queued.length + throttled.length > 0);
  }

  private spread(process: Process, fromMs: number, untilMs: number, queuedMs: number, throttledMs: number): void {
    let bins = this.processes.get(process);
    if (!bins) {
      bins = new Map();
      this.processes.set(process, bins);
    }
    const [first, last] = [Math.floor(fromMs / BIN_MS), Math.floor(untilMs / BIN_MS)];
    for (let bin = first; bin <= last; bin++) {
      const overlapMs = Math.min(untilMs, (bin + 1) * BIN_MS) - Math.max(fromMs, bin * BIN_MS);
      const share = first === last ? 1 : overlapMs / (untilMs - fromMs);
      let sums = bins.get(bin);
      if (!sums) {
        sums = { queued: 0, throttled: 0 };
        bins.set(bin, sums);
      }
      sums.queued += share * queuedMs;
      sums.throttled += share * throttledMs;
    }
  }
}
