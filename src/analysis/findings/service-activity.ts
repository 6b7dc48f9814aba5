import { LIGHT_FUNCTIONS, NO_STALL } from './charges.js';

/** One function's weights, with their bins in the order in which they came. A bin may come more than once. */
interface Series {
  name: number;
  bins: number[];
  weights: number[];
  total: number;
}

function addTo(sums: Float64Array, { bins, weights }: Series): void {
  for (let index = 0; index < bins.length; index++) sums[bins[index]] += weights[index];
}

/** One service's weight by function and bin of time. A function is an index into a list of names that all share. */
export class ServiceActivity {
  /** The first and the last bin in which it was seen at all, idle or not. */
  first = Infinity;
  last = -1;
  private readonly functions = new Map<number, Series>();
  /** Stored charges come in runs of one function. */
  private latest?: Series;

  constructor(
    private readonly names: readonly string[],
    private readonly bins: number,
  ) {}

  add(name: number, bin: number, weight: number): void {
    if (bin < this.first) this.first = bin;
    if (bin > this.last) this.last = bin;
    if (name === NO_STALL) return;
    const series = this.latest?.name === name ? this.latest : this.seriesOf(name);
    const { bins, weights } = series;
    series.total += weight;
    if (bins.length > 0 && bins[bins.length - 1] === bin) weights[bins.length - 1] += weight;
    else {
      bins.push(bin);
      weights.push(weight);
    }
  }

  /** Gives the weight of all the service's functions in each bin. */
  weights(): Float64Array {
    const sums = new Float64Array(this.bins);
    for (const series of this.functions.values()) addTo(sums, series);
    return sums;
  }

  /** Gives each function's weight, from one bin up to another. */
  totals(start: number, end: number): Float64Array {
    const sums = new Float64Array(this.names.length);
    for (const [name, { bins, weights }] of this.functions) {
      for (let index = 0; index < bins.length; index++)
        if (bins[index] >= start && bins[index] < end) sums[name] += weights[index];
    }
    return sums;
  }

  /** Each function that weighs at least this much, with its weights by bin, which hold only until the next is asked for. */
  *functionsOver(least: number): Generator<{ name: string; weights: Float64Array; total: number }> {
    const weights = new Float64Array(this.bins);
    for (const [name, series] of this.functions) {
      if (name === LIGHT_FUNCTIONS || series.total < least) continue;
      addTo(weights.fill(0), series);
      yield { name: this.names[name], weights, total: series.total };
    }
  }

  private seriesOf(name: number): Series {
    this.latest = this.functions.get(name) ?? { name, bins: [], weights: [], total: 0 };
    this.functions.set(name, this.latest);
    return this.latest;
  }
}
