import { readSync } from 'node:fs';
import { FormatError, messageOf } from './errors.js';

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

/** For many short reads from a few places, of bytes that do not change meanwhile. */
export function byPages(source: ByteSource, pageBytes = 4096, maxPages = 512): ByteSource {
  const pages = new Map<number, Buffer>();
  return {
    size: source.size,
    read(offset, length) {
      checkRange(source.size, offset, length);
      const into = offset % pageBytes;
      if (into + length > pageBytes) return source.read(offset, length);
      const start = offset - into;
      const page = pages.get(start) ?? source.read(start, Math.min(pageBytes, source.size - start));
      if (pages.size >= maxPages) pages.clear();
      pages.set(start, page);
      return page.subarray(into, into + length);
    },
  };
}

export function descriptorSource(fd: number, size: number): ByteSource {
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
      const bytes = Buffer.allocUnsafe(length);
      for (let filled = 0; filled < length; ) {
        const count = readInto(bytes, filled, offset + filled);
        if (count === 0) throw new FormatError(`the bytes at offset ${offset + filled} are gone`);
        filled += count;
      }
      return bytes;
    },
  };
}
