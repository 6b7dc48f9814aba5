import { type CallTree, ROOT } from '../profile/call-tree.js';
import { heaviestNodes } from '../profile/tree-order.js';

export interface FunctionWeights {
  name: string;
  /** Stacks that end in the function. */
  self: number;
  /** Stacks that hold it, each once however often it recurs. */
  total: number;
}

/** Gives the self and total weights by name id. It walks down the tree, and keeps count of the names on its path. */
function weightsByName(tree: CallTree, weights?: Float64Array): { selves: Float64Array; totals: Float64Array } {
  const [firstChild, nextSibling] = [new Int32Array(tree.size), new Int32Array(tree.size)];
  linkChildren(tree, firstChild, nextSibling);
  const [selves, totals] = [new Float64Array(tree.frames.size), new Float64Array(tree.frames.size)];
  const timesOnPath = new Int32Array(tree.frames.size);
  const path: number[] = [];
  const below: number[] = [];
  for (let node = firstChild[ROOT], depth = 0; node !== ROOT; ) {
    path[depth] = node;
    below[depth++] = weights ? weights[node] : tree.selfOf(node);
    selves[tree.nameIdOf(node)] += below[depth - 1];
    timesOnPath[tree.nameIdOf(node)]++;
    for (node = firstChild[node]; node === ROOT && depth > 0; node = nextSibling[path[depth]]) {
      const nameId = tree.nameIdOf(path[--depth]);
      if (--timesOnPath[nameId] === 0) totals[nameId] += below[depth];
      if (depth > 0) below[depth - 1] += below[depth];
    }
  }
  return { selves, totals };
}

function linkChildren(tree: CallTree, firstChild: Int32Array, nextSibling: Int32Array): void {
  for (let node = tree.size - 1; node > 0; node--) {
    nextSibling[node] = firstChild[tree.parentOf(node)];
    firstChild[tree.parentOf(node)] = node;
  }
}

/**
 * Lists the functions, heaviest self first. Pods, processes and threads are listed only where a stack ends at one. With a
 * `limit`, it lists only that many of the heaviest by self, and as many by total.
 */
export function functionsOf(tree: CallTree, weights?: Float64Array, limit = Infinity): FunctionWeights[] {
  const { selves, totals } = weightsByName(tree, weights);
  for (let id = 0; id < totals.length; id++) {
    if (totals[id] > 0 && selves[id] === 0 && tree.names[id][0] === '[' && tree.frames.kindOf(id) === 'owner')
      totals[id] = 0;
  }
  const ids =
    totals.length > limit ? new Set([...heaviestNodes(selves, limit), ...heaviestNodes(totals, limit)]) : totals.keys();
  return [...ids]
    .filter((id) => totals[id] > 0)
    .map((id) => ({ name: tree.names[id], self: selves[id], total: totals[id] }))
    .sort((a, b) => b.self - a.self || b.total - a.total || (a.name < b.name ? -1 : 1));
}
