import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { Failure, messageOf, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { readFoldedFile } from '../formats/folded-file.js';
import { ProfileSum } from '../profile/analysis/profile-sum.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import { processesInFrames } from '../profile/process-roots.js';
import { emptyProfile, type Profile } from '../profile/profile.js';
import { DESCRIPTION, JOURNAL, STACKS, WINDOW_NAME } from './layout.js';

function isStoredWindow(path: string): boolean {
  if (WINDOW_NAME.exec(basename(path))?.[2] !== STACKS) return false;
  return [DESCRIPTION, JOURNAL].some((ending) => existsSync(path.slice(0, -STACKS.length) + ending));
}

/** Merges files named one by one. Those of the store bring their kind, times and labels from the files beside them. */
export async function readProfileFiles(paths: string[], statedKind?: KindName): Promise<Profile> {
  let kind = statedKind;
  let sum: ProfileSum | undefined;
  for (const path of paths.filter(isStoredWindow)) {
    for (const profile of await readStoredWindow(path, paths.length > 1)) {
      kind ??= profile.kind;
      if (profile.kind !== kind)
        throw new UsageError(`${path} holds ${profile.kind}, which cannot be merged with ${kind}`);
      sum ??= new ProfileSum(kind);
      sum.add(profile, { adopt: true });
    }
  }
  sum ??= new ProfileSum(kind);

  let others = paths.filter((path) => !isStoredWindow(path));
  if (others.length === 0) return sum.profile;
  if (kind && KINDS[kind].isLevel && paths.length > 1) {
    others = others.slice(-1);
    log.warn(`${kind} is a level, so its snapshots are not added up; using ${others[0]} alone`);
  }
  const folded = emptyProfile(kind);
  for (const path of others) await readFoldedFile(path, folded.tree);
  sum.add({ ...folded, processes: processesInFrames(folded.tree) }, { adopt: true });
  return sum.profile;
}

async function readStoredWindow(path: string, maySkip: boolean): Promise<Profile[]> {
  const { readWindow } = await import('./window-reader.js');
  try {
    const { parts } = readWindow(path.slice(0, -STACKS.length));
    return await Promise.all(parts.map((part) => part.load()));
  } catch (error) {
    if (!maySkip) throw new Failure(`cannot read ${path}: ${messageOf(error)}`);
    log.warn(`skipped ${path}: ${messageOf(error)}`);
    return [];
  }
}
