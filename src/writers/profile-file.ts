import { once } from 'node:events';
import { accessSync, constants, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, Failure, messageOf, UsageError } from '../base/errors.js';
import { foldedChunks } from '../formats/folded-writer.js';
import type { Profile } from '../profile/profile.js';
import { type Content, writeAtomically } from '../store/atomic-file.js';

export interface OutputOptions {
  title?: string;
}

/** By the ending of the file's name. Each loads its code only when it is used. */
const ENCODERS: Record<string, (profile: Profile, options: OutputOptions) => Promise<Content>> = {
  '.svg': async (profile, options) => (await import('../formats/svg.js')).renderSvg(profile, options),
  '.folded': async (profile) => foldedChunks(profile.tree),
  '.pb.gz': async (profile) => (await import('../formats/pprof.js')).encodePprof(profile),
};

export function endingOf(path: string, endings: string[] = Object.keys(ENCODERS)): string {
  const ending = endings.find((known) => path.toLowerCase().endsWith(known));
  if (ending) return ending;
  throw new UsageError(
    `cannot tell the format of ${path}: end its name with one of ${endings.join(', ')}, or give - for folded text on standard output`,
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

/** The ending of the path picks the format, and `-` prints folded text. */
export async function writeProfile(profile: Profile, path: string, options: OutputOptions = {}): Promise<void> {
  await writeOutput(path, await ENCODERS[path === '-' ? '.folded' : endingOf(path)](profile, options));
}

/** Writes a file that the user asked for by name, so its mode is left to their umask. */
export async function writeOutput(path: string, content: Content): Promise<void> {
  if (path === '-') {
    for (const piece of typeof content === 'string' || content instanceof Uint8Array ? [content] : content) {
      if (!process.stdout.write(piece)) await once(process.stdout, 'drain');
    }
    return;
  }
  try {
    await writeAtomically(path, content, { mode: 0o666, durable: false });
  } catch (error) {
    throw new Failure(`cannot write ${path}: ${messageOf(error)}`);
  }
}
