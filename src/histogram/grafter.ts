import { CallTree, ROOT } from '../profile/call-tree.js';
import type { Places } from '../profile/copy-tree.js';
import { type FunctionRow, TRUNCATED, UNKNOWN } from '../profile/frames.js';

/** A process, or one of its threads. Its key is the same in every period. */
export interface StackRoot {
  key: string;
  node: number;
  /** Some of its stacks were cut as a file's table was not yet built, which may leave them a single frame. */
  wasEarly?: boolean;
}

interface Period {
  tree: CallTree;
  roots: StackRoot[];
}

/** Where the fragments that start with one pair of frames belong, in the index of whole stacks. */
interface Anchor {
  /** The last caller that all matches share, or `NONE`. */
  node: number;
  /** The matches differ below that caller. */
  isAmbiguous: boolean;
  /** It is for a fragment's first frame, rather than its second. */
  isLone?: boolean;
}

interface Grafted {
  tree: CallTree;
  grafted: number;
  /** Absent when nothing was grafted, and the tree is the one given. */
  placeOf?: Places;
}

const NONE = -1;
const MAX_PERIODS = 3;
const MAX_REMEMBERED_BYTES = 4 << 20;
const NODE_BYTES = 40;
const NAME_BYTES = 100;

/** The whole stacks of the wanted roots from all periods, each root a child of the top named by its key. */
interface Index {
  index: CallTree;
  /** By node, since two programs have different functions of one name. */
  rows: FunctionRow[];
}

function indexOf(periods: Period[], wantedKeys: Set<string>): Index {
  const [index, rows] = [new CallTree(), [] as FunctionRow[]];
  for (const { tree, roots } of periods) {
    const nodes = new Int32Array(tree.size);
    const nameIds = new Int32Array(tree.names.length);
    for (const { key, node } of roots) nodes[node] = wantedKeys.has(key) ? index.child(ROOT, key) : NONE;
    for (let node = 1; node < tree.size; node++) {
      const parent = nodes[tree.parentOf(node)];
      if (parent <= ROOT || nodes[node] !== 0 || tree.nameOf(node) === TRUNCATED) continue;
      nameIds[tree.nameIdOf(node)] ||= index.intern(tree.nameOf(node));
      nodes[node] = index.childById(parent, nameIds[tree.nameIdOf(node)]);
      rows[nodes[node]] ??= tree.rowOf(node);
    }
  }
  return { index, rows };
}

/** Tells in constant time whether one node is another or its ancestor, from their places in a depth-first order. */
function ancestry(tree: CallTree): (ancestor: number, node: number) => boolean {
  const sizes = new Int32Array(tree.size).fill(1);
  for (let node = tree.size - 1; node > ROOT; node--) sizes[tree.parentOf(node)] += sizes[node];
  const places = new Int32Array(tree.size);
  const taken = new Int32Array(tree.size).fill(1);
  for (let node = 1; node < tree.size; node++) {
    const parent = tree.parentOf(node);
    places[node] = places[parent] + taken[parent];
    taken[parent] += sizes[node];
  }
  return (ancestor, node) => places[node] >= places[ancestor] && places[node] < places[ancestor] + sizes[ancestor];
}

/** An anchor for each fragment's second frame whose pair occurs in the index. */
function findAnchors(tree: CallTree, cuts: Map<number, StackRoot>, index: CallTree): Map<number, Anchor> {
  const anchors = new Map<number, Anchor>();
  // (root, first frame, second frame) as a path, which makes a triple of numbers a cheap key.
  const pairs = new CallTree();
  const pairOf = (root: number, first: number, second: number) =>
    pairs.childById(pairs.childById(pairs.childById(ROOT, root), first), second);
  const byPair = new Map<number, Anchor>();
  const secondNames = new Set<number>();
  for (let node = 1; node < tree.size; node++) {
    const first = tree.parentOf(node);
    const root = cuts.get(tree.parentOf(first));
    if (!root || tree.nameOf(first) === UNKNOWN || tree.nameOf(node) === UNKNOWN) continue;
    const second = index.intern(tree.nameOf(node));
    const pair = pairOf(index.child(ROOT, root.key), index.intern(tree.nameOf(first)), second);
    const anchor = byPair.get(pair) ?? { node: NONE, isAmbiguous: false };
    byPair.set(pair, anchor);
    anchors.set(node, anchor);
    secondNames.add(second);
  }

  const contains = ancestry(index);
  const rootOf = new Int32Array(index.size);
  for (let node = 1; node < index.size; node++) {
    const first = index.parentOf(node);
    rootOf[node] = first === ROOT ? node : rootOf[first];
    if (first === ROOT || first === rootOf[node] || !secondNames.has(index.nameIdOf(node))) continue;
    const anchor = byPair.get(pairOf(rootOf[node], index.nameIdOf(first), index.nameIdOf(node)));
    if (!anchor) continue;
    const caller = index.parentOf(first);
    anchor.isAmbiguous = anchor.node !== NONE;
    if (anchor.node === NONE) anchor.node = caller;
    while (!contains(anchor.node, caller)) anchor.node = index.parentOf(anchor.node);
  }
  for (const [node, anchor] of anchors) {
    const sharesNothing = anchor.isAmbiguous && index.parentOf(anchor.node) === ROOT;
    if (anchor.node === NONE || sharesNothing) anchors.delete(node);
  }
  return anchors;
}

