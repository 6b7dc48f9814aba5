import { type CallTree, ROOT } from '../profile/call-tree.js';
import { FRAME_KINDS } from '../profile/frames.js';
import { KINDS, type TypeName } from '../profile/kinds.js';
import { heaviestNodes, preorder } from '../profile/tree-order.js';
import { formatCount, formatShare, formatValue, signed, type Unit, unitOf } from '../profile/units.js';

/** This is FNV-1a, so a name has the same colour in every graph. */
export function hashOfName(name: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return hash;
}

/** The frames to draw, as columns of plain numbers. Frame 0 is the root, and each is followed by its callees. */
export interface FlameGraph {
  unit: Unit;
  names: string[];
  /** This holds an index into `FRAME_KINDS` for each name. */
  kinds: number[];
  nameIds: number[];
  depths: number[];
  /** Callees included, also those too light to be listed. */
  totals: number[];
  waits?: number[];
  /** In a comparison, this says how much each frame's total grew. */
  changes?: number[];
  /** This is false when the lightest frames were left out. */
  isWhole: boolean;
}

/** What an SVG can switch to: without idle waits, with own frames, and with both. */
export type GraphViews = Partial<Record<'busy' | 'own' | 'busyOwn', FlameGraph>>;

/** `before` holds each node's earlier weight, for a comparison. */
export function flameGraphOf(
  tree: CallTree,
  kind: TypeName | undefined,
  maxFrames: number,
  before?: Float64Array,
): FlameGraph {
  const totals = tree.totals();
  const chosen = heaviestNodes(totals, maxFrames);
  const nodes = preorder(tree, 'name', chosen);
  const graph: FlameGraph = {
    unit: unitOf(kind),
    names: ['all'],
    kinds: [FRAME_KINDS.indexOf('owner')],
    nameIds: [0],
    depths: [0],
    totals: [totals[ROOT]],
    isWhole: chosen.length < maxFrames,
  };
  const listedIds = new Int32Array(tree.frames.size);
  const path = [ROOT];
  for (let i = 1; i < nodes.length; i++) {
    const node = nodes[i];
    while (path[path.length - 1] !== tree.parentOf(node)) path.pop();
    listedIds[tree.nameIdOf(node)] ||= graph.names.push(tree.nameOf(node)) - 1;
    graph.kinds[listedIds[tree.nameIdOf(node)]] ??= FRAME_KINDS.indexOf(tree.frames.kindOf(tree.nameIdOf(node)));
    graph.nameIds.push(listedIds[tree.nameIdOf(node)]);
    graph.depths.push(path.push(node) - 1);
    graph.totals.push(totals[node]);
  }
  const waits = kind && KINDS[kind].countsWaits && tree.eventTotals();
  if (waits) graph.waits = Array.from(nodes, (node) => waits[node]);
  const earlier = before && tree.summedUp(before);
  if (earlier) graph.changes = Array.from(nodes, (node) => totals[node] - earlier[node]);
  return graph;
}

export function parentsOf({ depths }: FlameGraph): number[] {
  const path: number[] = [];
  return depths.map((depth, frame) => {
    path[depth] = frame;
    return path[depth - 1] ?? 0;
  });
}

/** The weight to the left of each frame. */
export function startsOf({ depths, totals }: FlameGraph): Float64Array {
  const starts = new Float64Array(depths.length);
  const nextAtDepth = [0];
  depths.forEach((depth, frame) => {
    starts[frame] = nextAtDepth[depth];
    nextAtDepth[depth] += totals[frame];
    nextAtDepth[depth + 1] = starts[frame];
  });
  return starts;
}

/** The weight under matching names, given by their ids, within one frame. A match inside another counts once. */
export function matchedWeight(
  { nameIds, depths, totals }: FlameGraph,
  matches: readonly boolean[],
  zoomed = 0,
): number {
  let weight = 0;
  let matchDepth = Infinity;
  for (let frame = zoomed || 1; frame === zoomed || depths[frame] > depths[zoomed]; frame++) {
    if (depths[frame] > matchDepth) continue;
    matchDepth = matches[nameIds[frame]] ? depths[frame] : Infinity;
    if (matches[nameIds[frame]]) weight += totals[frame];
  }
  return weight;
}

export function describeMatches(graph: FlameGraph, matches: readonly boolean[], zoomed: number): string {
  const share = formatShare(matchedWeight(graph, matches, zoomed), graph.totals[zoomed]);
  return `Matched ${graph.isWhole ? '' : 'at least '}${share}${zoomed > 0 ? ' of the zoom' : ''}`;
}

/** Names each frame by its path from the root, so that a zoom outlasts a change of range or filter. */
export function pathKeys({ names, nameIds, depths }: FlameGraph): number[] {
  const hashes = names.map(hashOfName);
  const path = [0];
  return depths.map((depth, frame) => {
    if (depth > 0)
      path[depth] = Math.imul(path[depth - 1] ^ (path[depth - 1] >>> 15) ^ hashes[nameIds[frame]], 0x9e3779b1) >>> 0;
    return path[depth];
  });
}

/** The frame that a URL's `zoom` stands for, or else the root. */
export const frameOfZoom = (keys: number[], zoom: string): number =>
  Math.max(0, keys.indexOf(Number.parseInt(zoom, 36)));

export const zoomOfFrame = (keys: number[], frame: number): string => (frame === 0 ? '' : keys[frame].toString(36));

/** A frame's tooltip: `name (1.20 s, 40.00%, 12 waits)`. */
export function describeFrame({ unit, names, nameIds, totals, waits, changes }: FlameGraph, frame: number): string {
  const facts = [formatValue(totals[frame], unit), formatShare(totals[frame], totals[0])];
  if (waits) facts.push(`${formatCount(waits[frame])} ${waits[frame] === 1 ? 'wait' : 'waits'}`);
  if (changes) facts.push(`change ${signed(changes[frame], formatValue(changes[frame], unit))}`);
  return `${names[nameIds[frame]]} (${facts.join(', ')})`;
}

/** Tests names against typed text, in any case: as it stands, since names hold `[`, `+` and `(`, or as a pattern. */
export function nameMatcher(typed: string): (name: string) => boolean {
  const text = typed.trim();
  const literal = text.toLowerCase();
  let pattern: RegExp | undefined;
  try {
    // `[lost]` or `[Pod]web` is meant as a frame, not as a set of letters.
    pattern = /^_?\[\w+\]/.test(text) ? undefined : new RegExp(text, 'i');
  } catch {
    pattern = undefined;
  }
  return (name) => text !== '' && (name.toLowerCase().includes(literal) || pattern?.test(name) === true);
}
