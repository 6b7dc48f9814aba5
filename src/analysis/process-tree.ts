import { CallTree } from '../profile/call-tree.js';
import { copyStacks, moveAmounts } from '../profile/copy-tree.js';
import { type ProcessLabels, processFrames } from '../profile/frames.js';
import { processRoots } from '../profile/process-roots.js';
import { type Profile, withTree } from '../profile/profile.js';

/** A script that starts itself without end would otherwise make a stack of each step. */
const MAX_GENERATIONS = 256;

/** What one process ran, between two execs. */
export interface Program {
  pid: number;
  command: string;
  parent?: Program;
}

export interface Ancestry {
  /** Gives nothing if the program is not known, or if two processes had this pid and name. */
  programOf(pid: number, comm: string): Program | undefined;
}

/** Puts each process under its parent. `strays` counts those that stay at the root because they are not known. */
export function nested<P extends Profile>(profile: P, ancestry: Ancestry): { profile: P; strays: number } {
  const tree = new CallTree();
  const [tops, moved] = [new Map<number, ProcessLabels>(), new Map<number, () => number>()];
  let strays = 0;
  for (const [node, labels] of processRoots(profile)) {
    const line: ProcessLabels[] = [];
    for (let at = ancestry.programOf(labels.pid, labels.comm); at && line.length < MAX_GENERATIONS; at = at.parent)
      line.unshift({ pid: at.pid, comm: at.command, service: at.command.split(' ')[0] });
    if (line.length === 0) strays++;
    const top = { ...labels, ...line[0] };
    const topNode = tree.path(processFrames(top));
    tops.set(topNode, top);
    moved.set(node, () => tree.path(line.slice(1).flatMap(processFrames), topNode));
  }
  const placeOf = moveAmounts(profile.tree, tree, copyStacks(profile.tree, tree, undefined, moved));
  return { profile: { ...withTree(profile, tree, placeOf), processes: [...tops.values()] }, strays };
}