/** For early fragments: an anchor for each first frame that whole stacks reach by one path only. */
function findLoneAnchors(tree: CallTree, cuts: Map<number, StackRoot>, index: CallTree): Map<number, Anchor> {
  const keys = new Map<number, string>();
  for (let node = 1; node < tree.size; node++) {
    const root = cuts.get(tree.parentOf(node));
    if (!root?.wasEarly || tree.nameOf(node) === UNKNOWN) continue;
    keys.set(node, `${index.child(ROOT, root.key)} ${index.intern(tree.nameOf(node))}`);
  }
  const callers = new Map([...keys.values()].map((key): [string, number[]] => [key, []]));
  const rootOf = new Int32Array(keys.size > 0 ? index.size : 0);
  for (let node = 1; node < rootOf.length; node++) {
    rootOf[node] = index.parentOf(node) === ROOT ? node : rootOf[index.parentOf(node)];
    callers.get(`${rootOf[node]} ${index.nameIdOf(node)}`)?.push(index.parentOf(node));
  }
  const anchors = new Map<number, Anchor>();
  for (const [node, key] of keys) {
    const [caller, ...others] = callers.get(key) ?? [];
    if (caller > ROOT && others.length === 0) anchors.set(node, { node: caller, isAmbiguous: false, isLone: true });
  }
  return anchors;
}

/** A copy of the tree with the anchored fragments moved. Nodes are made on demand, so none is left empty. */
function regrow(period: Period, { index, rows }: Index, anchors: Map<number, Anchor>): Grafted {
  const { tree, roots } = period;
  const result = new CallTree();
  const totals = tree.totals();
  const nameIds = tree.names.map((_, id) => (id === 0 ? 0 : result.frames.adopt(tree.frames, id)));
  const copies = new Int32Array(tree.size).fill(NONE, 1);
  const indexCopies = new Int32Array(index.size).fill(NONE);
  const rootNodes = new Map(roots.map(({ key, node }) => [key, node]));

  const copyOfIndexed = (node: number): number => {
    if (indexCopies[node] === NONE) {
      const parent = index.parentOf(node);
      const name = index.nameOf(node);
      indexCopies[node] =
        parent === ROOT
          ? copyOf(rootNodes.get(name) ?? ROOT)
          : result.childById(copyOfIndexed(parent), result.frames.internRow(rows[node]));
    }
    return indexCopies[node];
  };
  const copyOf = (node: number): number => {
    if (copies[node] === NONE) {
      const anchor = anchors.get(node);
      const parent = tree.parentOf(node);
      let under = anchor ? copyOfIndexed(anchor.node) : copyOf(parent);
      if (anchor?.isAmbiguous) under = result.child(under, TRUNCATED);
      if (anchor && !anchor.isLone) under = result.childById(under, nameIds[tree.nameIdOf(parent)]);
      copies[node] = result.childById(under, nameIds[tree.nameIdOf(node)]);
    }
    return copies[node];
  };

  for (let node = ROOT; node < tree.size; node++) {
    if (tree.selfOf(node) !== 0 || tree.eventsOf(node) !== 0)
      result.add(copyOf(node), tree.selfOf(node), tree.eventsOf(node));
  }
  let grafted = 0;
  for (const node of anchors.keys()) grafted += totals[node];
  return { tree: result, grafted, placeOf: copyOf };
}

/**
 * Gives cut stacks their callers back. A fragment's two outermost frames are looked up among the whole stacks of its
 * root, in this period and the last few. It goes below the path that all matches share, after `[truncated]` if
 * they differ beyond it. Its own frames and weight always survive.
 */
export class Grafter {
  private recent: Period[] = [];

  /** Cut stacks sit below a `[truncated]` child of their root. The tree is kept, and must not change afterwards. */
  apply(tree: CallTree, roots: StackRoot[]): Grafted {
    const periods = [{ tree, roots }, ...this.recent];
    let bytes = 0;
    this.recent = periods.slice(0, MAX_PERIODS).filter((period) => {
      bytes += period.tree.size * NODE_BYTES + period.tree.names.length * NAME_BYTES;
      return bytes <= MAX_REMEMBERED_BYTES;
    });

    const cuts = new Map<number, StackRoot>();
    for (const root of roots) {
      const cut = tree.find([TRUNCATED], root.node);
      if (cut !== undefined) cuts.set(cut, root);
    }
    if (cuts.size === 0) return { tree, grafted: 0 };
    const { index, rows } = indexOf(periods, new Set([...cuts.values()].map(({ key }) => key)));
    const lone = findLoneAnchors(tree, cuts, index);
    const paired = [...findAnchors(tree, cuts, index)].filter(([node]) => !lone.has(tree.parentOf(node)));
    const anchors = new Map([...lone, ...paired]);
    return anchors.size === 0 ? { tree, grafted: 0 } : regrow(periods[0], { index, rows }, anchors);
  }
}
