// Hash tables in typed arrays. Their entries are numbered from 1, never move, and cost the garbage collector nothing.
// The loops here avoid what V8 is slow at; v8-flags.ts lists that.

import { grown } from './typed-arrays.js';

const MAX_LOAD = 0.625;
/** Strings are copied a word at a time, which may read and write this far past their end. */
const WORD_BYTES = 8;

/**
 * These are random, so that no program can choose names or addresses that collide. Their fractions carry a key's high bits
 * down into the low bits of its hash.
 */
const [A, B, C, D, E, F] = Array.from({ length: 6 }, () => (1 + Math.random()) * 2 ** 17);

export function hashOfKey(a: number, b: number, c: number, d: number, e: number): number {
  const sum = (a * A + b * B + c * C + d * D + e * E) | 0;
  return ((sum ^ (sum >> 15)) * F) | 0;
}

export const hashOfPair = (a: number, b: number): number => hashOfKey(a, b, 0, 0, 0);

/** The slots of an open-addressing table. Its owner keeps the entries, and compares them while it probes. */
export class HashIndex {
  slots = new Int32Array(16);
  count = 0;
  private mask = 15;

  constructor(private readonly hashOf: (id: number) => number) {}

  first(hash: number): number {
    return hash & this.mask;
  }

  next(slot: number): number {
    return (slot + 1) & this.mask;
  }

  /** Fills the empty slot at which a search ended. */
  put(slot: number, id: number): number {
    this.slots[slot] = id;
    if (++this.count > MAX_LOAD * (this.mask + 1)) this.reserve(this.count);
    return id;
  }

  /** Makes room for this many entries in all. */
  reserve(count: number): void {
    const old = this.slots;
    const { length } = old;
    if (count <= MAX_LOAD * length) return;
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(count / MAX_LOAD)));
    this.mask = this.slots.length - 1;
    for (let from = 0; from < length; from++) {
      if (old[from] === 0) continue;
      let slot = this.first(this.hashOf(old[from]));
      while (this.slots[slot] !== 0) slot = this.next(slot);
      this.slots[slot] = old[from];
    }
  }
}

/** Rows of signed 32-bit numbers, which are found by their first one to five columns. */
export class KeyTable {
  /** One more than the last row's id. */
  size = 1;
  private readonly index = new HashIndex((id) =>
    hashOfKey(this.keyOf(id, 0), this.keyOf(id, 1), this.keyOf(id, 2), this.keyOf(id, 3), this.keyOf(id, 4)),
  );

  constructor(
    private readonly keys: number,
    readonly width: number = keys,
    public cells: Int32Array = new Int32Array(8 * width),
  ) {}

  get bytes(): number {
    return 4 * (this.size * this.width + this.index.slots.length);
  }

  get(id: number, column: number): number {
    return this.cells[id * this.width + column];
  }

  set(id: number, column: number, value: number): void {
    this.cells[id * this.width + column] = value;
  }

  /** Returns 0 if there is no such row. */
  find(a: number, b = 0, c = 0, d = 0, e = 0): number {
    return this.index.slots[this.slotOf(a, b, c, d, e)];
  }

  /** Adds the row if it is new, with zeros in its other columns. */
  intern(a: number, b = 0, c = 0, d = 0, e = 0): number {
    const slot = this.slotOf(a, b, c, d, e);
    return this.index.slots[slot] || this.add(slot, a, b, c, d, e);
  }

  private keyOf(id: number, column: number): number {
    return column < this.keys ? this.get(id, column) : 0;
  }

  private add(slot: number, a: number, b: number, c: number, d: number, e: number): number {
    const at = this.size * this.width;
    if (at + this.width > this.cells.length) this.cells = grown(this.cells);
    const { cells, keys } = this;
    cells[at] = a;
    if (keys > 1) cells[at + 1] = b;
    if (keys > 2) cells[at + 2] = c;
    if (keys > 3) cells[at + 3] = d;
    if (keys > 4) cells[at + 4] = e;
    return this.index.put(slot, this.size++);
  }

  private slotOf(a: number, b: number, c: number, d: number, e: number): number {
    const { cells, index, keys, width } = this;
    for (let slot = index.first(hashOfKey(a, b, c, d, e)); ; slot = index.next(slot)) {
      const at = index.slots[slot] * width;
      if (at === 0) return slot;
      const startsAlike = cells[at] === a && (keys < 2 || cells[at + 1] === b) && (keys < 3 || cells[at + 2] === c);
      if (startsAlike && (keys < 4 || cells[at + 3] === d) && (keys < 5 || cells[at + 4] === e)) return slot;
    }
  }
}

export const dataViewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Counts how many of the first `length` bytes are the same in both places. */
export function commonPrefix(a: DataView, aStart: number, b: DataView, bStart: number, length: number): number {
  let same = 0;
  // Eight bytes at a time. Doubles are equal only if their bytes are, zero aside, which has two spellings.
  for (; same + 8 <= length; same += 8) {
    const eight = a.getFloat64(aStart + same, true);
    if (eight !== b.getFloat64(bStart + same, true) || eight === 0) break;
  }
  while (same + 4 <= length && a.getInt32(aStart + same, true) === b.getInt32(bStart + same, true)) same += 4;
  while (same < length && a.getInt8(aStart + same) === b.getInt8(bStart + same)) same++;
  return same;
}

