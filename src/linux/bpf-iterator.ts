import { readSync } from 'node:fs';
import { codeOf } from '../base/errors.js';

const byte = Buffer.alloc(1);

/** Runs an iterator program until it writes a byte, and returns that; nothing once it has seen all its objects. */
export function nextOutput(fd: number): number | undefined {
  for (;;) {
    try {
      return readSync(fd, byte, 0, 1, null) > 0 ? byte[0] : undefined;
    } catch (error) {
      // The kernel pauses after a million objects.
      if (codeOf(error) !== 'EAGAIN') throw error;
    }
  }
}
