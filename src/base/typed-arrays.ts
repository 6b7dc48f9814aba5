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
