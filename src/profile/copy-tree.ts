import { type CallTree, ROOT } from './call-tree.js';

/** Leaves a node out, with everything below it. */
export const DROP = -1;

/**
 * Says where a node goes in the target, given where its parent went. `same()` is the child there with the node's
 * own name. Giving `parent` itself removes the frame and keeps its weight and callees.
 */
export type Placement = (node: number, parent: number, same: () => number) => number;

/** Adds the stacks of one tree to another, reshaped. Returns where each node went. */
export function copyTree(source: CallTree, target: CallTree, place: Placement, scale = 1): Int32Array {
  const nameIds = new Int32Array(source.names.length);
  const places = new Int32Array(source.size);
  let node = ROOT;
  const same = (): number => {
    nameIds[source.nameIdOf(node)] ||= target.intern(source.nameOf(node));
    return target.childById(places[source.parentOf(node)], nameIds[source.nameIdOf(node)]);
  };
  for (node = 1; node < source.size; node++) {
    const parent = places[source.parentOf(node)];
    places[node] = parent === DROP ? DROP : place(node, parent, same);
    if (places[node] !== DROP) target.add(places[node], source.selfOf(node) * scale, source.waitsOf(node) * scale);
  }
  return places;
}
