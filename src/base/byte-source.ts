import { readSync } from 'node:fs';
import { readU64 } from './byte-cursor.js';
import { FormatError, messageOf } from './errors.js';
import type { Allocator } from './reused-buffer.js';

/** Bytes that are read a piece at a time, such as an open file. */
export interface ByteSource {
  readonly size: number;
  /** Exactly `length` bytes, or a `FormatError`. */
  read(offset: number, length: number): Buffer;
}

export function checkRange(size: number, offset: number, length: number): void {
  if (!(Number.isSafeInteger(offset) && Number.isSafeInteger(length) && offset >= 0 && length >= 0)) {
    throw new FormatError(`${length} bytes at offset ${offset} is not a valid range`);
  }
  if (offset + length > size) throw new FormatError(`${length} bytes at offset ${offset} pass the end, at ${size}`);
}

export function bufferSource(buffer: Buffer): ByteSource {
  return {
    size: buffer.length,
    read(offset, length) {
      checkRange(buffer.length, offset, length);
      return buffer.subarray(offset, offset + length);
    },
  };
}

/** Caches pages, for many short reads from a few places. The bytes must not change meanwhile. */
export class PagedSource implements ByteSource {
  readonly size: number;
  private readonly pages = new Map<number, Buffer>();
  private last = { start: Infinity, end: -Infinity, page: Buffer.alloc(0) as Buffer };

  constructor(
    private readonly source: ByteSource,
    private readonly pageBytes = 1024,
    private readonly maxPages = 2048,
  ) {
    this.size = source.size;
  }

  readonly read = (offset: number, length: number): Buffer => {
    const at = this.turnTo(offset, length);
    return at < 0 ? this.source.read(offset, length) : this.last.page.subarray(at, at + length);
  };

  /** Reads one to four bytes as a number with no sign, without making a view of them. */
  unsigned(offset: number, length: number): number {
    const at = this.turnTo(offset, length);
    if (at < 0) return this.source.read(offset, length).readUIntLE(0, length);
    let value = 0;
    for (let index = length - 1; index >= 0; index--) value = (value << 8) | this.last.page[at + index];
    return value >>> 0;
  }

  word(offset: number): number {
    const at = this.turnTo(offset, 8);
    return at < 0 ? readU64(this.source.read(offset, 8)) : readU64(this.last.page, at);
  }

  /** Gives the place of these bytes in the last page, or -1 if they are not all in one. */
  private turnTo(offset: number, length: number): number {
    const { last, pages, pageBytes } = this;
    if (offset >= last.start && length >= 0 && offset + length <= last.end) return offset - last.start;
    checkRange(this.size, offset, length);
    const start = Math.floor(offset / pageBytes) * pageBytes;
    if (offset + length > start + pageBytes) return -1;
    let page = pages.get(start);
    if (!page) {
      page = this.source.read(start, Math.min(pageBytes, this.size - start));
      if (pages.size >= this.maxPages) pages.clear();
      pages.set(start, page);
    }
    last.start = start;
    last.end = start + page.length;
    last.page = page;
    return offset - start;
  }
}

export function descriptorSource(fd: number, size: number, allocate: Allocator = Buffer.allocUnsafe): ByteSource {
  const readInto = (bytes: Buffer, start: number, position: number): number => {
    try {
      return readSync(fd, bytes, start, bytes.length - start, position);
    } catch (error) {
      throw new FormatError(messageOf(error));
    }
  };
  return {
    size,
    read(offset, length) {
      checkRange(size, offset, length);
      const bytes = allocate(length);
      for (let filled = 0; filled < length; ) {
        const count = readInto(bytes, filled, offset + filled);
        if (count === 0) throw new FormatError(`the bytes at offset ${offset + filled} are gone`);
        filled += count;
      }
      return bytes;
    },
  };
}
