type NumberArray = Uint8Array | Uint16Array | Int32Array | Uint32Array | Float64Array;

/** A longer copy of the array, padded with zeros. */
export function grown<T extends NumberArray>(array: T, length: number = array.length * 2): T {
  const longer = new (array.constructor as new (length: number) => T)(length);
  longer.set(array);
  return longer;
}

/** The index of the last value that is at most `target` in an ascending array, or -1. */
export function lastAtOrBelow(sorted: ArrayLike<number>, target: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= target) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** The value that a sort would put at this index, or 0. Hoare's selection finds it in a fraction of the time. */
export function valueAtRank(given: Float64Array, rank: number): number {
  const values = given.slice();
  for (let low = 0, high = values.length - 1; low < high; ) {
    const pivot = values[low + Math.floor(Math.random() * (high - low))];
    let left = low;
    let right = high;
    while (left <= right) {
      while (values[left] < pivot) left++;
      while (values[right] > pivot) right--;
      if (left > right) break;
      const value = values[left];
      values[left++] = values[right];
      values[right--] = value;
    }
    if (right < rank) low = left;
    if (rank < left) high = right;
  }
  return values[rank] ?? 0;
}

/** The halves of a whole number below 2^53, as a table of signed 32-bit numbers holds them. */
export const lowHalf = (number: number): number => number | 0;
export const highHalf = (number: number): number => (number / 2 ** 32) | 0;
export const joinHalves = (low: number, high: number): number => (low >>> 0) + (high >>> 0) * 2 ** 32;

/** A list of signed 32-bit numbers that grows. */
export class IntList {
  length: number;
  values: Int32Array;
  private capacity: number;

  /** It takes these values over. */
  constructor(values?: Int32Array) {
    this.values = values ?? new Int32Array(16);
    this.length = values?.length ?? 0;
    this.capacity = this.values.length;
  }

  push(value: number): void {
    if (this.length === this.capacity) this.reserve(2 * this.length + 1);
    this.values[this.length++] = value;
  }

  reserve(capacity: number): void {
    if (capacity <= this.capacity) return;
    this.capacity = Math.ceil(capacity);
    this.values = grown(this.values, this.capacity);
  }

  /** Makes the list longer, and returns where the new values go. They are not cleared. */
  extend(count: number): number {
    if (this.length + count > this.capacity) this.reserve(2 * (this.length + count));
    this.length += count;
    return this.length - count;
  }

  /** The view holds until the list next changes. */
  view(): Int32Array {
    return this.values.subarray(0, this.length);
  }
}
