// Where a whole cgroup is killed as one, as a Kubernetes container is, a helper that outgrew the limit would take the
// service with it. There a helper limits itself, so that its own allocation fails first.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { libc } from './libc.js';
import { readProc, statusField } from './procfs.js';

const CGROUPS = '/sys/fs/cgroup';
/** This limit of <sys/resource.h> covers all private, writable memory. */
const RLIMIT_DATA = 2;
/** Three readers and one other helper may each take their share at once. */
const SHARE_OF_FREE = 1 / 4;

const [getrlimit, setrlimit] = ['get', 'set'].map((verb) => libc.func(`int ${verb}rlimit(int resource, void *limits)`));

function cgroupFile(folder: string, name: string): string {
  try {
    return readFileSync(join(folder, name), 'latin1');
  } catch {
    return '';
  }
}

/** The bytes that a cgroup of version 2 may still take beside what it could reclaim, if running out would kill all of it. */
export function bytesBeforeGroupKill(folder: string): number | undefined {
  const limit = Number.parseInt(cgroupFile(folder, 'memory.max'), 10);
  if (Number.isNaN(limit) || cgroupFile(folder, 'memory.oom.group').trim() !== '1') return undefined;
  const stat = cgroupFile(folder, 'memory.stat');
  const bytesOf = (key: string) => Number(new RegExp(`^${key} (\\d+)`, 'm').exec(stat)?.[1] ?? 0);
  const reclaimable = bytesOf('file') - bytesOf('shmem') + bytesOf('slab_reclaimable');
  return Math.max(0, limit - Number(cgroupFile(folder, 'memory.current')) + reclaimable);
}

const ownCgroup = join(CGROUPS, /^0::(.*)$/m.exec(readProc('self/cgroup') ?? '')?.[1] ?? '');
const isKilledAsGroup = bytesBeforeGroupKill(ownCgroup) !== undefined;

/** Lets this process grow by its share of what is free now, and no more. A helper calls it before each piece of work. */
export function limitGrowth(freeBytes = isKilledAsGroup ? bytesBeforeGroupKill(ownCgroup) : undefined): void {
  if (freeBytes === undefined) return;
  const limits = new BigUint64Array(2);
  const usedBytes = 1024 * Number(statusField(readProc('self/status'), 'VmData')[0]);
  getrlimit(RLIMIT_DATA, limits);
  limits[0] = BigInt(Math.round(usedBytes + SHARE_OF_FREE * freeBytes));
  setrlimit(RLIMIT_DATA, limits);
}
