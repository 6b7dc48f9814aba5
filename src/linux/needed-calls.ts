import { describeBlockage, NEEDED_CALLS, type NeededCall } from './call-uses.js';
import { libc, SYSCALL, SystemError } from './libc.js';

/** What a seccomp filter answers. The kernel itself objects to the arguments first, or refuses with EACCES. */
const FILTERED = ['ENOSYS', 'EPERM'];

const syscall = libc.func('long syscall(long call, long, long, long, long, long)');

/** Says what is lost and what to do, if a filter blocks the call. Its arguments are invalid, so it has no effect. */
export function blockage(call: NeededCall): string | undefined {
  const isBlocked = syscall(SYSCALL[call], -1, 0, 0, 0, 0) < 0 && FILTERED.includes(new SystemError(call).code);
  return isBlocked ? describeBlockage(call) : undefined;
}

export function blockages(): string[] {
  return NEEDED_CALLS.flatMap((call) => blockage(call) ?? []);
}
