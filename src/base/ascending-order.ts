/** The indexes of the keys, ordered by key and then by index. */
export function ascendingOrder(keys: Uint32Array): Uint32Array {
  // Sorting (key, index) pairs as 64-bit words needs no comparison callback, which would cost ten times as much.
  const pairs = new Uint32Array(keys.length * 2);
  for (let index = 0; index < keys.length; index++) {
    pairs[index * 2] = index;
    pairs[index * 2 + 1] = keys[index];
  }
  new BigUint64Array(pairs.buffer).sort();
  const order = new Uint32Array(keys.length);
  for (let index = 0; index < keys.length; index++) order[index] = pairs[index * 2];
  return order;
}

/** The values in that order. */
export function reordered(values: Uint32Array, order: Uint32Array): Uint32Array {
  const result = new Uint32Array(order.length);
  for (let index = 0; index < order.length; index++) result[index] = values[order[index]];
  return result;
}
