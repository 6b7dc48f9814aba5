import koffi from 'koffi';
import { libc, SystemError } from './libc.js';

// From <sys/mman.h>.
export const PROTECTION = { none: 0, read: 1, readWrite: 3 } as const;
const MAP_SHARED = 1;

const mmap = libc.func('intptr_t mmap(void *, size_t, int protection, int flags, int fd, long offset)');
const munmap = libc.func('int munmap(intptr_t, size_t)');

/** Part of a file in our own address space. */
export class Mapped {
  readonly address: number;

  constructor(
    fd: number,
    offset: number,
    private readonly length: number,
    protection: number,
  ) {
    this.address = Number(mmap(null, length, protection, MAP_SHARED, fd, offset));
    if (this.address === -1) throw new SystemError('cannot map a file');
  }

  /** Must not be used after `close`. */
  view(): ArrayBuffer {
    return koffi.view(BigInt(this.address), this.length);
  }

  close(): void {
    munmap(this.address, this.length);
  }
}
