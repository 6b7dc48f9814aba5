import { FormatError } from './errors.js';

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
