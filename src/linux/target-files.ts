import { closeSync, constants, fstatSync, openSync } from 'node:fs';
import { type ByteSource, descriptorSource } from '../base/byte-source.js';
import { FormatError } from '../base/errors.js';
import { libc, SYSCALL } from './libc.js';

// From <linux/fcntl.h> and <linux/openat2.h>.
const O_PATH = 0o10000000;
const O_CLOEXEC = 0o2000000;
const RESOLVE_NO_MAGICLINKS = 0x02;
const RESOLVE_NO_SYMLINKS = 0x04;
const RESOLVE_IN_ROOT = 0x10;

const openat2: (call: number, dirFd: number, path: string, how: BigUint64Array, bytes: number) => number = libc.func(
  'long syscall(long call, long dirFd, const char *path, const void *how, size_t bytes)',
);

/** A regular file of a profiled process. It is only ever read with `pread`, so its owner cannot fault us. */
export class OpenFile implements ByteSource {
  size = 0;
  private isClosed = false;

  private constructor(readonly fd: number) {
    this.refresh();
  }

  /** Opens a path that the kernel resolves for us, such as one under `/proc/PID/map_files`. */
  static open(path: string): OpenFile | undefined {
    try {
      return OpenFile.fromHandle(openSync(path, O_PATH));
    } catch {
      return undefined;
    }
  }

  /**
   * Takes over an `O_PATH` handle. Opening a FIFO or a device has effects, so the type is checked first,
   * and a file under a lease is passed over rather than waited for.
   */
  static fromHandle(handle: number): OpenFile | undefined {
    try {
      if (!fstatSync(handle).isFile()) return undefined;
      return new OpenFile(openSync(`/proc/self/fd/${handle}`, constants.O_RDONLY | constants.O_NONBLOCK));
    } catch {
      return undefined;
    } finally {
      closeSync(handle);
    }
  }

  /** Takes note of a file that has grown or shrunk. */
  refresh(): void {
    this.size = fstatSync(this.fd).size;
  }

  read(offset: number, length: number): Buffer {
    if (this.isClosed) throw new FormatError('the file is closed');
    return descriptorSource(this.fd, this.size).read(offset, length);
  }

  close(): void {
    if (!this.isClosed) closeSync(this.fd);
    this.isClosed = true;
  }
}

/** A process's root folder. No path or link leads out of it. */
export class TargetRoot {
  private constructor(private readonly fd: number) {}

  /** `folder` is `/proc/PID/root`, or `/` for our own. */
  static at(folder: string): TargetRoot | undefined {
    try {
      return new TargetRoot(openSync(folder, O_PATH | constants.O_DIRECTORY));
    } catch {
      return undefined;
    }
  }

  open(path: string, { followLinks = true } = {}): OpenFile | undefined {
    const handle = this.resolve(path, followLinks ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS);
    return handle < 0 ? undefined : OpenFile.fromHandle(handle);
  }

  /** One of its folders, as a root of its own. That stays usable after its mount namespace is gone. */
  folder(path: string): TargetRoot | undefined {
    const handle = this.resolve(path, RESOLVE_NO_MAGICLINKS);
    return handle < 0 ? undefined : new TargetRoot(handle);
  }

  close(): void {
    closeSync(this.fd);
  }

  private resolve(path: string, limits: number): number {
    const how = BigUint64Array.of(BigInt(O_PATH | O_CLOEXEC), 0n, BigInt(RESOLVE_IN_ROOT | limits));
    return openat2(SYSCALL.openat2, this.fd, path, how, how.byteLength);
  }
}
