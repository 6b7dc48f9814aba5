import { type CallTree, ROOT } from './call-tree.js';
import { type ProcessLabels, processFrames } from './frames.js';
import type { Profile } from './profile.js';

/** Each process by the node of its `[pid]comm` frame. */
export function processRoots({ tree, processes }: Pick<Profile, 'tree' | 'processes'>): Map<number, ProcessLabels> {
  const roots = new Map<number, ProcessLabels>();
  for (const labels of processes) {
    const node = tree.find(processFrames(labels));
    if (node !== undefined) roots.set(node, labels);
  }
  return roots;
}

/** Gives the process that a node is in. */
export function ownersOf(profile: Pick<Profile, 'tree' | 'processes'>): (node: number) => ProcessLabels | undefined {
  const { tree } = profile;
  const roots = processRoots(profile);
  const owners = new Int32Array(tree.size);
  for (const node of roots.keys()) owners[node] = node;
  tree.handDown(owners);
  return (node) => roots.get(owners[node]);
}

/** Gives as much as folded text alone says about its processes: all but the namespace and the systemd service. */
export function processesInFrames(tree: CallTree): ProcessLabels[] {
  const processes: ProcessLabels[] = [];
  const owners = new Map<number, { pod?: string; container?: string }>([[ROOT, {}]]);
  for (let node = 1; node < tree.size; node++) {
    const owner = owners.get(tree.parentOf(node));
    const match = owner && /^\[(Pod|Con|\d+)\](.*)$/.exec(tree.nameOf(node));
    if (!match) continue;
    const [, tag, name] = match;
    if (tag === 'Pod') owners.set(node, { ...owner, pod: name });
    else if (tag === 'Con') owners.set(node, { ...owner, container: name });
    else processes.push({ ...owner, pid: Number(tag), comm: name, service: owner.container ?? name });
  }
  return processes;
}
