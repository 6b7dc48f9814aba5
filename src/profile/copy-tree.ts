import { type CallTree, ROOT } from './call-tree.js';

/** Leaves a node out, with everything below it. */
export const DROP = -1;

/** Where each node of one tree went in another. */
export type Places = (node: number) => number;

/**
 * Says where a node goes in the target, given where its parent went. `same()` is the child there with the node's
 * own frame. Giving `parent` itself removes the frame and keeps its weight and callees.
 */
export type Placement = (node: number, parent: number, same: () => number) => number;

/** Adds the stacks of one tree to another, reshaped. Returns where each node went. */
export function copyTree(source: CallTree, target: CallTree, place: Placement, scale = 1): Int32Array {
  const frameIds = new Int32Array(source.names.length);
  const places = new Int32Array(source.size);
  let node = ROOT;
  const same = (): number => {
    frameIds[source.nameIdOf(node)] ||= target.frames.adopt(source.frames, source.nameIdOf(node));
    return target.childById(places[source.parentOf(node)], frameIds[source.nameIdOf(node)]);
  };
  for (node = 1; node < source.size; node++) {
    const parent = places[source.parentOf(node)];
    places[node] = parent === DROP ? DROP : place(node, parent, same);
    if (places[node] !== DROP) target.add(places[node], source.selfOf(node) * scale, source.eventsOf(node) * scale);
  }
  return places;
}

/**
 * Copies a node and its callers when it is first asked for, without weight. `frameFor` gives the target's frame for one
 * of the source's, or 0 to leave it out. `moved` gives the places of nodes that go elsewhere, with their callees.
 */
export function copyStacks(
  source: CallTree,
  target: CallTree,
  frameFor: (id: number) => number = (id) => target.frames.adopt(source.frames, id),
  moved?: Map<number, () => number>,
): Places {
  const frameIds = new Int32Array(source.names.length).fill(DROP);
  const places = new Int32Array(source.size).fill(DROP, ROOT + 1);
  const path: number[] = [];
  return (end) => {
    for (let node = end; places[node] === DROP; node = source.parentOf(node)) {
      const place = moved?.get(node)?.();
      if (place !== undefined) {
        places[node] = place;
        break;
      }
      path.push(node);
    }
    for (let node = path.pop(); node !== undefined; node = path.pop()) {
      const id = source.nameIdOf(node);
      if (frameIds[id] === DROP) frameIds[id] = frameFor(id);
      const parent = places[source.parentOf(node)];
      places[node] = frameIds[id] === 0 ? parent : target.childById(parent, frameIds[id]);
    }
    return places[end];
  };
}
