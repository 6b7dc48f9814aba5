import { grown } from '../base/typed-arrays.js';
import { FrameTable } from './frame-table.js';
import type { FunctionRow } from './frames.js';
import { fillNameIds, joinsSiblings, type Outline } from './outline.js';

/** The node above every stack's first frame. */
export const ROOT = 0;

const INITIAL_NODES = 256;
const INITIAL_BRANCHES = 64;

let treesMade = 0;

function hashOf(parent: number, nameId: number): number {
  const mixed = Math.imul(parent, 0x9e3779b1) ^ Math.imul(nameId, 0x85ebca6b);
  return mixed ^ (mixed >>> 15);
}

/**
 * Weighted stacks that share their common callers. Nodes are numbers, and a parent's is always below its
 * children's, so a plain loop over `1..size` goes from the root down and a reversed one from the leaves up.
 */
export class CallTree {
  /** Tells trees apart without keeping one alive. */
  readonly serial = ++treesMade;
  /** The text of each frame, by its id, which a node has as its name id. */
  readonly names: string[];
  /** The number of nodes, the root included. */
  size = 1;
  /** The sum of all weights. */
  total = Number.NaN;

  private parents = new Int32Array(INITIAL_NODES);
  private nodeNames = new Int32Array(INITIAL_NODES);
  private weights = new Float64Array(INITIAL_NODES);
  /** Samples, waits or allocations. */
  private events?: Float64Array;
  /**
   * A stack's new frames are made one after another, so most nodes come right after their parent and are found there.
   * This finds the others: open addressing from (parent, name id) to a node. 0 is free, as the root is nobody's child.
   */
  private branches = new Int32Array(INITIAL_BRANCHES);
  private branchCount = 0;
  /** False in a copy, until it is first searched. Most never are. */
  private hasBranches = true;

  /** Trees with much the same frames may share a table. */
  constructor(readonly frames = new FrameTable()) {
    this.names = frames.names;
    // Having held a double first, the field keeps its layout when the sum passes 2^31, and compiled loops stay valid.
    this.total = 0;
  }

  intern(name: string): number {
    return this.frames.intern(name);
  }

  /** The child with this name, made if it is new. */
  child(parent: number, name: string): number {
    return this.childById(parent, this.intern(name));
  }

  childById(parent: number, nameId: number): number {
    if (parent + 1 === this.size) return this.append(parent, nameId);
    if (this.isFollowedBy(parent, nameId)) return parent + 1;
    if (!this.hasBranches) this.indexBranches();
    const slot = this.slotOf(parent, nameId);
    if (this.branches[slot] !== 0) return this.branches[slot];
    const node = this.append(parent, nameId);
    this.branches[slot] = node;
    if (++this.branchCount * 2 > this.branches.length) this.indexBranches();
    return node;
  }

  /** Makes those of another tree's nodes that are new, without weight, and returns where each went. */
  addNodes({ parents, indexes, nameIds }: Outline, under: number = ROOT): Int32Array {
    const nodes = new Int32Array(indexes.length).fill(under, ROOT, ROOT + 1);
    if (this.parents.length < nodes.length) this.growNodes(nodes.length);
    for (let node = 1, last = under; node < nodes.length; node++) {
      last = this.childById(parents[node] === node - 1 ? last : nodes[parents[node]], nameIds[indexes[node]]);
      nodes[node] = last;
    }
    return nodes;
  }

  /** The node at the end of these frames, made if it is new. */
  path(frames: readonly string[], from: number = ROOT): number {
    let node = from;
    for (const frame of frames) node = this.child(node, frame);
    return node;
  }

  /** The node at the end of these frames, if there is one. */
  find(frames: readonly string[], from: number = ROOT): number | undefined {
    if (!this.hasBranches) this.indexBranches();
    let node = from;
    for (const frame of frames) {
      const nameId = this.frames.find(frame);
      if (nameId === undefined) return undefined;
      node = this.isFollowedBy(node, nameId) ? node + 1 : this.branches[this.slotOf(node, nameId)];
      if (node === 0) return undefined;
    }
    return node;
  }

  /** Adds to the stack that ends at this node. */
  add(node: number, weight: number, events = 0): void {
    this.weights[node] += weight;
    this.total += weight;
    if (events === 0) return;
    this.events ??= new Float64Array(this.parents.length);
    this.events[node] += events;
  }

  parentOf(node: number): number {
    return this.parents[node];
  }

  nameIdOf(node: number): number {
    return this.nodeNames[node];
  }

  nameOf(node: number): string {
    return this.names[this.nodeNames[node]];
  }

