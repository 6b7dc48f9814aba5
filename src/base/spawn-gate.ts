// A child closes our files as it starts, and Node waits for that. On a hung network or FUSE mount a close never
// returns, so no child is started while a file of the store is open.
import { type FileHandle, open } from 'node:fs/promises';

let openFiles = 0;
const waiting: (() => void)[] = [];

export async function withFile<T>(
  path: string,
  flags: string | number,
  use: (file: FileHandle) => Promise<T>,
  mode?: number,
): Promise<T> {
  const file = await open(path, flags, mode);
  openFiles++;
  try {
    return await use(file);
  } finally {
    await file.close().finally(() => {
      if (--openFiles === 0) for (const start of waiting.splice(0)) start();
    });
  }
}

export const isSafeToSpawn = (): boolean => openFiles === 0;

/** Calls `start` at once, or as soon as no file is open. */
export function whenSafeToSpawn(start: () => void): void {
  if (isSafeToSpawn()) start();
  else waiting.push(start);
}
