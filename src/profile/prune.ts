import { CallTree, ROOT } from './call-tree.js';
import { copyTree, DROP } from './copy-tree.js';
import { classOf, PRUNED, processFrames } from './frames.js';
import { processRoots } from './process-roots.js';
import type { Profile } from './profile.js';
import { heaviestNodes } from './tree-order.js';

/** The pid of processes that were pooled by name. */
const POOLED_PID = 0;

/** All but the heaviest processes are pooled as `[0]comm`, so that a fork storm leaves one entry for each program. */
export function withPooledProcesses<P extends Profile>(profile: P, keptProcesses: number): P {
  const totals = profile.tree.totals();
  const ranked = [...processRoots(profile)].sort(([a], [b]) => totals[b] - totals[a]);
  const light = new Map(ranked.slice(keptProcesses));
  const processes = new Map(
    ranked.slice(0, keptProcesses).map(([, labels]) => [processFrames(labels).join(';'), labels]),
  );
  const tree = new CallTree();
  copyTree(profile.tree, tree, (node, _parent, same) => {
    const labels = light.get(node);
    if (!labels) return same();
    const pooled = { ...labels, pid: POOLED_PID };
    processes.set(processFrames(pooled).join(';'), pooled);
    return tree.path(processFrames(pooled));
  });
  return { ...profile, tree, processes: [...processes.values()] };
}

/** Keeps the heaviest frames. The weight of the rest goes to a `[pruned]` frame under the nearest caller kept. */
export function pruned(source: CallTree, keptFrames: number): CallTree {
  const totals = source.totals();
  const kept = new Uint8Array(source.size);
  kept[ROOT] = 1;
  for (const node of heaviestNodes(totals, keptFrames)) kept[node] = 1;
  // Filters and headers read these frames, so they stay however light they are.
  const isStructure = source.names.map((name) => classOf(name) === 'owner' || classOf(name) === 'marker');
  const tree = new CallTree();
  copyTree(source, tree, (node, parent, same) => {
    if (totals[node] === 0) return DROP;
    if (!kept[source.parentOf(node)]) return parent;
    if (isStructure[source.nameIdOf(node)]) kept[node] = 1;
    return kept[node] ? same() : tree.child(parent, PRUNED);
  });
  return tree;
}
