import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { FormatError } from '../base/errors.js';

/** For one file, and for one section of a roll-up once it is decompressed. */
export const MAX_STORED_BYTES = 256 * 2 ** 20;

/** All of a regular file, or the part of it that exists within a range. Links are not followed. */
export async function readStored(path: string, offset = 0, length?: number): Promise<Buffer> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await file.stat();
    if (!stats.isFile()) throw new FormatError('it is not a regular file');
    const bytes = Math.max(0, Math.min(length ?? stats.size, stats.size - offset));
    if (bytes > MAX_STORED_BYTES) throw new FormatError('it is larger than 256 MiB');
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(bytes), 0, bytes, offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}
