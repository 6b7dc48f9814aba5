import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { Failure } from '../base/errors.js';
import { libbpf } from './libbpf.js';
import { blockage } from './needed-calls.js';
import { hasCapability } from './privileges.js';
import { readProc, sysctl } from './procfs.js';

// These are from <linux/bpf.h>.
const BPF_PROG_TYPE_PERF_EVENT = 7;
const HELPER_PROBE_READ_KERNEL = 113;
const HELPER_GET_ATTACH_COOKIE = 174;
const HELPER_LOOP = 181;
/** Debian's kernels add this level, at which only CAP_SYS_ADMIN may open perf events. */
const PARANOID_ADMIN_ONLY = 3;

function fail(message: string): never {
  throw new Failure(message);
}

/** The file lists the modes, with the present one in brackets. */
function lockdownMode(): string | undefined {
  try {
    return /\[(\w+)\]/.exec(readFileSync('/sys/kernel/security/lockdown', 'latin1'))?.[1];
  } catch {
    return undefined;
  }
}

/** What any capture needs, in the order to check it. Each returns what it found, or fails with the fix. */
export const PREREQUISITES: Record<string, () => string> = {
  platform: () =>
    process.platform === 'linux' && ['x64', 'arm64'].includes(process.arch)
      ? `Linux on ${process.arch}`
      : fail(`profiling needs Linux on x64 or arm64, not ${process.platform} on ${process.arch}.`),

  '/proc': () =>
    existsSync('/proc/self') && readlinkSync('/proc/self') === String(process.pid)
      ? 'shows this PID namespace'
      : fail('/proc does not belong to this PID namespace. Mount one that does, as `unshare --mount-proc` does.'),

  privileges() {
    if (!/^\s*0\s+0\s+4294967295/.test(readProc('self/uid_map') ?? '0 0 4294967295')) {
      fail('BPF cannot be loaded from inside a user namespace. Run stackprobe as root on the host.');
    }
    if (hasCapability('SYS_ADMIN')) return 'CAP_SYS_ADMIN';
    const needsAdmin = (sysctl('kernel/perf_event_paranoid') ?? 0) >= PARANOID_ADMIN_ONLY;
    if (!needsAdmin && hasCapability('BPF') && hasCapability('PERFMON')) return 'CAP_BPF and CAP_PERFMON';
    return fail(
      `profiling needs root or ${needsAdmin ? 'CAP_SYS_ADMIN' : 'CAP_BPF and CAP_PERFMON'}. Run it with sudo.`,
    );
  },

  'bpf call'() {
    const blocked = blockage('bpf');
    return blocked ? fail(blocked) : 'is let through';
  },

  libbpf: () => libbpf().version(),

  BTF: () =>
    existsSync('/sys/kernel/btf/vmlinux')
      ? '/sys/kernel/btf/vmlinux'
      : fail('/sys/kernel/btf/vmlinux is missing. Boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, or mount /sys.'),

  lockdown() {
    const mode = lockdownMode();
    // A container seldom has that file, but most kernels that are locked down also withhold the helper.
    const isLocked = mode
      ? mode === 'confidentiality'
      : libbpf().probeHelper(BPF_PROG_TYPE_PERF_EVENT, HELPER_PROBE_READ_KERNEL, null) === 0;
    if (!isLocked) return `${mode ?? 'none is seen'}, so the probes may read memory`;
    return fail(
      'this kernel lets no probe read its memory, as under lockdown=confidentiality. Boot Linux 5.10 or later, with lockdown=integrity at most.',
    );
  },
};

export function checkPrerequisites(): void {
  for (const check of Object.values(PREREQUISITES)) check();
}

/** Linux 5.17 has it, and so do some older kernels. The variable is for testing the others' build on this one. */
export function hasBpfLoop(): boolean {
  if (process.env.STACKPROBE_WITHOUT_BPF_LOOP) return false;
  return libbpf().probeHelper(BPF_PROG_TYPE_PERF_EVENT, HELPER_LOOP, null) === 1;
}

/** Whether a probe can be given a number as it is attached: Linux 5.15. */
export function hasAttachCookies(): boolean {
  return libbpf().probeHelper(BPF_PROG_TYPE_PERF_EVENT, HELPER_GET_ATTACH_COOKIE, null) === 1;
}
