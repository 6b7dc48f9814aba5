import type { Profile, Span } from '../profile/profile.js';
import { TIME } from '../profile/times.js';

/** Weight in equal steps of time, in any number of columns. */
export class TimeBins {
  readonly fromMs: number;
  /** How much of each step was measured. */
  readonly coveredMs: Float64Array;
  readonly columns: Float64Array[] = [];
  /** Some of the weight had no times, and was spread evenly. */
  isCoarse = false;

  constructor(
    range: Span,
    readonly stepMs: number,
  ) {
    this.fromMs = range.fromMs - (range.fromMs % stepMs);
    this.coveredMs = new Float64Array(Math.ceil((range.untilMs - this.fromMs) / stepMs));
  }

  /** `columnOf` is asked once for each stack, and gives -1 to leave it out. `scale` is for weight without times. */
  add({ tree, times, span }: Profile, columnOf: (node: number) => number, scale = 1): void {
    if (!span) return;
    const { coveredMs, columns, fromMs, stepMs } = this;
    const columnAt = (index: number) => {
      columns[index] ??= new Float64Array(coveredMs.length);
      return columns[index];
    };
    const indexes = Int32Array.from({ length: tree.size }, (_, node) => (tree.selfOf(node) > 0 ? columnOf(node) : -1));
    for (let row = 0; times && row < times.count; row++) {
      const [index, step] = [
        indexes[times.get(row, TIME.node)],
        Math.floor((times.get(row, TIME.atMs) - fromMs) / stepMs),
      ];
      if (index >= 0 && step >= 0 && step < coveredMs.length) columnAt(index)[step] += times.get(row, TIME.weight);
    }
    const untimed = new Map<number, number>();
    if (!times)
      for (const [node, index] of indexes.entries())
        if (index >= 0) untimed.set(index, (untimed.get(index) ?? 0) + tree.selfOf(node));
    this.isCoarse ||= untimed.size > 0;
    for (
      let step = Math.max(0, Math.floor((span.fromMs - fromMs) / stepMs));
      step < coveredMs.length && fromMs + step * stepMs < span.untilMs;
      step++
    ) {
      const ms = Math.min(span.untilMs, fromMs + (step + 1) * stepMs) - Math.max(span.fromMs, fromMs + step * stepMs);
      coveredMs[step] += ms;
      for (const [index, weight] of untimed)
        columnAt(index)[step] += (scale * weight * ms) / (span.untilMs - span.fromMs);
    }
  }
}
