import { CallTree } from '../profile/call-tree.js';
import { copyStacks, DROP, moveAmounts } from '../profile/copy-tree.js';
import { LOST, processFrames, TRUNCATED } from '../profile/frames.js';
import { processRoots } from '../profile/process-roots.js';
import { type Profile, withTree } from '../profile/profile.js';
import { preorder } from '../profile/tree-order.js';

/** The pid of processes that were pooled by name. */
const POOLED_PID = 0;

/** All but the heaviest processes are pooled as `[0]comm`, so that a fork storm leaves one entry for each program. */
export function withPooledProcesses<P extends Profile>(profile: P, keptProcesses: number): P {
  const totals = profile.tree.totals();
  const ranked = [...processRoots(profile)].sort(([a], [b]) => totals[b] - totals[a]);
  const processes = new Map(
    ranked.slice(0, keptProcesses).map(([, labels]) => [processFrames(labels).join(';'), labels]),
  );
  const tree = new CallTree();
  const moved = new Map<number, () => number>();
  for (const [node, labels] of ranked.slice(keptProcesses)) {
    const pooled = { ...labels, pid: POOLED_PID };
    processes.set(processFrames(pooled).join(';'), pooled);
    moved.set(node, () => tree.path(processFrames(pooled)));
  }
  const placeOf = moveAmounts(profile.tree, tree, copyStacks(profile.tree, tree, undefined, moved));
  return { ...withTree(profile, tree, placeOf), processes: [...processes.values()] };
}

/**
 * Samples the light stacks again, as if at a lower rate, until the tree has at most this many frames. Stacks stay
 * whole, each process keeps its weight exactly, and so does any other frame to within one quantum.
 */
export function resampled<P extends Profile>(profile: P, maxFrames: number): P {
  const source = profile.tree;
  const stacks = preorder(source, 'creation').filter((node) => source.selfOf(node) > 0);
  const groups = groupsOf(source);
  for (let quantum = Math.ceil(source.total / source.size); ; quantum = Math.ceil(quantum * 1.4)) {
    const { weights, waits, lightWeight } = sampleOf(source, stacks, groups, quantum);
    const totals = source.summedUp(weights);
    let frames = 0;
    for (let node = 1; node < totals.length; node++) if (totals[node] > 0) frames++;
    if (frames > maxFrames && quantum <= source.total) continue;

    const tree = new CallTree();
    const placeOf = copyStacks(source, tree);
    for (const node of stacks) if (weights[node] > 0) tree.add(placeOf(node), weights[node], waits[node]);
    // Weight that is sampled twice is mostly the same light weight, so the larger of the two is the nearer figure.
    const accounting = { ...profile.accounting, resampled: Math.max(lightWeight, profile.accounting.resampled ?? 0) };
    return {
      ...profile,
      tree,
      accounting,
      times: undefined,
      wakes: profile.wakes?.moved((node) => (totals[node] > 0 ? placeOf(node) : DROP)),
    };
  }
}

/** For each node, the process or thread that it is in, or the `[lost]` or `[truncated]` directly under one. */
function groupsOf(tree: CallTree): Int32Array {
  const startsGroup = tree.names.map(
    (name, id) => name === LOST || name === TRUNCATED || (name[0] === '[' && tree.frames.kindOf(id) === 'owner'),
  );
  const groups = new Int32Array(tree.size);
  for (let node = 1; node < tree.size; node++) {
    const parent = tree.parentOf(node);
    groups[node] = groups[parent] === parent && startsGroup[tree.nameIdOf(node)] ? node : groups[parent];
  }
  return groups;
}

/** Systematic sampling: light stacks fill their group's bucket in turn, and the one that fills it gets a quantum. */
function sampleOf(tree: CallTree, stacks: Int32Array, groups: Int32Array, quantum: number) {
  const weights = new Float64Array(tree.size);
  const waits = new Float64Array(tree.size);
  const buckets = new Map<number, { weight: number; waits: number; last: number }>();
  let lightWeight = 0;
  for (const node of stacks) {
    if (tree.selfOf(node) >= quantum) {
      weights[node] = tree.selfOf(node);
      waits[node] = tree.eventsOf(node);
      continue;
    }
    const bucket = buckets.get(groups[node]) ?? { weight: 0, waits: 0, last: node };
    buckets.set(groups[node], bucket);
    lightWeight += tree.selfOf(node);
    bucket.weight += tree.selfOf(node);
    bucket.waits += tree.eventsOf(node);
    bucket.last = node;
    if (bucket.weight < quantum) continue;
    weights[node] = quantum;
    waits[node] = bucket.waits;
    bucket.weight -= quantum;
    bucket.waits = 0;
  }
  for (const bucket of buckets.values()) {
    weights[bucket.last] += bucket.weight;
    waits[bucket.last] += bucket.waits;
  }
  return { weights, waits, lightWeight };
}
