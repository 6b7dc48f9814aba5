import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { ProfileSum } from '../analysis/profile-sum.js';
import { guessedKind } from '../analysis/sample-weight.js';
import { Failure, messageOf, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { readSourceFile, type SourceChoices } from '../formats/source-file.js';
import { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import { KINDS, type TypeName } from '../profile/kinds.js';
import { processesInFrames } from '../profile/process-roots.js';
import { emptyProfile, type Profile } from '../profile/profile.js';
import { DESCRIPTION, JOURNAL, STACKS, WINDOW_NAME } from './layout.js';

function isStoredWindow(path: string): boolean {
  if (WINDOW_NAME.exec(basename(path))?.[2] !== STACKS || !existsSync(path)) return false;
  return [DESCRIPTION, JOURNAL].some((ending) => existsSync(path.slice(0, -STACKS.length) + ending));
}

/** Merges files named one by one. Those of the store bring their kind, times and labels from the files beside them. */
export async function readProfileFiles(
  paths: string[],
  statedKind?: TypeName,
  detail: Detail = {},
  side?: SourceChoices['side'],
): Promise<Profile> {
  let kind = statedKind;
  let sum: ProfileSum | undefined;
  const agreeOn = (own: TypeName | undefined, path: string) => {
    kind ??= own;
    if (own && own !== kind) throw new UsageError(`${path} holds ${own}, which cannot be merged with ${kind}`);
  };
  const add = (profile: Profile, path: string) => {
    agreeOn(profile.kind, path);
    sum ??= new ProfileSum(kind);
    sum.add(profile, { adopt: true });
  };
  for (const path of paths.filter(isStoredWindow)) {
    for (const profile of await readStoredWindow(path, paths.length > 1, detail)) add(profile, path);
  }

  let others = paths.filter((path) => !isStoredWindow(path));
  if (kind && KINDS[kind].isLevel && others.length > 0 && paths.length > 1) {
    others = others.slice(-1);
    log.warn(`${kind} is a level, so its snapshots are not added up; using ${others[0]} alone`);
  }
  const tree = new CallTree();
  let [foldedPath, hasUnknown]: [string | undefined, boolean] = [undefined, false];
  const kindBefore = kind;
  for (const path of others) {
    const onFolded = (own?: TypeName) => {
      foldedPath = path;
      hasUnknown ||= !own;
      agreeOn(own, path);
    };
    const profile = await readSourceFile(path, tree, { wanted: statedKind, side, onFolded });
    if (profile) add(profile, path);
  }
  if (!foldedPath) return (sum ?? new ProfileSum(kind)).profile;
  if (kind && !kindBefore && paths.length > 1) {
    if (KINDS[kind].isLevel) return readProfileFiles(paths, kind, detail, side);
    if (hasUnknown && guessedKind(tree) !== kind)
      log.warn(`the files that do not say their kind are taken as ${kind} too`);
  }
  add({ ...emptyProfile(kind ?? guessedKind(tree)), tree, processes: processesInFrames(tree) }, foldedPath);
  return (sum ?? new ProfileSum(kind)).profile;
}

async function readStoredWindow(path: string, maySkip: boolean, detail: Detail): Promise<Profile[]> {
  const { readWindow } = await import('./window-reader.js');
  try {
    return [await readWindow(path.slice(0, -STACKS.length)).load(new CallTree(), detail)];
  } catch (error) {
    if (!maySkip) throw new Failure(`cannot read ${path}: ${messageOf(error)}`);
    log.warn(`skipped ${path}: ${messageOf(error)}`);
    return [];
  }
}
