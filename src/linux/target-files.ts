// A handle is an `O_PATH` descriptor: it holds on to a file or a folder without touching its filesystem.

import { closeSync, constants, fstatSync, openSync, statfsSync } from 'node:fs';
import { type ByteSource, descriptorSource, PagedSource } from '../base/byte-source.js';
import { codeOf } from '../base/errors.js';
import { libc, SYSCALL, SystemError } from './libc.js';
import type { Rights } from './rights.js';

// These are from <linux/fcntl.h> and <linux/openat2.h>.
export const O_PATH = 0o10000000;
const O_CLOEXEC = 0o2000000;
const RESOLVE_NO_MAGICLINKS = 0x02;
const RESOLVE_NO_SYMLINKS = 0x04;
const RESOLVE_IN_ROOT = 0x10;
const RESOLVE_CACHED = 0x20;

const openat2: (call: number, dirFd: number, path: string, how: BigUint64Array, bytes: number) => number = libc.func(
  'long syscall(long call, long dirFd, const char *path, const void *how, size_t bytes)',
);

/** The handle's own file, or a path below its folder. No path or link leads out of that folder. */
export interface FilePlace {
  path?: string;
  refusesLinks?: boolean;
  /** A path that a target supplies is opened with its rights. Without these, a path is opened with ours. */
  rights?: Rights;
  /** The rights of the process that runs the file. They are used only if its mount refuses everyone else. */
  runBy?: Rights;
}

/** What `fstat` says of a file, for one on a mount that answers only its own user. */
export interface FileStamp {
  size: number;
  modifiedNs: string;
}

export function stampOf(fd: number): FileStamp {
  const { size, mtimeNs } = fstatSync(fd, { bigint: true });
  return { size: Number(size), modifiedNs: String(mtimeNs) };
}

/** With `cachedOnly` (Linux 5.12) it never waits, and fails with EAGAIN where it would have had to. */
export function handleBelow(
  folder: number,
  { path = '', refusesLinks }: FilePlace,
  { cachedOnly = false } = {},
): number {
  const limits = (refusesLinks ? RESOLVE_NO_SYMLINKS : RESOLVE_NO_MAGICLINKS) | (cachedOnly ? RESOLVE_CACHED : 0);
  const how = BigUint64Array.of(BigInt(O_PATH | O_CLOEXEC), 0n, BigInt(RESOLVE_IN_ROOT | limits));
  const handle = openat2(SYSCALL.openat2, folder, path, how, how.byteLength);
  if (handle < 0) throw new SystemError(path);
  return handle;
}

/**
 * Opens a regular file to read. Opening a FIFO or a device has effects, so the type is checked first, and a file under
 * a lease is passed over rather than waited for.
 */
export function openRegular(handle: number, place: FilePlace = {}): number {
  const own = place.path === undefined ? handle : handleBelow(handle, place);
  try {
    if (!fstatSync(own).isFile()) throw Object.assign(new Error('it is not a regular file'), { code: 'ENOEXEC' });
    return openSync(`/proc/self/fd/${own}`, constants.O_RDONLY | constants.O_NONBLOCK);
  } finally {
    if (own !== handle) closeSync(own);
  }
}

/** A regular file of a profiled process. It is only ever read with `pread`, so its owner cannot fault us. */
export class OpenFile implements ByteSource {
  readonly size: number;
  readonly read: ByteSource['read'];

  /** Takes over the descriptor. */
  constructor(
    readonly fd: number,
    readonly stamp?: FileStamp,
  ) {
    this.size = (stamp ?? fstatSync(fd)).size;
    this.read = new PagedSource(descriptorSource(fd, this.size), 16384, 64).read;
  }

  /** Opens a path of our own choosing. Gives nothing if it cannot be opened. */
  static open(path: string): OpenFile | undefined {
    let handle: number | undefined;
    try {
      handle = openSync(path, O_PATH);
      return new OpenFile(openRegular(handle));
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      return undefined;
    } finally {
      if (handle !== undefined) closeSync(handle);
    }
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** These numbers are from <linux/magic.h>. */
export const FILESYSTEM = { tmpfs: 0x01021994, fuse: 0x65735546 };

/** Asks the filesystem for its type, which it may never answer. */
export function filesystemOf(handle: number): number | undefined {
  try {
    return statfsSync(`/proc/self/fd/${handle}`).type;
  } catch {
    return undefined;
  }
}
