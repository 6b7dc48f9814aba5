// What a container's own processes give away, wherever its engine has been told to keep its files.
import { join, relative } from 'node:path';
import { readProc, statusField } from '../../linux/procfs.js';

const MAX_MOUNTINFO_BYTES = 4 << 20;
const MAX_ANCESTORS = 32;
/** Docker mounts these from the container's folder, or from that of the one whose network it shares. */
const DOCKER_FILE = /^(.*)\/containers\/[0-9a-f]{64}\/(hostname|hosts|resolv\.conf)$/;

interface Mount {
  device: string;
  /** What is mounted, from the top of its filesystem. */
  source: string;
  point: string;
}

/** Parses the text that proc_pid_mountinfo(5) describes. */
function mountsIn(mountinfo = ''): Mount[] {
  const unescaped = (path = '') =>
    path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  return mountinfo.split('\n').map((line) => {
    const [, , device, source, point] = line.split(' ', 5);
    return { device, source: unescaped(source), point: unescaped(point) };
  });
}

/** The paths at which we would find Docker's `data-root`, from a container's mounts and ours. */
export function dockerRootsIn(theirMountinfo?: string, ourMountinfo?: string): string[] {
  const theirs = mountsIn(theirMountinfo).find(({ source }) => DOCKER_FILE.test(source));
  if (!theirs) return [];
  const dataRoot = theirs.source.replace(DOCKER_FILE, '$1') || '/';
  return mountsIn(ourMountinfo)
    .filter(({ device, source }) => device === theirs.device && !relative(source, dataRoot).startsWith('..'))
    .map(({ source, point }) => join(point, relative(source, dataRoot)));
}

export function dockerRootsOf(pid: number): string[] {
  const [theirs, ours] = [pid, 'self'].map((owner) => readProc(`${owner}/mountinfo`, MAX_MOUNTINFO_BYTES));
  return dockerRootsIn(theirs, ours);
}

/** Podman gives a container's id and name to its monitor, from which all its processes descend. */
export function nameFromMonitor(pid: number, id: string): string | undefined {
  for (let at = pid, steps = 0; at > 1 && steps < MAX_ANCESTORS; steps++) {
    const status = readProc(`${at}/status`);
    if (statusField(status, 'Name')[0] === 'conmon') {
      const words = readProc(`${at}/cmdline`)?.split('\0') ?? [];
      const after = (flag: string) => (words.includes(flag) ? words[words.indexOf(flag) + 1] : undefined);
      if (after('-c') === id) return after('-n');
    }
    at = Number(statusField(status, 'PPid')[0]);
  }
  return undefined;
}
