import { valueAtRank } from '../base/typed-arrays.js';
import { type CallTree, ROOT } from './call-tree.js';

/** Siblings by name, or in the order they were made, which is cheaper. */
export type SiblingOrder = 'name' | 'creation';

/**
 * Nodes with each before its children and each subtree in one run, starting at the root.
 * `nodes` ascends, leaves out the root, and holds the parent of each of its members; the default is all.
 */
export function preorder(tree: CallTree, order: SiblingOrder, nodes: Int32Array = allNodes(tree)): Int32Array {
  const { length } = nodes;
  const places = new Int32Array(tree.size);
  for (let i = length - 1; i >= 0; i--) places[tree.parentOf(nodes[i])] += ++places[nodes[i]];

  // `places` turns from each subtree's size into its offset from its parent, and then into its position.
  const taken = new Int32Array(tree.size);
  const siblings = order === 'name' ? sortedByName(tree, nodes) : nodes;
  for (let i = 0; i < length; i++) {
    const parent = tree.parentOf(siblings[i]);
    const size = places[siblings[i]];
    places[siblings[i]] = taken[parent] + 1;
    taken[parent] += size;
  }
  places[ROOT] = 0;
  const ordered = new Int32Array(length + 1);
  for (let i = 0; i < length; i++) {
    places[nodes[i]] += places[tree.parentOf(nodes[i])];
    ordered[places[nodes[i]]] = nodes[i];
  }
  return ordered;
}

/** Gives at most `limit` of the nodes with weight, ascending, without the root. No node is chosen without its parent. */
export function heaviestNodes(totals: Float64Array, limit: number): Int32Array {
  const { length } = totals;
  const threshold = length - 1 > limit ? Math.max(0, valueAtRank(totals, length - 1 - limit)) : 0;
  let above = 0;
  for (let node = 1; node < length; node++) if (totals[node] > threshold) above++;
  let ties = threshold > 0 ? limit - above : 0;
  const nodes = new Int32Array(above + ties);
  let count = 0;
  for (let node = 1; node < length; node++) {
    if (totals[node] > threshold || (totals[node] === threshold && ties-- > 0)) nodes[count++] = node;
  }
  return nodes.subarray(0, count);
}

function allNodes(tree: CallTree): Int32Array {
  const nodes = new Int32Array(tree.size - 1);
  for (let node = 1; node < tree.size; node++) nodes[node - 1] = node;
  return nodes;
}

/** Siblings are then in order, though not side by side. Most nodes have none, and are left where they are. */
function sortedByName(tree: CallTree, nodes: Int32Array): Int32Array {
  const [sorted, lastChild, siblingBefore] = [
    nodes.slice(),
    new Int32Array(tree.size),
    new Int32Array(nodes.length + 1),
  ];
  for (let i = 0; i < nodes.length; i++) {
    siblingBefore[i + 1] = lastChild[tree.parentOf(nodes[i])];
    lastChild[tree.parentOf(nodes[i])] = i + 1;
  }
  const byName = (a: number, b: number) =>
    tree.nameOf(a) < tree.nameOf(b) ? -1 : Number(tree.nameOf(a) > tree.nameOf(b)) || a - b;
  for (let last = 1; last <= nodes.length; last++) {
    if (siblingBefore[last] === 0 || lastChild[tree.parentOf(nodes[last - 1])] !== last) continue;
    const siblings: number[] = [];
    for (let at = last; at > 0; at = siblingBefore[at]) siblings.push(nodes[at - 1]);
    siblings.sort(byName);
    for (let at = last, rank = siblings.length; at > 0; at = siblingBefore[at]) sorted[at - 1] = siblings[--rank];
  }
  return sorted;
}
