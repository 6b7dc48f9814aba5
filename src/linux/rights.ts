// The rights by which the kernel decides which files a process may open. See credentials(7).
import { readProc, statusField } from './procfs.js';

export interface Rights {
  uid: number;
  gid: number;
  groups: number[];
}

/** These bits are CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH, as in <linux/capability.h>. */
const READS_ANY_FILE = 0b110n;

/**
 * No workload has this id, so none can signal our helpers or share their limits. Images use ids up to 65535, and
 * OpenShift and user namespaces are given ranges below this one, which systemd's UIDS-GIDS.md leaves unused.
 */
export const UNUSED_ID = 0x7fff5350;

/** These open only what is open to all. */
export const NO_RIGHTS: Rights = { uid: UNUSED_ID, gid: UNUSED_ID, groups: [] };

/** A process's rights, or nothing if it may read every file. For one that is gone, only its real user is known. */
export function rightsOf(pid: number, realUid: number): Rights | undefined {
  const status = readProc(`${pid}/status`);
  const numbers = (key: string) => statusField(status, key).filter(Boolean).map(Number);
  const [[real, , , uid], [, , , gid]] = [numbers('Uid'), numbers('Gid')];
  if (real !== realUid) return { ...NO_RIGHTS, uid: realUid };
  if (uid === 0 && BigInt(`0x${statusField(status, 'CapEff')[0]}`) & READS_ANY_FILE) return undefined;
  return { uid, gid, groups: numbers('Groups') };
}
