import { readdir, rename, rm, stat, statfs, unlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { LATE, withDeadline } from '../../base/deadline.js';
import { codeOf, messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { ReusedBuffer } from '../../base/reused-buffer.js';
import { withFile } from '../../base/spawn-gate.js';
import { FILE_MODE, makeFolder, spaceOf } from '../../store/atomic-file.js';

/** After this long on one file, the disk counts as hung until that call returns. */
const TIMEOUT_MS = 5000;

export class HungDiskError extends Error {
  constructor() {
    super('the disk does not answer');
  }
}

/** A spool's files, one call at a time. While the disk hangs, every call fails at once with a `HungDiskError`. */
export class SpoolFolder {
  isHung = false;
  private readonly inTurn = pLimit(1);
  /** Files to delete once the disk answers again. */
  private readonly leftOver: string[] = [];

  constructor(readonly path: string) {}

  list(): Promise<string[]> {
    return this.onDisk(() => readdir(this.path));
  }

  /** The size of the volume, or Infinity where it does not tell. */
  async volumeBytes(): Promise<number> {
    const stats = await this.onDisk(() => statfs(dirname(this.path))).catch(() => undefined);
    return (stats && spaceOf(stats).totalBytes) || Infinity;
  }

  async sizeOf(file: string): Promise<number> {
    return (await this.onDisk(() => stat(join(this.path, file)))).size;
  }

  /** Each call on the disk waits for a turn of the event loop, so the file is not asked for its size. */
  read(file: string, into: ReusedBuffer, maxBytes: number): Promise<Buffer> {
    return this.onDisk(() =>
      withFile(join(this.path, file), 'r', async (handle) => {
        const { buffer, bytesRead } = await handle.read(into.take(maxBytes));
        return buffer.subarray(0, bytesRead);
      }),
    );
  }

  /** A write that fails or hangs leaves no file, since the caller then keeps the upload in memory. */
  write(file: string, chunks: Buffer[]): Promise<void> {
    const path = join(this.path, file);
    const write = () =>
      withFile(path, 'wx', (handle) => writeFile(handle, chunks), FILE_MODE).catch(async (error: unknown) => {
        await rm(path, { force: true });
        throw error;
      });
    return this.onDisk(async () => {
      await write().catch(async (error: unknown) => {
        if (codeOf(error) !== 'ENOENT') throw error;
        await makeFolder(this.path);
        await write();
      });
      if (this.isHung) await unlink(path);
    });
  }

  rename(file: string, to: string): Promise<void> {
    return this.onDisk(() => rename(join(this.path, file), join(this.path, to)));
  }

  async delete(file: string): Promise<void> {
    await this.onDisk(() => unlink(join(this.path, file))).catch((error: unknown) => {
      if (error instanceof HungDiskError) this.leftOver.push(file);
      else if (codeOf(error) !== 'ENOENT')
        log.warn(`cannot delete from the upload spool: ${messageOf(error)}`, 'unspool');
    });
  }

  private onDisk<T>(call: () => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      if (this.isHung) throw new HungDiskError();
      const answer = call();
      const result = await withDeadline(answer, TIMEOUT_MS);
      if (result !== LATE) return result;
      this.isHung = true;
      void Promise.allSettled([answer]).then(() => this.resume());
      throw new HungDiskError();
    });
  }

  private resume(): void {
    this.isHung = false;
    for (const file of this.leftOver.splice(0)) void this.delete(file);
  }
}
