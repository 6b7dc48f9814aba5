import type { NodeRun } from '../../formats/folded-writer.js';
import { type Aggregation, SAMPLE, weightsByOwner } from '../../profile/aggregation.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { copyStacks } from '../../profile/copy-tree.js';
import type { FrameTable } from '../../profile/frame-table.js';
import { TRUNCATED } from '../../profile/frames.js';
import { heaviestNodes, preorder } from '../../profile/tree-order.js';
import type { Naming } from './series.js';

// The server's default limits.
const MAX_STACKS = 16_000;
/** It cuts the leaves off a deeper stack. */
const MAX_DEPTH = 1000;
/** It silently ignores a line of 64 KiB, and all that follow. */
export const MAX_LINE_BYTES = 64_000;
/** It never accepts more than its burst of 2 MB, counted after it has converted the body to pprof. */
const MAX_PART_BYTES = 1_900_000;

// Upper bounds on what pprof spends beside the names.
const BYTES_PER_STACK = 32;
const BYTES_PER_FRAME = 3;
const BYTES_PER_NAME = 48;

/** One upload's worth of a series. */
export interface Part {
  series: string;
  /** It counts the parts of the series from 0. */
  index: number;
  /** All parts share it. Its frames are in the window's table, and no two of them have one text. */
  tree: CallTree;
  stacks: NodeRun;
  /** The most that it counts for toward the server's limit. Folded text takes no more than that. */
  bytes: number;
}

interface Form {
  /** Folded text has no counts of events, which pprof has. */
  isText: boolean;
  /** Weights are multiplied by this. */
  scale: number;
}

/** An aggregation's stacks as they are uploaded. Each child of the root stands for a series, and is no frame. */
interface SeriesTree {
  tree: CallTree;
  seriesAt: Map<number, string>;
}

const bytesOf = (frames: FrameTable, id: number): number => frames.texts.lengthOf(frames.textIdOf(id)) + 1;

/** Gives the nodes of the processes that have samples, heaviest first. The root stands for no process. */
function rankedOwners(aggregation: Aggregation): number[] {
  const sampled = [...weightsByOwner(aggregation)].filter(([, { weight }]) => weight > 0);
  return sampled.sort(([, one], [, other]) => other.weight - one.weight).map(([node]) => node);
}

function bySeries(aggregation: Aggregation, naming: Naming, { isText, scale }: Form): SeriesTree {
  const { kind, host, window, samples, owners } = aggregation;
  const { frames } = window;
  const tree = new CallTree(frames);
  tree.reserve(window.size);
  const [tops, roots] = [new Map<string, number>(), new Map<number, () => number>()];
  for (const node of rankedOwners(aggregation)) {
    const { series, rootFrames } = naming.destinationOf(kind, host, owners.get(node));
    const top = tops.get(series) ?? tree.append(ROOT, 0);
    const root = tree.path(rootFrames, top);
    tops.set(series, top);
    roots.set(node, () => root);
  }
  const firstWithText = new Int32Array(frames.texts.size);
  const placeOf = copyStacks(window, tree, (id) => (firstWithText[frames.textIdOf(id)] ||= id), roots);
  for (let row = 0; row < samples.count; row++) {
    const weight = samples.get(row, SAMPLE.weight);
    const events = isText ? 0 : samples.get(row, SAMPLE.events);
    if (weight > 0) tree.add(placeOf(samples.get(row, SAMPLE.node)), weight * scale, events);
  }
  return { tree, seriesAt: new Map([...tops].map(([series, top]) => [top, series])) };
}

