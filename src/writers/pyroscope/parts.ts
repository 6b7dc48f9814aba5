import { keepCompiledCodeOf } from '../../base/v8-flags.js';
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
  /** Its frames are in the window's table, and no two of them have one text. Its nodes are in preorder. */
  tree: CallTree;
  /** The most that it counts for toward the server's limit. Folded text takes no more than that. */
  bytes: number;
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

function bySeries(aggregation: Aggregation, naming: Naming, scale: number): SeriesTree {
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
    if (weight > 0) tree.add(placeOf(samples.get(row, SAMPLE.node)), weight * scale, samples.get(row, SAMPLE.events));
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

/** Takes a series' stacks in preorder, so that each line shares most of its frames with the one before. */
class PartFiller {
  private part?: Part;
  private stacks = 0;
  /**
   * For each depth of the stack under way, these hold its node in the source, its node in the part, and the line's length
   * so far.
   */
  private readonly path: number[] = [];
  private readonly places = [ROOT];
  private readonly lineBytes = [0];
  private depth = 0;
  /** The part has the stack's frames down to this depth. */
  private placedDepth = 0;
  /** A name counts once in a part. This holds the number of the last part that had each frame. */
  private readonly lastParts: Int32Array;
  private parts = 0;

  constructor(
    private readonly source: SeriesTree,
    private readonly isText: boolean,
  ) {
    this.lastParts = new Int32Array(source.tree.frames.size);
  }

  /** Takes nodes from this index on, until a part is full or its series ends. Returns the part, and the next index. */
  fill(nodes: Int32Array, from: number): [Part, number] {
    const { tree, seriesAt } = this.source;
    const series = seriesAt.get(nodes[from]);
    if (series !== undefined) [this.path[0], this.depth] = [nodes[from], 0];
    const index = series === undefined ? (this.part?.index ?? 0) + 1 : 0;
    const part = { series: series ?? this.part?.series ?? '', index, tree: new CallTree(tree.frames), bytes: 0 };
    [this.part, this.stacks, this.placedDepth] = [part, 0, 0];
    this.parts++;
    let next = series === undefined ? from : from + 1;
    while (next < nodes.length && tree.parentOf(nodes[next]) !== ROOT && this.add(part, nodes[next])) next++;
    return [part, next];
  }

  /** Returns false if the part has no room for the stack that ends at this node. */
  private add(part: Part, node: number): boolean {
    const { path, places, lineBytes, lastParts } = this;
    const { tree } = this.source;
    while (path[this.depth] !== tree.parentOf(node)) this.depth--;
    this.placedDepth = Math.min(this.placedDepth, this.depth);
    const depth = ++this.depth;
    path[depth] = node;
    lineBytes[depth] = lineBytes[depth - 1] + bytesOf(tree.frames, tree.nameIdOf(node));
    if (tree.selfOf(node) === 0) return true;

    const bytes = part.bytes + BYTES_PER_STACK + Math.max(this.isText ? lineBytes[depth] : 0, depth * BYTES_PER_FRAME);
    if (this.stacks === MAX_STACKS || bytes + lineBytes[depth] + depth * BYTES_PER_NAME > MAX_PART_BYTES) return false;
    part.bytes = bytes;
    for (let at = this.placedDepth + 1; at <= depth; at++) {
      const id = tree.nameIdOf(path[at]);
      places[at] = part.tree.append(places[at - 1], id);
      if (lastParts[id] !== this.parts) part.bytes += lineBytes[at] - lineBytes[at - 1] + BYTES_PER_NAME;
      lastParts[id] = this.parts;
    }
    this.placedDepth = depth;
    this.stacks++;
    part.tree.add(places[depth], tree.selfOf(node), tree.eventsOf(node));
    return true;
  }
}

keepCompiledCodeOf(new PartFiller({ tree: new CallTree(), seriesAt: new Map() }, true));

/** Divides an aggregation by series, and each series into parts within the server's limits. Weights are times `scale`. */
export function* splitAggregation(
  aggregation: Aggregation,
  naming: Naming,
  { isText, scale }: { isText: boolean; scale: number },
): Generator<Part> {
  const source = bySeries(aggregation, naming, scale);
  const { tree } = source;
  const nodes = preorder(
    tree,
    'creation',
    shortenLongStacks(tree) ? heaviestNodes(tree.totals(), Infinity) : undefined,
  );
  const filler = new PartFiller(source, isText);
  for (let next = 1; next < nodes.length; ) {
    const [part, end] = filler.fill(nodes, next);
    yield part;
    next = end;
  }
}
