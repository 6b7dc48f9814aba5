import { closeSync, constants, open } from 'node:fs';
import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { codeOf, Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { tryLock } from '../linux/flock.js';
import { makeFolder } from '../store/atomic-file.js';

/** The disk may get better, so these do not stop the service from starting. */
const PASSING_ERRORS = ['ENOSPC', 'EDQUOT', 'EROFS'];
/** `status` holds a lock for a moment, to learn whether anyone else does. */
const GLANCE_MS = 200;

/** Keeps a second instance out of our folders. The lock is on the folder itself, so it leaves no file behind. */
export class FolderLocks {
  /** Descriptors by device and inode, since several paths may name one folder. */
  private readonly held = new Map<string, number>();
  private readonly identities = new Map<string, string>();

  /** Makes and locks the folders, again if one was deleted. Throws if another instance has one, or it is unusable. */
  async acquire(folders: string[], { surviveBadDisk = false } = {}): Promise<void> {
    for (const folder of folders) {
      try {
        await this.lock(folder);
      } catch (error) {
        if (error instanceof Failure) throw error;
        const problem = `cannot use the folder ${folder}: ${messageOf(error)}`;
        if (surviveBadDisk && PASSING_ERRORS.includes(codeOf(error) ?? '')) log.error(problem);
        else throw new Failure(`${problem}; choose another in the settings, or with --output-dir`);
      }
    }
  }

  /** Closing a folder never waits for its disk. */
  releaseAllBut(folders: string[]): void {
    for (const folder of this.identities.keys()) if (!folders.includes(folder)) this.identities.delete(folder);
    const wanted = new Set(this.identities.values());
    for (const [identity, fd] of this.held) {
      if (wanted.has(identity)) continue;
      this.held.delete(identity);
      closeSync(fd);
    }
  }

  private async lock(folder: string): Promise<void> {
    const { dev, ino } = await stat(folder, { bigint: true }).catch(async () => {
      await makeFolder(folder);
      return stat(folder, { bigint: true });
    });
    const identity = `${dev}:${ino}`;
    if (this.identities.get(folder) === identity) return;
    const fd = await promisify(open)(folder, constants.O_RDONLY | constants.O_DIRECTORY);
    if (this.held.has(identity)) {
      closeSync(fd);
    } else if (isTaken(fd, folder) && (await sleep(GLANCE_MS).then(() => isTaken(fd, folder)))) {
      closeSync(fd);
      throw new Failure(`another stackprobe is writing to ${folder}; stop it, or give this one its own --output-dir`);
    } else {
      this.held.set(identity, fd);
    }
    if (this.identities.has(folder)) log.warn(`${folder} was deleted or replaced; carrying on in a new one`);
    this.identities.set(folder, identity);
    this.releaseAllBut([...this.identities.keys()]);
  }
}

function isTaken(fd: number, folder: string): boolean {
  try {
    return !tryLock(fd);
  } catch (error) {
    // NFS locks only files that are open for writing.
    log.warn(`cannot lock ${folder} (${messageOf(error)}), so a second instance would not be noticed`);
    return false;
  }
}
