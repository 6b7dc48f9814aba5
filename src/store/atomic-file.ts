import { type FileHandle, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { withFile } from '../base/spawn-gate.js';

/** Profiles show what programs are doing, so only the owner and the group may read them. */
export const FILE_MODE = 0o640;
const FOLDER_MODE = 0o750;

/** The name of a file that is still being written, or that a crash left behind. */
export const TEMPORARY_NAME = /^\..*\.stackprobe-[0-9a-z]+\.tmp$/;

export type Content = string | Uint8Array | Iterable<Uint8Array>;

export interface FileOwner {
  uid: number;
  gid: number;
}

export async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: FOLDER_MODE });
}

/** A reader sees the old file or the whole new one. With `durable`, so does one that comes after a power cut. */
export async function writeAtomically(
  path: string,
  content: Content,
  { mode = FILE_MODE, durable = true, owner }: { mode?: number; durable?: boolean; owner?: FileOwner } = {},
): Promise<void> {
  const unique = Math.random().toString(36).slice(2);
  const temporary = join(dirname(path), `.${basename(path).slice(0, 60)}.stackprobe-${unique}.tmp`);
  const write = async (file: FileHandle) => {
    try {
      await writeFile(file, content);
      // Some filesystems have no owners, and the file is then no more open than it was.
      if (owner) await file.chown(owner.uid, owner.gid).catch(() => {});
      if (durable) await file.datasync();
      await rename(temporary, path);
    } catch (error) {
      await rm(temporary, { force: true });
      throw error;
    }
  };
  await withFile(temporary, 'wx', write, mode);
  if (durable && process.platform !== 'win32') await withFile(dirname(path), 'r', (folder) => folder.sync());
}
