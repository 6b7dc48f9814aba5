import { statfsSync } from 'node:fs';

/** From <linux/magic.h>. */
export const FILESYSTEM = { tmpfs: 0x01021994, fuse: 0x65735546 };

/** Asks the filesystem for its type, which it may never answer. */
export function filesystemOf(handle: number): number | undefined {
  try {
    return statfsSync(`/proc/self/fd/${handle}`).type;
  } catch {
    return undefined;
  }
}
