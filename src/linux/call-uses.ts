/** The system calls that sandboxes often block, and what is lost without each. */
const USES = {
  bpf: 'nothing can be profiled',
  perf_event_open: 'oncpu, mem and memleak cannot be collected',
  openat2: 'separate debug files and perf maps give no names',
  membarrier: 'each swap waits a fixed time instead',
};

export type NeededCall = keyof typeof USES;
export const NEEDED_CALLS = Object.keys(USES) as NeededCall[];

export function describeBlockage(call: NeededCall): string {
  const setting = call === 'openat2' ? 'RestrictSUIDSGID or SystemCallFilter' : 'SystemCallFilter';
  return (
    `the system call ${call} is blocked, so ${USES[call]}. Under systemd, ${setting} does that: ` +
    'run `stackprobe install` again, and check any drop-in. In a container, the seccomp profile does.'
  );
}
