import { FormatError } from './errors.js';
import { dataViewOf } from './hash-tables.js';

const MAX_LEB_BYTES = 10;

/** Node's own `readInt32LE` checks its argument through three calls, which is most of a parser's time until V8 optimizes it. */
export function readI32(bytes: Uint8Array, offset: number): number {
  const last = bytes[offset + 3];
  if (offset < 0 || last === undefined) throw new RangeError(`offset ${offset} is outside its buffer`);
  return bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16) | (last << 24);
}

/** A 64-bit value as a number: exact below 2^53, which holds for every valid offset, user address, hash and count. */
export function readU64(bytes: Buffer, offset = 0): number {
  return (readI32(bytes, offset) >>> 0) + (readI32(bytes, offset + 4) >>> 0) * 2 ** 32;
}

/** The text from `start` to the next zero byte, or to the end. */
export function stringAt(bytes: Buffer, start: number): string {
  if (start >= bytes.length) return '';
  const end = bytes.indexOf(0, start);
  return bytes.toString('utf8', start, end < 0 ? bytes.length : end);
}

/** Reads little-endian values one after another, and never past `end`. */
export class ByteCursor {
  private ownView?: DataView;

  constructor(
    readonly bytes: Buffer,
    public position = 0,
    public end = bytes.length,
  ) {}

  get view(): DataView {
    this.ownView ??= dataViewOf(this.bytes);
    return this.ownView;
  }

  get atEnd(): boolean {
    return this.position >= this.end;
  }

  /** Returns the position before the skip. */
  skip(length: number): number {
    const start = this.position;
    if (!(length >= 0 && start + length <= this.end)) throw new FormatError(`a record is cut short at offset ${start}`);
    this.position += length;
    return start;
  }

  u8(): number {
    return this.bytes[this.skip(1)];
  }

  u16(): number {
    return this.bytes.readUInt16LE(this.skip(2));
  }

  i16(): number {
    return this.bytes.readInt16LE(this.skip(2));
  }

  u32(): number {
    return this.i32() >>> 0;
  }

  i32(): number {
    return readI32(this.bytes, this.skip(4));
  }

  u64(): number {
    return readU64(this.bytes, this.skip(8));
  }

  i64(): number {
    return this.u32() + this.i32() * 2 ** 32;
  }

  f64(): number {
    return this.view.getFloat64(this.skip(8), true);
  }

  uleb(): number {
    const { bytes, position } = this;
    if (position < this.end && bytes[position] < 0x80) return bytes[this.position++];
    return this.longerUleb();
  }

  private longerUleb(): number {
    const { bytes, position } = this;
    if (position + 3 > this.end) return this.leb(false);
    // Nearly all are this short, and then need no floating point.
    let value = 0;
    for (let count = 0; count < 3; count++) {
      value |= (bytes[position + count] & 0x7f) << (7 * count);
      if (bytes[position + count] >= 0x80) continue;
      this.position += count + 1;
      return value;
    }
    return this.leb(false);
  }

  /** Reads a signed number as `ByteWriter` writes one. */
  zigzag(): number {
    const doubled = this.uleb();
    if (doubled < 2 ** 30) return (doubled >> 1) ^ -(doubled & 1);
    return doubled % 2 ? -(doubled + 1) / 2 : doubled / 2;
  }

  sleb(): number {
    return this.leb(true);
  }

  private leb(isSigned: boolean): number {
    let value = 0;
    for (let count = 0, scale = 1; count < MAX_LEB_BYTES; count++, scale *= 128) {
      const byte = this.u8();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return isSigned && byte & 0x40 ? value - scale * 128 : value;
    }
    throw new FormatError(`the number before offset ${this.position} is longer than ${MAX_LEB_BYTES} bytes`);
  }
}
