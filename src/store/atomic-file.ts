import { constants, type StatsFs } from 'node:fs';
import { type FileHandle, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf } from '../base/errors.js';
import { withFile } from '../base/spawn-gate.js';

/** Profiles show what programs are doing, so only the owner and the group may read them. */
export const FILE_MODE = 0o640;
const FOLDER_MODE = 0o750;

/** The name of a file that is still being written, or that a crash left behind. */
export const TEMPORARY_NAME = /^\..*\.stackprobe-[0-9a-z]+\.tmp$/;

export type Content = string | Uint8Array | Iterable<Uint8Array>;

const BLOCK_BYTES = 4096;
export const inBlocks = (bytes: number): number => Math.ceil(bytes / BLOCK_BYTES) * BLOCK_BYTES;

export const spaceOf = ({ bsize, blocks, bavail }: StatsFs) => ({
  totalBytes: bsize * blocks,
  freeBytes: bsize * bavail,
});

let bytesCounted = 0;

/** Counts all that this process has written, but for uploads. Replaced files count again, so it errs on the high side. */
export const storedBytes = (): number => bytesCounted;

/** Appends, or leaves the file as it was. Given a size to expect, it returns false unless the file has that. */
export function appendWhole(
  path: string,
  content: string | Buffer,
  { durable = true, expectedBytes }: { durable?: boolean; expectedBytes?: number } = {},
): Promise<boolean> {
  const append = async (file: FileHandle) => {
    const { size } = await file.stat();
    if (expectedBytes !== undefined && size !== expectedBytes) return false;
    try {
      await file.appendFile(content);
      if (durable) await file.datasync();
    } catch (error) {
      await file.truncate(size);
      throw error;
    }
    bytesCounted += inBlocks(size + Buffer.byteLength(content)) - inBlocks(size);
    return true;
  };
  const flags = constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW;
  if (expectedBytes === undefined) return withFile(path, flags | constants.O_CREAT, append, FILE_MODE);
  return withFile(path, flags, append).catch((error: unknown) => codeOf(error) !== 'ENOENT' && Promise.reject(error));
}

interface WriteOptions {
  mode?: number;
  durable?: boolean;
  owner?: FileOwner;
}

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
  { mode = FILE_MODE, durable = true, owner }: WriteOptions = {},
): Promise<void> {
  const unique = Math.random().toString(36).slice(2);
  const temporary = join(dirname(path), `.${basename(path).slice(0, 60)}.stackprobe-${unique}.tmp`);
  const write = async (file: FileHandle) => {
    try {
      await writeFile(file, content).finally(async () => {
        // One that finds no room counts too, or a full disk would never look as if it needed any.
        bytesCounted += inBlocks((await file.stat()).size || 1);
      });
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
