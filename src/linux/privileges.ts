import { constants } from 'node:os';
import { libc, SYSCALL, SystemError } from './libc.js';
import { readProc, statusField } from './procfs.js';
import { type Rights, UNUSED_ID } from './rights.js';

// These are from <linux/capability.h> and <linux/prctl.h>.
const CAPABILITIES = {
  DAC_READ_SEARCH: 2,
  KILL: 5,
  SETGID: 6,
  SETUID: 7,
  SYS_PTRACE: 19,
  SYS_ADMIN: 21,
  SYSLOG: 34,
  PERFMON: 38,
  BPF: 39,
} as const;
const CAPABILITY_VERSION_3 = 0x20080522;
const PR_SET_PDEATHSIG = 1;
const PR_SET_KEEPCAPS = 8;
const PR_SET_NO_NEW_PRIVS = 38;

const prctl = libc.func('int prctl(int, long, long, long, long)');
const capset = libc.func('int capset(void *header, void *sets)');
const setgroups = libc.func('long syscall(long call, long count, void *groups)');
const setIds = libc.func('long syscall(long call, long real, long effective, long saved)');
const [setfsuid, setfsgid] = ['setfsuid', 'setfsgid'].map((name) => libc.func(`int ${name}(int id)`));

type Capability = keyof typeof CAPABILITIES;

export function hasCapability(name: Capability): boolean {
  const [mask = '0'] = statusField(readProc('self/status'), 'CapEff');
  return ((BigInt(`0x${mask}`) >> BigInt(CAPABILITIES[name])) & 1n) === 1n;
}

/** A helper changes its user only if the service could still stop it afterwards. */
export const TO_CHANGE_USER = ['SETUID', 'SETGID', 'KILL'] as const;

/** This changes the calling thread only, since the kernel keeps capabilities for each thread. */
export function keepOnlyCapabilities(...kept: Capability[]): void {
  const held = kept.filter(hasCapability);
  setCapabilities(held, held);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

function setCapabilities(effective: Capability[], permitted: Capability[]): void {
  const masks = [effective, permitted].map((names) =>
    names.reduce((bits, name) => bits | (1 << CAPABILITIES[name]), 0),
  );
  if (capset(Uint32Array.of(CAPABILITY_VERSION_3, 0), Uint32Array.of(...masks, 0, 0, 0, 0)) < 0)
    throw new SystemError('capset');
}

/** What `withRights` needs, and what it takes away meanwhile. */
export const TO_OPEN_FILES: Capability[] = ['DAC_READ_SEARCH', 'SETUID', 'SETGID'];

/** Has this thread open files as another user would. It fails with EPERM where that user cannot be assumed. */
export function withRights<T>({ uid, gid, groups }: Rights, open: () => T): T {
  const held = TO_OPEN_FILES.filter(hasCapability);
  const assume = (user: number, group: number, others: number[]) => {
    // The C library's `setgroups` would change every thread. The other two calls report no failure, but come after one that does.
    if (setgroups(SYSCALL.setgroups, others.length, Uint32Array.from([...others, 0])) < 0)
      throw new SystemError('setgroups');
    setfsgid(group);
    setfsuid(user);
    if (setfsuid(-1) !== user) throw new SystemError('setfsuid', constants.errno.EPERM);
  };
  try {
    assume(uid, gid, groups);
    setCapabilities(
      held.filter((name) => name !== 'DAC_READ_SEARCH'),
      held,
    );
    return open();
  } finally {
    setCapabilities(held, held);
    assume(process.geteuid?.() ?? 0, process.getegid?.() ?? 0, []);
  }
}

/**
 * Has this thread open files as another user in all of its ids, which is what that user's own FUSE mount asks for. It
 * keeps its permitted capabilities meanwhile, so that user cannot trace it.
 */
export function withIdentity<T>(rights: Rights, open: () => T): T {
  const held = TO_OPEN_FILES.filter(hasCapability);
  const [ownUser, ownGroup] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
  const assume = (user: number, group: number) => {
    const fails = setIds(SYSCALL.setresgid, group, group, group) < 0 || setIds(SYSCALL.setresuid, user, user, user) < 0;
    if (fails) throw new SystemError('setresuid');
    setCapabilities(held, held);
  };
  prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
  try {
    assume(rights.uid, rights.gid);
    return withRights(rights, open);
  } finally {
    assume(ownUser, ownGroup);
  }
}

/** Some versions of libuv would start an io_uring, whose kernel thread keeps the privileges that it began with. */
export const ENVIRONMENT_TO_DROP_PRIVILEGES = { UV_USE_IO_URING: '0' };

/**
 * A change of user is the one way to take the capabilities of all threads. Node 20 with a shared libuv refuses its own
 * calls for that, as it cannot tell whether io_uring is off.
 */
export function dropPrivileges(): void {
  if (TO_CHANGE_USER.every(hasCapability)) {
    if (libc.func('int setgroups(size_t, void *)')(0, null) < 0) throw new SystemError('setgroups');
    for (const call of ['setgid', 'setuid'])
      if (libc.func(`int ${call}(unsigned int)`)(UNUSED_ID) < 0) throw new SystemError(call);
  }
  keepOnlyCapabilities();
}

/** A change of user undoes this. */
export function dieWithParent(): void {
  prctl(PR_SET_PDEATHSIG, constants.signals.SIGKILL, 0, 0, 0);
}
