import type { Stats } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../base/errors.js';
import { DATE_NAME } from './layout.js';

/**
 * Gives nothing where there is no file to be reached. Unlike `existsSync`, it cannot stall the service on a disk that
 * hangs.
 */
export function statIfThere(path: string): Promise<Stats | undefined> {
  return stat(path).catch(() => undefined);
}

/** The sorted names of the regular files or the folders in a folder, if it exists. Links are never listed. */
export async function namesIn(folder: string, wanted: 'files' | 'folders'): Promise<string[]> {
  try {
    const entries = await readdir(folder, { withFileTypes: true });
    return entries
      .flatMap((entry) => ((wanted === 'files' ? entry.isFile() : entry.isDirectory()) ? entry.name : []))
      .sort();
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return [];
    throw error;
  }
}

/** The paths in a folder that have one of our names, but are links, FIFOs or otherwise not what that name stands for. */
export async function misfitsIn(folder: string, name: RegExp, wanted: 'files' | 'folders'): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const misfits = entries.filter(
    (entry) => name.test(entry.name) && !(wanted === 'files' ? entry.isFile() : entry.isDirectory()),
  );
  return misfits.map((entry) => join(folder, entry.name));
}

/** The folders named `YYYY-MM-DD`, oldest first. */
export async function datesIn(folder: string): Promise<string[]> {
  return (await namesIn(folder, 'folders')).filter((name) => DATE_NAME.test(name));
}
