// The views that an SVG makes by itself, from the frames that it lists. It has no call tree, which would double its script.
import type { FlameGraph } from './flame-graph.js';

/** An inverted graph has many times the frames, so those lighter than this share are left out. */
const MIN_INVERTED_SHARE = 1 / 20_000;

export interface GraphView {
  hidesIdle: boolean;
  isOwn: boolean;
  isInverted: boolean;
}

/** Each frame's own part of its total, and of its waits. */
interface Selves {
  weights: number[];
  waits?: number[];
}

export function parentsOf({ depths }: FlameGraph): number[] {
  const path: number[] = [];
  return depths.map((depth, frame) => {
    path[depth] = frame;
    return path[depth - 1] ?? 0;
  });
}

function selvesOf(graph: FlameGraph, parents: number[], { hidesIdle, isOwn }: GraphView): Selves {
  const { totals, idle, ranks, nameIds } = graph;
  const ownPartOf = (values: number[]) => {
    const own = [...values];
    for (let frame = 1; frame < values.length; frame++) own[parents[frame]] -= values[frame];
    return own;
  };
  const weights = ownPartOf(hidesIdle && idle ? totals.map((total, frame) => total - idle[frame]) : totals);
  // Where frames were left out, the waits that are idle cannot be told from the others.
  const waits = graph.waits && (graph.isWhole || !hidesIdle) ? ownPartOf(graph.waits) : undefined;
  const cuts = [0];
  for (let frame = 1; frame < totals.length; frame++) {
    if (waits && weights[frame] === 0) waits[frame] = 0;
    const above = cuts[parents[frame]];
    cuts[frame] = isOwn && ranks && ranks[nameIds[frame]] < ranks[nameIds[above]] ? above : frame;
    for (const values of cuts[frame] === frame ? [] : [weights, waits ?? []]) {
      values[cuts[frame]] += values[frame];
      values[frame] = 0;
    }
  }
  return { weights, waits };
}

function upright(graph: FlameGraph, parents: number[], { weights, waits }: Selves): Partial<FlameGraph> {
  for (let frame = weights.length - 1; frame > 0; frame--) {
    weights[parents[frame]] += weights[frame];
    if (waits) waits[parents[frame]] += waits[frame];
  }
  const kept = (values: number[]) => values.filter((_, frame) => frame === 0 || weights[frame] > 0);
  return {
    nameIds: kept(graph.nameIds),
    depths: kept(graph.depths),
    totals: kept(weights),
    waits: waits && kept(waits),
  };
}

function inverted({ names, nameIds, isWhole }: FlameGraph, parents: number[], selves: Selves): Partial<FlameGraph> {
  const made = {
    nameIds: [] as number[],
    depths: [] as number[],
    totals: [] as number[],
    waits: [] as number[],
    isWhole,
  };
  const ends = selves.weights.flatMap((weight, frame) => (weight > 0 ? frame : []));
  /** For the stack that ends at each frame, the next of its frames to place. */
  const cursors = [...nameIds.keys()];
  const pending = [{ nameId: 0, depth: 0, ends }];
  for (let group = pending.pop(); group; group = pending.pop()) {
    const { nameId, depth, ends: own } = group;
    const sumOf = (values: number[] = []) => own.reduce((sum, end) => sum + (values[end] ?? 0), 0);
    const total = sumOf(selves.weights);
    if (total < MIN_INVERTED_SHARE * made.totals[0]) {
      made.isWhole = false;
      continue;
    }
    made.nameIds.push(nameId);
    made.depths.push(depth);
    made.totals.push(total);
    made.waits.push(sumOf(selves.waits));
    const callers = new Map<number, number[]>();
    for (const end of own.filter((each) => cursors[each] !== 0)) {
      const callerId = nameIds[cursors[end]];
      if (!callers.get(callerId)?.push(end)) callers.set(callerId, [end]);
      cursors[end] = parents[cursors[end]];
    }
    for (const [callerId, stacks] of [...callers].sort(([a], [b]) => (names[a] < names[b] ? 1 : -1)))
      pending.push({ nameId: callerId, depth: depth + 1, ends: stacks });
  }
  return { ...made, waits: selves.waits && made.waits };
}

export function graphInView(graph: FlameGraph, view: GraphView): FlameGraph {
  if (!Object.values(view).includes(true)) return graph;
  const parents = parentsOf(graph);
  const shape = (view.isInverted ? inverted : upright)(graph, parents, selvesOf(graph, parents, view));
  return { ...graph, idle: undefined, ...shape };
}
