// Some of a process's entries in /proc wait for locks that it can hold for ever, so they are opened and read in
// libuv's threads. Those waits end when we are killed. No filesystem is touched here, whose waits may not.
import { close, open, readlinkSync } from 'node:fs';
import { open as openFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import pLimit, { type LimitFunction } from 'p-limit';
import { LATE, withAttentiveDeadline } from '../base/deadline.js';
import { codeOf } from '../base/errors.js';
import { readProc } from '../linux/procfs.js';
import { O_PATH } from '../linux/target-files.js';
import { Unreadable } from '../profile/unnamed-causes.js';

/** Calls under way: for all targets, for root's and for any other user's. A process has one at a time. */
const MAX_CALLS = 9;
const MAX_ROOT_CALLS = 6;
const MAX_USER_CALLS = 2;
const STALL_MS = 2000;
/** The kernel gives `maps` a page at a time, and a command line is seldom longer. */
const BYTES_PER_READ = 4096;
const MAX_HANDLES = 16_384;
/** Descriptors are left for the store, the servers, the readers, the probes' links and one more probe, with a few for each CPU. */
const RESERVED_FILES = 128;
const RESERVED_FILES_PER_CPU = 6;
const MIN_HANDLES = 16;

/** A call that is made for every process waits in a queue of its own, so that thousands of them delay no other call. */
type Pace = 'bulk';

/** The process on whose behalf something is done. */
export interface Owner {
  readonly uid: number;
  /** This is made on first use. */
  calls?: LimitFunction;
}

/** A descriptor that is held for a target. */
export class Handle {
  /** -1 once it is closed. */
  constructor(
    public fd: number,
    private readonly onClose?: () => void,
  ) {}

  /** Gives the file's path in its process's root. */
  get path(): string {
    return readlinkSync(`/proc/self/fd/${this.fd}`).replace(/ \(deleted\)$/, '');
  }

  /** The last hold on a deleted file or a detached mount takes a while to let go. */
  close(): void {
    if (this.fd >= 0) close(this.fd, () => this.onClose?.());
    this.fd = -1;
  }
}

/** Gives a function that tells how many descriptors `RLIMIT_NOFILE` leaves for targets, beside the probes that are loaded by then. */
export function handleLimit(probes: { cpus: number; descriptors: number }): () => number {
  const allowed = Number(/^Max open files +(\d+)/m.exec(readProc('self/limits') ?? '')?.[1] ?? Infinity);
  const unreserved = allowed - RESERVED_FILES - RESERVED_FILES_PER_CPU * probes.cpus;
  return () => Math.max(MIN_HANDLES, Math.min(MAX_HANDLES, unreserved - probes.descriptors));
}

/** Opens and reads targets' entries in /proc. Each method rejects with `Unreadable`, and calls `onStall` if it is slow. */
export class Handles {
  private held = 0;
  private readonly allCalls = pLimit(MAX_CALLS);
  private readonly users = new Map<
    number,
    { calls: LimitFunction; bulk: LimitFunction; waiting: number; held: number }
  >();

  constructor(private readonly limit: () => number) {}

  async open(owner: Owner, path: string, onStall?: () => void, flags = O_PATH): Promise<Handle> {
    const release = this.reserve(owner.uid);
    try {
      return new Handle(await this.call(owner, () => promisify(open)(path, flags), onStall), release);
    } catch (error) {
      release();
      throw error;
    }
  }

  /** Counts a descriptor that `open` is about to make without waiting. */
  adopt(uid: number, open: () => number): Handle {
    const release = this.reserve(uid);
    try {
      return new Handle(open(), release);
    } catch (error) {
      release();
      throw error;
    }
  }

  read(owner: Owner, path: string, maxBytes: number, onStall?: () => void, pace?: Pace): Promise<string> {
    const read = async () => {
      const file = await openFile(path);
      const pieces: Buffer[] = [];
      try {
        for (let left = maxBytes; left > 0 && pieces.at(-1)?.length !== 0; ) {
          const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, BYTES_PER_READ)));
          pieces.push(buffer.subarray(0, bytesRead));
          left -= bytesRead;
        }
      } finally {
        await file.close();
      }
      return Buffer.concat(pieces).toString();
    };
    return this.call(owner, read, onStall, pace);
  }

  /** Returns the way to give it back. No user gets more than three quarters of what the others leave. */
  reserve(uid: number, count = 1): () => void {
    const user = this.userOf(uid);
    if (user.held + count > 0.75 * (this.limit() - this.held + user.held)) {
      this.tidy(uid);
      throw new Unreadable('open_files', 'there are too many open files; raise LimitNOFILE');
    }
    const add = (change: number) => {
      user.held += change;
      this.held += change;
      this.tidy(uid);
    };
    add(count);
    return () => add(-count);
  }

  /** Runs any other call that takes a target's locks. */
  async call<T>(owner: Owner, work: () => Promise<T>, onStall?: () => void, pace?: Pace): Promise<T> {
    const user = this.userOf(owner.uid);
    user.waiting++;
    const inTurn = () => {
      owner.calls ??= pLimit(1);
      return owner.calls(() => user.calls(() => this.allCalls(work)));
    };
    const result = pace === 'bulk' ? user.bulk(inTurn) : inTurn();
    try {
      if (onStall && (await withAttentiveDeadline(result, STALL_MS)) === LATE) onStall();
      return await result;
    } catch (error) {
      const code = codeOf(error) ?? '';
      if (code === '') throw error;
      const reason = /^E[MN]FILE$/.test(code)
        ? 'open_files'
        : /^E(ACCES|PERM)$/.test(code)
          ? 'no_access'
          : 'process_gone';
      throw new Unreadable(reason, (error as Error).message);
    } finally {
      user.waiting--;
      this.tidy(owner.uid);
    }
  }

  private userOf(uid: number) {
    const most = uid === 0 ? MAX_ROOT_CALLS : MAX_USER_CALLS;
    const user = this.users.get(uid) ?? { calls: pLimit(most), bulk: pLimit(most), waiting: 0, held: 0 };
    this.users.set(uid, user);
    return user;
  }

  private tidy(uid: number): void {
    const user = this.users.get(uid);
    if (user?.waiting === 0 && user.held === 0) this.users.delete(uid);
  }
}