  rowOf(node: number): FunctionRow {
    return this.frames.rowOf(this.nodeNames[node]);
  }

  /** The weight of the stack that ends at this node. */
  selfOf(node: number): number {
    return this.weights[node];
  }

  eventsOf(node: number): number {
    return this.events?.[node] ?? 0;
  }

  /** The frames down to this node, outermost first, starting below `from`. */
  framesOf(node: number, from: number = ROOT): string[] {
    const frames: string[] = [];
    for (let at = node; at !== from && at !== ROOT; at = this.parents[at]) frames.push(this.nameOf(at));
    return frames.reverse();
  }

  /** Each node's weight with that of all its descendants. */
  totals(): Float64Array {
    return this.summedUp(this.weights);
  }

  /** The same for events, if the tree has any. */
  eventTotals(): Float64Array | undefined {
    return this.events && this.summedUp(this.events);
  }

  /** Adds every stack of another tree below a node of this one, and returns where each node went. */
  merge(
    other: CallTree,
    under: number = ROOT,
    frameFor = (id: number) => this.frames.adopt(other.frames, id),
  ): Int32Array {
    const { size, parents, nodeNames, weights, events } = other;
    const outline = { parents, indexes: nodeNames.subarray(0, size), nameIds: new Int32Array(other.names.length) };
    fillNameIds(outline, frameFor);
    const isEmpty = this.size === 1 && this.total === 0 && !this.events;
    if (isEmpty && !joinsSiblings(outline, this.names.length)) return this.becomeCopyOf(other, outline);
    const nodes = this.addNodes(outline, under);
    for (let node = ROOT; node < size; node++) {
      if (weights[node] !== 0 || events?.[node]) this.add(nodes[node], weights[node], events?.[node]);
    }
    return nodes;
  }

  /** The same for any values by node. */
  summedUp(values: Float64Array): Float64Array {
    const [totals, parents] = [values.slice(0, this.size), this.parents];
    for (let node = totals.length - 1; node > 0; node--) totals[parents[node]] += totals[node];
    return totals;
  }

  /** Gives each node that has no value that of its nearest caller with one. */
  handDown(values: Int32Array): void {
    const { parents, size } = this;
    for (let node = 1; node < size; node++) values[node] ||= values[parents[node]];
  }

  private becomeCopyOf(other: CallTree, { indexes, nameIds }: Outline): Int32Array {
    const { size } = other;
    [this.size, this.total, this.branchCount, this.hasBranches] = [size, other.total, other.branchCount, false];
    const [nodes, nodeNames] = [new Int32Array(size), new Int32Array(size)];
    [this.parents, this.nodeNames] = [other.parents.slice(0, size), nodeNames];
    [this.weights, this.events] = [other.weights.slice(0, size), other.events?.slice(0, size)];
    for (let node = 1; node < size; node++) {
      nodes[node] = node;
      nodeNames[node] = nameIds[indexes[node]];
    }
    return nodes;
  }

  private isFollowedBy(parent: number, nameId: number): boolean {
    return parent + 1 < this.size && this.nodeNames[parent + 1] === nameId && this.parents[parent + 1] === parent;
  }

  private slotOf(parent: number, nameId: number): number {
    const mask = this.branches.length - 1;
    for (let slot = hashOf(parent, nameId) & mask; ; slot = (slot + 1) & mask) {
      const node = this.branches[slot];
      if (node === 0 || (this.parents[node] === parent && this.nodeNames[node] === nameId)) return slot;
    }
  }

  private append(parent: number, nameId: number): number {
    if (this.size === this.parents.length) this.growNodes();
    this.parents[this.size] = parent;
    this.nodeNames[this.size] = nameId;
    return this.size++;
  }

  private growNodes(length = 2 * this.parents.length): void {
    this.parents = grown(this.parents, length);
    this.nodeNames = grown(this.nodeNames, length);
    this.weights = grown(this.weights, length);
    this.events &&= grown(this.events, length);
  }

  private indexBranches(): void {
    this.hasBranches = true;
    this.branches = new Int32Array(Math.max(INITIAL_BRANCHES, 2 ** Math.ceil(Math.log2(2 * this.branchCount + 1))));
    const { branches, parents, nodeNames, size } = this;
    const mask = branches.length - 1;
    for (let node = 1; node < size; node++) {
      if (parents[node] === node - 1) continue;
      let slot = hashOf(parents[node], nodeNames[node]) & mask;
      while (branches[slot] !== 0) slot = (slot + 1) & mask;
      branches[slot] = node;
    }
  }
}