function hashOfBytes(view: DataView, start: number, length: number): number {
  const end = start + length;
  let hash = length;
  let at = start;
  for (; at + 8 <= end; at += 8) hash = hashOfKey(hash, view.getInt32(at, true), view.getInt32(at + 4, true), 0, 0);
  if (length >= 8) return hashOfKey(hash, view.getInt32(end - 8, true), view.getInt32(end - 4, true), 0, 0);
  for (; at < end; at++) hash = hashOfPair(hash, view.getInt8(at));
  return hash;
}

const [encoder, decoder] = [new TextEncoder(), new TextDecoder('utf-8', { ignoreBOM: true })];
const scratch = new Uint8Array(16 << 10);
const scratchView = dataViewOf(scratch);

export interface StringData {
  bytes: Uint8Array;
  /** String `id` lies from `starts[id]` to `starts[id + 1]`. */
  starts: Int32Array;
}

/** Distinct strings as UTF-8, one after another. The empty string has the id 0. */
export class StringTable {
  /** One more than the last string's id. */
  size = 1;
  bytes: Uint8Array;
  view: DataView;
  private starts: Int32Array;
  private hashes = new Int32Array(16);
  private readonly index = new HashIndex((id) => this.hashes[id]);

  /** A table that is made from another's `data` can be read, but not searched or added to. */
  constructor({ bytes, starts }: StringData = { bytes: new Uint8Array(256), starts: new Int32Array(16) }) {
    [this.bytes, this.view, this.starts] = [bytes, dataViewOf(bytes), starts];
  }

  get data(): StringData {
    return { bytes: this.bytes.subarray(0, this.startOf(this.size)), starts: this.starts.subarray(0, this.size + 1) };
  }

  get usedBytes(): number {
    return this.startOf(this.size) + 4 * (2 * this.size + this.index.slots.length);
  }

  startOf(id: number): number {
    return this.starts[id];
  }

  lengthOf(id: number): number {
    return this.starts[id + 1] - this.starts[id];
  }

  textOf(id: number): string {
    return decoder.decode(this.bytes.subarray(this.starts[id], this.starts[id + 1]));
  }

  /** Returns where the copy ends. Doubles keep every bit here, as no eight bytes of printable UTF-8 spell a NaN. */
  copy(id: number, into: DataView, at: number): number {
    const start = this.starts[id];
    const length = this.starts[id + 1] - start;
    for (let done = 0; done < length; done += WORD_BYTES)
      into.setFloat64(at + done, this.view.getFloat64(start + done, true), true);
    return at + length;
  }

  /** Returns 0 if the string is not there. */
  find(text: string): number {
    return this.lookUp(text, false);
  }

  intern(text: string): number {
    return this.lookUp(text, true);
  }

  findBytes(from: DataView, start: number, length: number): number {
    return this.index.slots[this.slotOf(from, start, length, hashOfBytes(from, start, length))];
  }

  internBytes(from: DataView, start: number, length: number): number {
    return this.internHashed(from, start, length, hashOfBytes(from, start, length));
  }

  /** Takes a string of another table, which must be one that can be searched. */
  adopt(other: StringTable, id: number): number {
    return this.internHashed(other.view, other.startOf(id), other.lengthOf(id), other.hashes[id]);
  }

  private internHashed(from: DataView, start: number, length: number, hash: number): number {
    if (length === 0) return 0;
    const slot = this.slotOf(from, start, length, hash);
    return this.index.slots[slot] || this.index.put(slot, this.append(from, start, length, hash));
  }

  private append(from: DataView, start: number, length: number, hash: number): number {
    const at = this.starts[this.size];
    if (at + length + WORD_BYTES > this.bytes.length) {
      this.bytes = grown(this.bytes, 2 * (at + length + WORD_BYTES));
      this.view = dataViewOf(this.bytes);
    }
    if (this.size + 2 > this.starts.length) [this.starts, this.hashes] = [grown(this.starts), grown(this.hashes)];
    const { view } = this;
    let done = 0;
    for (; done + 4 <= length; done += 4) view.setInt32(at + done, from.getInt32(start + done, true), true);
    for (; done < length; done++) view.setInt8(at + done, from.getInt8(start + done));
    this.starts[this.size + 1] = at + length;
    this.hashes[this.size] = hash;
    return this.size++;
  }

  private lookUp(text: string, adds: boolean): number {
    const long = 3 * text.length > scratch.length ? encoder.encode(text) : undefined;
    const view = long ? dataViewOf(long) : scratchView;
    const length = long?.length ?? encoder.encodeInto(text, scratch).written;
    return adds ? this.internBytes(view, 0, length) : this.findBytes(view, 0, length);
  }

  private slotOf(from: DataView, start: number, length: number, hash: number): number {
    const { index, starts, hashes, view } = this;
    for (let slot = index.first(hash); ; slot = index.next(slot)) {
      const id = index.slots[slot];
      if (id === 0) return slot;
      if (hashes[id] !== hash) continue;
      if (starts[id + 1] - starts[id] === length && commonPrefix(from, start, view, starts[id], length) === length)
        return slot;
    }
  }
}
