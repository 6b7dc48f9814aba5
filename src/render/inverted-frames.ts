// An SVG inverts its graph by itself, from the frames that it lists. It has no call tree, which would double its script.
import { type FlameGraph, parentsOf } from './flame-graph.js';

/** An inverted graph has many times the frames, so those lighter than this share are left out. */
const MIN_SHARE = 1 / 20_000;

export function invertedFrames(graph: FlameGraph): FlameGraph {
  const { names, nameIds, totals, waits } = graph;
  const parents = parentsOf(graph);
  const [selves, ownWaits] = [totals, waits ?? []].map((values) => {
    const own = [...values];
    for (let frame = 1; frame < values.length; frame++) own[parents[frame]] -= values[frame];
    return own;
  });
  const made: FlameGraph = { ...graph, nameIds: [], depths: [], totals: [], waits: waits && [] };
  /** For the stack that ends at each frame, the next of its frames to place. */
  const cursors = [...nameIds.keys()];
  const pending = [{ nameId: 0, depth: 0, ends: selves.flatMap((weight, frame) => (weight > 0 ? frame : [])) }];
  for (let group = pending.pop(); group; group = pending.pop()) {
    const { nameId, depth, ends } = group;
    const sumOf = (values: number[]) => ends.reduce((sum, end) => sum + values[end], 0);
    if (sumOf(selves) < MIN_SHARE * totals[0]) {
      made.isWhole = false;
      continue;
    }
    made.nameIds.push(nameId);
    made.depths.push(depth);
    made.totals.push(sumOf(selves));
    made.waits?.push(sumOf(ownWaits));
    const callers = new Map<number, number[]>();
    for (const end of ends.filter((each) => cursors[each] !== 0)) {
      const callerId = nameIds[cursors[end]];
      if (!callers.get(callerId)?.push(end)) callers.set(callerId, [end]);
      cursors[end] = parents[cursors[end]];
    }
    for (const [callerId, stacks] of [...callers].sort(([a], [b]) => (names[a] < names[b] ? 1 : -1)))
      pending.push({ nameId: callerId, depth: depth + 1, ends: stacks });
  }
  return made;
}