/** Moves a stack's amounts to one that has the outer and the inner frames that fit in a line, and `[truncated]` between. */
function shorten(tree: CallTree, end: number): void {
  const fitting = (candidates: number[]): number[] => {
    let bytes = TRUNCATED.length;
    return candidates.slice(0, MAX_DEPTH / 2 - 1).filter((id) => {
      bytes += bytesOf(tree.frames, id);
      return bytes <= MAX_LINE_BYTES / 2;
    });
  };
  const innermostFirst: number[] = [];
  let top = end;
  for (; tree.parentOf(top) !== ROOT; top = tree.parentOf(top)) innermostFirst.push(tree.nameIdOf(top));
  const outer = fitting(innermostFirst.toReversed());
  const inner = fitting(innermostFirst.slice(0, innermostFirst.length - outer.length)).reverse();
  const place = [...outer, tree.intern(TRUNCATED), ...inner].reduce((node, id) => tree.childById(node, id), top);
  const [weight, events] = [tree.selfOf(end), tree.eventsOf(end)];
  tree.add(end, -weight, -events);
  tree.add(place, weight, events);
}

/** Returns whether any stack was too long. */
function shortenLongStacks(tree: CallTree): boolean {
  const { size, frames } = tree;
  const [depths, bytes] = [new Int32Array(size), new Int32Array(size)];
  let isAnyLong = false;
  for (let node = 1; node < size; node++) {
    const parent = tree.parentOf(node);
    if (parent === ROOT) continue;
    depths[node] = depths[parent] + 1;
    bytes[node] = bytes[parent] + bytesOf(frames, tree.nameIdOf(node));
    if (tree.selfOf(node) === 0 || (depths[node] <= MAX_DEPTH && bytes[node] <= MAX_LINE_BYTES)) continue;
    shorten(tree, node);
    isAnyLong = true;
  }
  return isAnyLong;
}

/** Divides nodes that are in preorder into runs within the server's limits, none of which has two series. */
function* partsOf({ tree, seriesAt }: SeriesTree, nodes: Int32Array, isText: boolean): Generator<Part> {
  const { frames } = tree;
  // For each depth of the stack under way, these hold its node and the line's length so far.
  const [path, lineBytes] = [[ROOT], [0]];
  // A name counts once in a part. This holds where the last part that had each frame began.
  const lastParts = new Int32Array(frames.size);
  let [depth, index] = [0, 0];

  /** Returns the index at which the part is full, and its size. */
  const fill = (from: number): [until: number, bytes: number] => {
    let [at, bytes, stacks, countedDepth] = [from, 0, 0, 0];
    for (; at < nodes.length && tree.parentOf(nodes[at]) !== ROOT; at++) {
      const node = nodes[at];
      while (path[depth] !== tree.parentOf(node)) depth--;
      countedDepth = Math.min(countedDepth, depth);
      path[++depth] = node;
      lineBytes[depth] = lineBytes[depth - 1] + bytesOf(frames, tree.nameIdOf(node));
      if (tree.selfOf(node) === 0) continue;
      const stackBytes = BYTES_PER_STACK + Math.max(isText ? lineBytes[depth] : 0, depth * BYTES_PER_FRAME);
      const mostBytes = bytes + stackBytes + lineBytes[depth] + depth * BYTES_PER_NAME;
      if (stacks++ === MAX_STACKS || mostBytes > MAX_PART_BYTES) break;
      for (bytes += stackBytes; countedDepth < depth; ) {
        const id = tree.nameIdOf(path[++countedDepth]);
        if (lastParts[id] !== from) bytes += bytesOf(frames, id) + BYTES_PER_NAME;
        lastParts[id] = from;
      }
    }
    return [at, bytes];
  };

  for (let from = 1; from < nodes.length; index++) {
    if (tree.parentOf(nodes[from]) === ROOT) [path[0], depth, index] = [nodes[from++], 0, 0];
    const [until, bytes] = fill(from);
    const stacks = { top: path[0], nodes: nodes.subarray(from, until) };
    yield { series: seriesAt.get(path[0]) ?? '', index, tree, stacks, bytes };
    from = until;
  }
}

/** Divides an aggregation by series, and each series into parts within the server's limits. */
export function splitAggregation(aggregation: Aggregation, naming: Naming, form: Form): Iterable<Part> {
  const source = bySeries(aggregation, naming, form);
  const { tree } = source;
  const nodes = preorder(
    tree,
    'creation',
    shortenLongStacks(tree) ? heaviestNodes(tree.totals(), Infinity) : undefined,
  );
  return partsOf(source, nodes, form.isText);
}
