import { getSystemErrorName } from 'node:util';
import koffi from 'koffi';

/** The C library that Node itself runs on. */
export const libc = koffi.load(null);

/** A failed system call. `code` is the errno's name, as on Node's own errors. */
export class SystemError extends Error {
  readonly code: string;

  constructor(what: string, errno: number = koffi.errno()) {
    const code = errno > 0 && errno < 256 ? getSystemErrorName(-errno) : `error ${errno}`;
    super(`${what}: ${code}`);
    this.code = code;
  }
}

const SYSCALLS = {
  x64: {
    bpf: 321,
    membarrier: 324,
    perf_event_open: 298,
    openat2: 437,
    setgroups: 116,
    setresuid: 117,
    setresgid: 119,
  },
  arm64: {
    bpf: 280,
    membarrier: 283,
    perf_event_open: 241,
    openat2: 437,
    setgroups: 159,
    setresuid: 147,
    setresgid: 149,
  },
};

/** System call numbers, from the kernel's `unistd.h` of each architecture. */
export const SYSCALL = process.arch === 'arm64' ? SYSCALLS.arm64 : SYSCALLS.x64;

const sysconf: (name: number) => number = libc.func('long sysconf(int name)');
const _SC_PAGESIZE = 30;
export const PAGE_BYTES = sysconf(_SC_PAGESIZE);
