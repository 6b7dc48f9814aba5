import { NumberRows } from '../../base/number-rows.js';
import { LIGHT_FUNCTIONS, NO_STALL } from './charges.js';

const ROW = { name: 0, bin: 1, weight: 2 } as const;
const WIDTH = Object.keys(ROW).length;
const FEWEST_TO_JOIN = 1 << 16;

/** One service's weight by function and bin of time. A function is an index into a list of names that all share. */
export class ServiceActivity {
  /** The first and the last bin in which it was seen at all, idle or not. */
  first = Infinity;
  last = -1;
  /** A function and a bin may come more than once. */
  private rows = new NumberRows(WIDTH);
  private joinAt = FEWEST_TO_JOIN;

  constructor(
    private readonly names: readonly string[],
    private readonly bins: number,
  ) {}

  add(name: number, bin: number, weight: number): void {
    if (bin < this.first) this.first = bin;
    if (bin > this.last) this.last = bin;
    if (name === NO_STALL) return;
    this.append(name, bin, weight);
    if (this.rows.count >= this.joinAt) this.joinRows();
  }

  /** By bin, of all its functions. */
  weights(): Float64Array {
    return this.sumsBy(ROW.bin, this.bins, 0, this.bins);
  }

  /** By function, from one bin up to another. */
  totals(start = 0, end = this.bins): Float64Array {
    return this.sumsBy(ROW.name, this.names.length, start, end);
  }

  /** Each function that weighs at least this much, with its weights by bin. */
  *functionsOver(least: number): Generator<{ name: string; weights: Float64Array }> {
    const [totals, { rows }, rowsOf] = [this.totals(), this, this.rowsByName()];
    for (let name = LIGHT_FUNCTIONS + 1; name < totals.length; name++) {
      if (totals[name] < least) continue;
      const weights = new Float64Array(this.bins);
      rowsOf(name, (row) => {
        weights[rows.get(row, ROW.bin)] += rows.get(row, ROW.weight);
      });
      yield { name: this.names[name], weights };
    }
  }

  private append(name: number, bin: number, weight: number): number {
    const row = this.rows.add();
    this.rows.set(row, ROW.name, name);
    this.rows.set(row, ROW.bin, bin);
    this.rows.set(row, ROW.weight, weight);
    return row;
  }

  private sumsBy(column: number, length: number, start: number, end: number): Float64Array {
    const [sums, { rows }] = [new Float64Array(length), this];
    for (let row = 0; row < rows.count; row++) {
      const bin = rows.get(row, ROW.bin);
      if (bin >= start && bin < end) sums[rows.get(row, column)] += rows.get(row, ROW.weight);
    }
    return sums;
  }

  private rowsByName(): (name: number, visit: (row: number) => void) => void {
    const { rows } = this;
    const [lasts, earlier] = [new Int32Array(this.names.length).fill(-1), new Int32Array(rows.count)];
    for (let row = 0; row < rows.count; row++) {
      earlier[row] = lasts[rows.get(row, ROW.name)];
      lasts[rows.get(row, ROW.name)] = row;
    }
    return (name, visit) => {
      for (let row = lasts[name]; row >= 0; row = earlier[row]) visit(row);
    };
  }

  /** Leaves one row for each function and bin. */
  private joinRows(): void {
    const [old, rowsOf, joined] = [this.rows, this.rowsByName(), new Int32Array(this.bins).fill(-1)];
    const rows = new NumberRows(WIDTH);
    this.rows = rows;
    for (let name = 0; name < this.names.length; name++) {
      const firstRow = rows.count;
      rowsOf(name, (row) => {
        const bin = old.get(row, ROW.bin);
        if (joined[bin] < firstRow) joined[bin] = this.append(name, bin, 0);
        rows.set(joined[bin], ROW.weight, rows.get(joined[bin], ROW.weight) + old.get(row, ROW.weight));
      });
    }
    this.joinAt = Math.max(FEWEST_TO_JOIN, 2 * rows.count);
  }
}
