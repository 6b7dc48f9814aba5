import { readdir } from 'node:fs/promises';
import { codeOf } from '../base/errors.js';
import { DATE_NAME } from './layout.js';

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

/** The folders named `YYYY-MM-DD`, oldest first. */
export async function datesIn(folder: string): Promise<string[]> {
  return (await namesIn(folder, 'folders')).filter((name) => DATE_NAME.test(name));
}
