import { statfsSync } from 'node:fs';

/** From <linux/magic.h>. */
const TMPFS_MAGIC = 0x01021994;

/** Asks the filesystem, which may never answer. */
export function isTmpfs(handle: number): boolean {
  try {
    return statfsSync(`/proc/self/fd/${handle}`).type === TMPFS_MAGIC;
  } catch {
    return false;
  }
}
