// The one way to derive a tree from another.

import { type CallTree, ROOT } from './call-tree.js';

/** A place that leaves a node out. */
export const DROP = -1;

/** Where each node of one tree went in another. */
export type Places = (node: number) => number;

/** Gives the target's frame for one of the source's, or several, or 0 to leave it out. It is asked once for each. */
export type FrameMapping = (id: number) => number | number[];

/**
 * Copies a node and its callers when it is first asked for, without weight. `moved` gives the places of nodes that go
 * elsewhere, with their callees.
 */
export function copyStacks(
  source: CallTree,
  target: CallTree,
  frameFor: FrameMapping = (id) => target.frames.adopt(source.frames, id),
  moved?: Map<number, () => number>,
): Places {
  // Both hold one more than they mean, so that their pages stay untouched until they are needed.
  const [frameIds, places] = [new Int32Array(source.frames.size), new Int32Array(source.size)];
  const runs: number[][] = [];
  const path: number[] = [];
  // Asking the map about every node would take longer than the copying.
  const isMoved = new Uint8Array(moved ? source.size : 0);
  for (const node of moved?.keys() ?? []) isMoved[node] = 1;
  places[ROOT] = (moved?.get(ROOT)?.() ?? ROOT) + 1;
  return (end) => {
    let depth = 0;
    let node = end;
    for (; places[node] === 0; node = source.parentOf(node)) {
      const place = moved && isMoved[node] === 1 ? moved.get(node)?.() : undefined;
      if (place !== undefined) {
        places[node] = place + 1;
        break;
      }
      path[depth++] = node;
    }
    let place = places[node] - 1;
    while (depth > 0) {
      node = path[--depth];
      const id = source.nameIdOf(node);
      if (frameIds[id] === 0) {
        const found = frameFor(id);
        frameIds[id] = typeof found === 'number' ? found + 1 : -runs.push(found);
      }
      if (frameIds[id] > 1) place = target.childById(place, frameIds[id] - 1);
      else if (frameIds[id] < 0) for (const each of runs[-frameIds[id] - 1]) place = target.childById(place, each);
      places[node] = place + 1;
    }
    return place;
  };
}

/** Adds each stack's amounts to the node that it goes to. */
export function moveAmounts(source: CallTree, target: CallTree, placeOf: Places = copyStacks(source, target)): Places {
  for (let node = 1; node < source.size; node++) {
    const weight = source.selfOf(node);
    if (weight !== 0 || source.eventsOf(node) !== 0) target.add(placeOf(node), weight, source.eventsOf(node));
  }
  return placeOf;
}
