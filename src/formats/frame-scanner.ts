import { printable } from '../base/text.js';
import { grown } from '../base/typed-arrays.js';
import type { CallTree } from '../profile/call-tree.js';

const SEMICOLON = 0x3b;
const SEMICOLONS = 0x3b3b3b3b;
/** An entry is a hash, where its bytes start, their length, and the name id. */
const ENTRY_FIELDS = 4;

/** Finds where a frame ends and which name it is, four bytes at a time. Only a new name becomes a string. */
export class FrameScanner {
  /** Where the frame last scanned ended: at a `;`, or at the limit. */
  end = 0;
  /** The size of all distinct names. */
  nameBytes = 0;

  private entries = new Int32Array(1024 * ENTRY_FIELDS);
  private count = 0;
  private stored = new Uint8Array(64 * 1024);
  private storedView = new DataView(this.stored.buffer);

  constructor(private readonly tree: CallTree) {}

  /** The name id of the frame at `start`, or 0 if it is blank. `view` is over `bytes`. */
  scan(bytes: Buffer, view: DataView, start: number, limit: number): number {
    let hash = 0;
    let at = start;
    for (; at + 4 <= limit; at += 4) {
      const word = view.getInt32(at, true);
      const zeroAtSemicolon = word ^ SEMICOLONS;
      if (((zeroAtSemicolon - 0x01010101) & ~zeroAtSemicolon & 0x80808080) !== 0) break;
      hash = Math.imul(hash ^ word, 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    for (; at < limit && bytes[at] !== SEMICOLON; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193);
    this.end = at;
    const length = at - start;
    if (length === 0) return 0;
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);

    const { entries } = this;
    const mask = entries.length - ENTRY_FIELDS;
    let entry = (hash >>> 4) & mask;
    for (; entries[entry + 2] !== 0; entry = (entry + ENTRY_FIELDS) & mask) {
      if (entries[entry] === hash && entries[entry + 2] === length) {
        if (commonPrefix(view, start, this.storedView, entries[entry + 1], length) === length)
          return entries[entry + 3];
      }
    }
    return this.insert(entry, hash, bytes, start, length);
  }

  private insert(entry: number, hash: number, bytes: Buffer, start: number, length: number): number {
    if (this.nameBytes + length > this.stored.length) {
      this.stored = grown(this.stored, 2 * (this.nameBytes + length));
      this.storedView = new DataView(this.stored.buffer);
    }
    bytes.copy(this.stored, this.nameBytes, start, start + length);
    // Trimming also takes gala-gopher's "; " separator, and the byte order mark of a file joined to another.
    const name = printable(bytes.toString('utf8', start, start + length).trim());
    const nameId = name === '' ? 0 : this.tree.intern(name);
    this.entries.set([hash, this.nameBytes, length, nameId], entry);
    this.nameBytes += length;
    if (++this.count * 2 * ENTRY_FIELDS > this.entries.length) this.grow();
    return nameId;
  }

  private grow(): void {
    const old = this.entries;
    this.entries = new Int32Array(old.length * 2);
    const mask = this.entries.length - ENTRY_FIELDS;
    for (let from = 0; from < old.length; from += ENTRY_FIELDS) {
      if (old[from + 2] === 0) continue;
      let to = (old[from] >>> 4) & mask;
      while (this.entries[to + 2] !== 0) to = (to + ENTRY_FIELDS) & mask;
      for (let field = 0; field < ENTRY_FIELDS; field++) this.entries[to + field] = old[from + field];
    }
  }
}

/** How many of the first `length` bytes are the same in both places. */
export function commonPrefix(a: DataView, aStart: number, b: DataView, bStart: number, length: number): number {
  let same = 0;
  // Eight bytes at a time. Doubles are equal only if their bytes are, zero aside, which has two spellings.
  for (; same + 8 <= length; same += 8) {
    const eight = a.getFloat64(aStart + same, true);
    if (eight !== b.getFloat64(bStart + same, true) || eight === 0) break;
  }
  while (same + 4 <= length && a.getInt32(aStart + same, true) === b.getInt32(bStart + same, true)) same += 4;
  while (same < length && a.getUint8(aStart + same) === b.getUint8(bStart + same)) same++;
  return same;
}
