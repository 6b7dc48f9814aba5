import { KeyTable } from '../base/hash-tables.js';
import { grown } from '../base/typed-arrays.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks } from '../profile/copy-tree.js';
import { TRUNCATED, UNKNOWN } from '../profile/frames.js';

// Gives cut stacks their callers back. A fragment's two outermost frames are looked up among the whole stacks of its
// root. It goes below the path that all matches share, after `[truncated]` if they differ beyond it. Its own frames and
// weight always survive.

/** A process, or one of its threads. Its key is the same in every window. */
export interface StackRoot {
  key: string;
  node: number;
  /** Some of its stacks were cut as a file's table was not yet built, which may leave them a single frame. */
  wasEarly?: boolean;
}

const MAX_ROOTS = 2 ** 16;

/** A window's tree, and which of its nodes whole stacks have passed through. Only those are evidence for a graft. */
export class WholeStacks {
  /** For each node, the number of the root whose whole stack it is in, or 0. */
  rootNumbers = new Uint16Array(0);
  readonly roots: StackRoot[] = [{ key: '', node: ROOT }];
  private readonly numbersByKey = new Map<string, number>();

  constructor(readonly tree: CallTree) {}

  numberOf(key: string): number {
    return this.numbersByKey.get(key) ?? 0;
  }

  add(end: number, root: StackRoot): void {
    const { tree, roots } = this;
    if (!this.numbersByKey.has(root.key) && roots.length < MAX_ROOTS)
      this.numbersByKey.set(root.key, roots.push(root) - 1);
    if (this.rootNumbers.length < tree.size) this.rootNumbers = grown(this.rootNumbers, 2 * tree.size);
    const number = this.numberOf(root.key);
    for (let node = end; node !== root.node && this.rootNumbers[node] !== number; node = tree.parentOf(node))
      this.rootNumbers[node] = number;
  }
}

/** What whole stacks say of the callers of one frame, or of one pair of frames. */
interface Anchor {
  key: string;
  /** The texts of the frames. The outer one is absent for a single frame. */
  outer?: string;
  inner: string;
  /** The callers of the first match. */
  witness?: { tree: CallTree; caller: number; root: number };
  /** The last caller that all matches share, in a tree of their callers' texts. */
  shared: number;
  isAmbiguous?: boolean;
}

/** Gives the nodes of whole stacks whose texts are marked. This loop is apart, so that it alone has to be optimized. */
function nodesWithTexts({ tree, rootNumbers }: WholeStacks, isMarked: Uint8Array): number[] {
  const { frames } = tree;
  const [nodes, isMarkedFrame]: [number[], Uint8Array] = [[], new Uint8Array(frames.size)];
  for (let id = 1; id < frames.size; id++) isMarkedFrame[id] = isMarked[frames.textIdOf(id)];
  for (let node = 1, end = Math.min(tree.size, rootNumbers.length); node < end; node++)
    if (isMarkedFrame[tree.nameIdOf(node)] === 1 && rootNumbers[node] !== 0) nodes.push(node);
  return nodes;
}

