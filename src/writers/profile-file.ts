import { once } from 'node:events';
import { accessSync, constants, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Subject } from '../analysis/comparison.js';
import { codeOf, Failure, messageOf, UsageError } from '../base/errors.js';
import { ENDINGS, type Ending, encodeOutput, piecesOf } from '../render/outputs.js';
import type { Presentation } from '../render/view.js';
import { type FileOwner, writeAtomically } from '../store/atomic-file.js';

function endingOf(path: string): Ending {
  const ending = ENDINGS.find((known) => path.toLowerCase().endsWith(known));
  if (ending) return ending;
  throw new UsageError(
    `cannot tell the format of ${path}: end its name with one of ${ENDINGS.join(', ')}, or give - for folded text on standard output`,
  );
}

/** Fails as writing to this path would, before any work is spent on the profile. */
export function checkOutputPath(path: string): void {
  if (path === '-') return;
  endingOf(path);
  const folder = dirname(path);
  let isFolder: boolean | undefined;
  try {
    accessSync(`${folder}/.`, constants.W_OK | constants.X_OK);
    isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  } catch (error) {
    const reason = codeOf(error) === 'ENOENT' ? `the folder ${folder} does not exist` : messageOf(error);
    throw new UsageError(`cannot write ${path}: ${reason}`);
  }
  if (isFolder) throw new UsageError(`cannot write ${path}: it is a folder`);
}

function sudoUser(): FileOwner | undefined {
  const [uid, gid] = [process.env.SUDO_UID, process.env.SUDO_GID].map((id) =>
    /^\d+$/.test(id ?? '') ? Number(id) : -1,
  );
  return process.geteuid?.() === 0 && uid >= 0 ? { uid, gid } : undefined;
}

/**
 * The ending of the path picks the format, and `-` prints folded text. A private file is for the user who ran `sudo`
 * alone. Any other's mode is left to the umask.
 */
export async function writeProfile(
  subject: Subject,
  path: string,
  presentation: Presentation = {},
  { isPrivate = false } = {},
): Promise<void> {
  if (path === '-') return printProfile(subject, '.folded', { ...presentation, isBare: true });
  const content = await encodeOutput(subject, endingOf(path), presentation);
  try {
    await writeAtomically(path, content, {
      durable: false,
      ...(isPrivate ? { mode: 0o600, owner: sudoUser() } : { mode: 0o666 }),
    });
  } catch (error) {
    throw new Failure(`cannot write ${path}: ${messageOf(error)}`);
  }
}

export async function printProfile(subject: Subject, ending: Ending, presentation: Presentation): Promise<void> {
  for (const piece of piecesOf(await encodeOutput(subject, ending, presentation))) {
    if (!process.stdout.write(piece)) await once(process.stdout, 'drain');
  }
}
