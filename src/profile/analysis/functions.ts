import { type CallTree, ROOT } from '../call-tree.js';
import { preorder } from '../tree-order.js';

export interface FunctionWeights {
  name: string;
  /** Stacks that end in the function. */
  self: number;
  /** Stacks that hold it, each once however often it recurs. */
  total: number;
}

/** Heaviest self first. Pods, processes and threads are listed only where a stack ends at one. */
export function functionsOf(tree: CallTree, weights?: Float64Array): FunctionWeights[] {
  const nodeTotals = weights ? tree.summedUp(weights) : tree.totals();
  const selves = new Float64Array(tree.names.length);
  const totals = new Float64Array(tree.names.length);
  const timesOnPath = new Int32Array(tree.names.length);
  let last = ROOT;
  const nodes = preorder(tree, 'creation');
  for (let i = 1; i < nodes.length; i++) {
    const node = nodes[i];
    for (; last !== tree.parentOf(node); last = tree.parentOf(last)) timesOnPath[tree.nameIdOf(last)]--;
    last = node;
    const nameId = tree.nameIdOf(node);
    selves[nameId] += weights ? weights[node] : tree.selfOf(node);
    if (timesOnPath[nameId]++ === 0) totals[nameId] += nodeTotals[node];
  }
  return tree.names
    .map((name, id) => ({ name, self: selves[id], total: totals[id] }))
    .filter(
      ({ name, self, total }, id) =>
        self > 0 || (total > 0 && !(name[0] === '[' && tree.frames.kindOf(id) === 'owner')),
    )
    .sort((a, b) => b.self - a.self || b.total - a.total || (a.name < b.name ? -1 : 1));
}
