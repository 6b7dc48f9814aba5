import { closeSync, openSync } from 'node:fs';
import { type ByteSource, descriptorSource } from '../base/byte-source.js';

/**
 * A process's memory, with addresses as offsets. It stays with the program that ran when it was opened: after an
 * exit or an exec, reads fail. They also fail, with a `FormatError`, where nothing is mapped.
 */
export interface ProcessMemory extends ByteSource {
  close(): void;
}

export function openMemory(tid: number | 'self'): ProcessMemory | undefined {
  try {
    const fd = openSync(`/proc/${tid}/mem`, 'r');
    return { ...descriptorSource(fd, Number.MAX_SAFE_INTEGER), close: () => closeSync(fd) };
  } catch {
    return undefined;
  }
}