/** Looks for every anchor in one pass over a window. `callers` gets the texts of the matches' callers. */
function findMatches(whole: WholeStacks, anchors: Anchor[], callers: CallTree): void {
  const { tree, rootNumbers, roots } = whole;
  const { frames } = tree;
  const wanted = new KeyTable(3);
  const byId: Anchor[] = [];
  const isInner = new Uint8Array(frames.texts.size);
  const moved = new Map<number, () => number>();
  for (const anchor of anchors) {
    const [root, inner] = [whole.numberOf(anchor.key), frames.texts.find(anchor.inner)];
    const outer = anchor.outer === undefined ? 0 : frames.texts.find(anchor.outer) || -1;
    if (root === 0 || inner === 0 || outer < 0) continue;
    byId[wanted.intern(root, outer, inner)] = anchor;
    isInner[inner] = 1;
    moved.set(roots[root].node, () => ROOT);
  }
  if (moved.size === 0) return;
  const placeOf = copyStacks(tree, callers, (id) => frames.textIdOf(id) && callers.intern(frames.textOf(id)), moved);
  const match = (anchor: Anchor | undefined, caller: number, root: number) => {
    if (!anchor || (anchor.isAmbiguous && (anchor.shared === ROOT || anchor.outer === undefined))) return;
    let place = placeOf(caller);
    if (!anchor.witness) Object.assign(anchor, { witness: { tree, caller, root }, shared: place });
    anchor.isAmbiguous ||= place !== anchor.shared;
    while (place !== anchor.shared) {
      if (place > anchor.shared) place = callers.parentOf(place);
      else anchor.shared = callers.parentOf(anchor.shared);
    }
  };
  for (const node of nodesWithTexts(whole, isInner)) {
    const [root, inner, parent] = [rootNumbers[node], frames.textIdOf(tree.nameIdOf(node)), tree.parentOf(node)];
    match(byId[wanted.find(root, 0, inner)], parent, roots[root].node);
    if (parent === roots[root].node) continue;
    const pair = wanted.find(root, frames.textIdOf(tree.nameIdOf(parent)), inner);
    match(byId[pair], tree.parentOf(parent), roots[root].node);
  }
}

/** The frames below `top` down to a node, outermost first. */
function frameIdsOf(tree: CallTree, end: number, top: number): number[] {
  const ids: number[] = [];
  for (let node = end; node !== top; node = tree.parentOf(node)) ids.push(tree.nameIdOf(node));
  return ids.reverse();
}

/**
 * Takes the nodes at which cut stacks end, each below the `[truncated]` child of its root. It adds the grafted stacks to
 * the tree, and says which node each of them replaces.
 */
export function graft(tree: CallTree, cuts: Map<number, StackRoot>, history: WholeStacks[]): Map<number, number> {
  const anchors = new Map<string, Anchor>();
  const anchorFor = (key: string, inner: string, outer?: string): Anchor | undefined => {
    if (inner === UNKNOWN || outer === UNKNOWN) return undefined;
    const name = `${key}\n${outer}\n${inner}`;
    if (!anchors.has(name)) anchors.set(name, { key, outer, inner, shared: ROOT });
    return anchors.get(name);
  };
  const fragments = [...cuts].map(([node, root]) => {
    const ids = frameIdsOf(tree, node, root.node).slice(1);
    const [first, second] = ids.slice(0, 2).map((id) => tree.frames.textOf(id));
    const lone = root.wasEarly && ids.length > 0 ? anchorFor(root.key, first) : undefined;
    return { node, root, ids, lone, pair: ids.length > 1 ? anchorFor(root.key, second, first) : undefined };
  });
  const callers = new CallTree();
  for (const whole of anchors.size > 0 ? history : []) findMatches(whole, [...anchors.values()], callers);

  const tops = new Map<Anchor, number>();
  const topFor = (anchor: Anchor | undefined, root: StackRoot): number | undefined => {
    if (!anchor?.witness || (anchor.isAmbiguous && (anchor.shared === ROOT || anchor.outer === undefined)))
      return undefined;
    if (tops.has(anchor)) return tops.get(anchor);
    const { witness } = anchor;
    const shared = frameIdsOf(witness.tree, witness.caller, witness.root).slice(
      0,
      frameIdsOf(callers, anchor.shared, ROOT).length,
    );
    // The callers' own lines are not known, so only their functions are taken.
    const top = shared.reduce(
      (node, id) => tree.childById(node, tree.frames.adoptFunction(witness.tree.frames, id)),
      root.node,
    );
    return tops.set(anchor, anchor.isAmbiguous ? tree.child(top, TRUNCATED) : top).get(anchor);
  };
  const grafted = new Map<number, number>();
  for (const { node, root, ids, lone, pair } of fragments) {
    const top = topFor(lone, root) ?? topFor(pair, root);
    if (top !== undefined)
      grafted.set(
        node,
        ids.reduce((parent, id) => tree.childById(parent, id), top),
      );
  }
  return grafted;
}
