import { readSync } from 'node:fs';
import { codeOf } from '../base/errors.js';

const output = Buffer.alloc(1024);

/** Runs an iterator program until it writes a byte, and returns that; nothing once it has seen all its objects. */
export function nextOutput(fd: number): number | undefined {
  for (;;) {
    try {
      return readSync(fd, output, 0, 1, null) > 0 ? output[0] : undefined;
    } catch (error) {
      // The kernel pauses after a million objects.
      if (codeOf(error) !== 'EAGAIN') throw error;
    }
  }
}

/** Gives what an iterator program writes for its first object. A longer read would have it go on to further objects. */
export function firstOutput(fd: number): string {
  if (nextOutput(fd) === undefined) return '';
  return output.toString('utf8', 0, 1 + readSync(fd, output, 1, output.length - 1, null));
}
