import { grown } from './typed-arrays.js';

/** A growing table of numbers, whose columns the user names. */
export class NumberRows {
  count = 0;
  private cells: Float64Array;
  private capacity: number;

  constructor(
    readonly width: number,
    expectedRows = 0,
  ) {
    this.capacity = expectedRows + 16;
    this.cells = new Float64Array(this.capacity * width);
  }

  get(row: number, column: number): number {
    return this.cells[row * this.width + column];
  }

  set(row: number, column: number, value: number): void {
    this.cells[row * this.width + column] = value;
  }

  /** Returns the new row, which is all zero. */
  add(): number {
    if (this.count >= this.capacity) {
      this.capacity *= 2;
      this.cells = grown(this.cells);
    }
    return this.count++;
  }

  /** Returns the new row. */
  addCopy(from: NumberRows, row: number): number {
    const added = this.add();
    for (let column = 0; column < this.width; column++) this.set(added, column, from.get(row, column));
    return added;
  }

  toArray(): number[] {
    return Array.from(this.cells.subarray(0, this.count * this.width));
  }

  addAll(cells: number[]): void {
    for (let at = 0, row = 0; at < cells.length; at++) {
      if (at % this.width === 0) row = this.add();
      this.set(row, at % this.width, cells[at]);
    }
  }
}
