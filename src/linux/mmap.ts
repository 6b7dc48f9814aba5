import koffi from 'koffi';
import { libc, SystemError } from './libc.js';

// These are from <sys/mman.h>.
export const PROTECTION = { none: 0, read: 1, readWrite: 3 } as const;
const [MAP_SHARED, MAP_PRIVATE, MAP_ANONYMOUS, MAP_NORESERVE] = [1, 2, 0x20, 0x4000];
const MADV_DONTNEED = 4;

const mmap = libc.func('intptr_t mmap(void *, size_t, int protection, int flags, int fd, long offset)');
const munmap = libc.func('int munmap(intptr_t, size_t)');
const madvise = libc.func('int madvise(intptr_t, size_t, int advice)');

/** The descriptor of a new file that is only in memory. */
export function memoryFile(): number {
  const fd: number = libc.func('int memfd_create(const char *name, uint32_t flags)')('stackprobe', 0);
  if (fd < 0) throw new SystemError('memfd_create');
  return fd;
}

/** Part of a file in our own address space. */
export class Mapped {
  readonly address: number;

  constructor(
    private readonly fd: number,
    offset: number,
    readonly length: number,
    protection: number,
    { isPrivate = false } = {},
  ) {
    const flags = isPrivate ? MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0) : MAP_SHARED;
    this.address = Number(mmap(null, length, protection, flags, fd, offset));
    if (this.address === -1) throw new SystemError('cannot map a file');
  }

  static anonymous(length: number): Mapped {
    return new Mapped(-1, 0, length, PROTECTION.readWrite, { isPrivate: true });
  }

  /** Does nothing unless all of the patch falls within the mapping. */
  whilePatched(address: number, patch: Buffer, action: () => void): void {
    if (address < this.address || address + patch.length > this.address + this.length) return;
    const place = Buffer.from(koffi.view(BigInt(address), patch.length));
    const before = Buffer.from(place);
    patch.copy(place);
    action();
    before.copy(place);
  }

  /** A file's pages are read again when they are next touched. */
  releasePages(): void {
    if (this.fd >= 0) madvise(this.address, this.length, MADV_DONTNEED);
  }

  /** Must not be used after `close`. */
  view(offset = 0, length: number = this.length): ArrayBuffer {
    return koffi.view(BigInt(this.address + offset), length);
  }

  close(): void {
    munmap(this.address, this.length);
  }
}
