import { grown } from '../../base/typed-arrays.js';

/** Disjoint, ascending ranges of file offsets, each with a number. */
export class Ranges {
  count = 0;
  starts = new Uint32Array(64);
  ends = new Uint32Array(64);
  values = new Uint32Array(64);

  /** What overlaps the ranges so far is left out. */
  add(start: number, end: number, value: number): void {
    const from = this.count > 0 ? Math.max(start, this.ends[this.count - 1]) : start;
    if (from >= end) return;
    if (this.count === this.starts.length) {
      [this.starts, this.ends, this.values] = [grown(this.starts), grown(this.ends), grown(this.values)];
    }
    this.starts[this.count] = from;
    this.ends[this.count] = end;
    this.values[this.count++] = value;
  }

  /** These ranges, and what they leave of the others. */
  over(lower: Ranges): Ranges {
    if (lower.count === 0 || this.count === 0) return this.count === 0 ? lower : this;
    const merged = new Ranges();
    let next = 0;
    for (let index = 0; index < lower.count; index++) {
      for (; next < this.count && this.starts[next] < lower.ends[index]; next++) {
        merged.add(lower.starts[index], this.starts[next], lower.values[index]);
        merged.add(this.starts[next], this.ends[next], this.values[next]);
      }
      merged.add(lower.starts[index], lower.ends[index], lower.values[index]);
    }
    for (; next < this.count; next++) merged.add(this.starts[next], this.ends[next], this.values[next]);
    return merged;
  }
}
