import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { FormatError } from '../base/errors.js';
import { withFile } from '../base/spawn-gate.js';

/** This limits one file, and also what `gunzipStored` makes of it. */
const MAX_STORED_BYTES = 256 * 2 ** 20;
/** Links are not followed, and a FIFO is not waited for. */
const FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

function bufferFor(stats: Stats, offset: number, length = stats.size): Buffer {
  if (!stats.isFile()) throw new FormatError('it is not a regular file');
  const bytes = Math.max(0, Math.min(length, stats.size - offset));
  if (bytes > MAX_STORED_BYTES) throw new FormatError('it is larger than 256 MiB');
  return Buffer.allocUnsafe(bytes);
}

/**
 * Reads all of a regular file, or the part of it that exists within a range. A query reads hundreds, and would spend
 * longer on waking other threads than on reading, so this blocks.
 */
export function readStored(path: string, offset = 0, length?: number): Buffer {
  const fd = openSync(path, FLAGS);
  try {
    const buffer = bufferFor(fstatSync(fd), offset, length);
    return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, offset));
  } finally {
    closeSync(fd);
  }
}

/** Reads all of a regular file, or its start. This is for the service, which must not wait for the disk. */
export function readStoredAsync(path: string, length?: number): Promise<Buffer> {
  return withFile(path, FLAGS, async (file) => {
    const { buffer, bytesRead } = await file.read(bufferFor(await file.stat(), 0, length));
    return buffer.subarray(0, bytesRead);
  });
}

export function gunzipStored(bytes: Buffer): Buffer {
  // Sized by the length in gzip's trailer, the output is one buffer instead of many that are then joined.
  const chunkSize = Math.min(bytes.length < 4 ? 0 : bytes.readUInt32LE(bytes.length - 4), MAX_STORED_BYTES) + 64;
  return gunzipSync(bytes, { maxOutputLength: MAX_STORED_BYTES, chunkSize });
}
