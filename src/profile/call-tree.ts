import { HashIndex, hashOfPair } from '../base/hash-tables.js';
import { grown } from '../base/typed-arrays.js';
import { FrameTable } from './frame-table.js';
import type { FunctionRow } from './frames.js';

/** The node above every stack's first frame. */
export const ROOT = 0;

const INITIAL_NODES = 256;

/**
 * Weighted stacks that share their common callers. Nodes are numbers, and a parent's is always below its
 * children's, so a plain loop over `1..size` goes from the root down and a reversed one from the leaves up.
 */
export class CallTree {
  /** The number of nodes, the root included. */
  size = 1;
  /** The sum of all weights. */
  total = Number.NaN;

  private capacity = INITIAL_NODES;
  private parents = new Int32Array(INITIAL_NODES);
  private nodeNames = new Int32Array(INITIAL_NODES);
  /** A tree that never gets a weight has no room for any. */
  private weights?: Float64Array;
  /** Samples, waits or allocations. */
  private events?: Float64Array;
  /**
   * A stack's new frames are made one after another, so most nodes come right after their parent and are found there.
   * This finds the others, by their parent and their frame.
   */
  private readonly branches = new HashIndex((node) => hashOfPair(this.parents[node], this.nodeNames[node]));

  /** Trees with much the same frames may share a table. */
  constructor(readonly frames = new FrameTable()) {
    // Having held a double first, the field keeps its layout when the sum passes 2^31, and compiled loops stay valid.
    this.total = 0;
  }

  /** The text of each frame, by its id, which a node has as its name id. */
  get names(): string[] {
    return this.frames.names;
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
    const slot = this.slotOf(parent, nameId);
    return this.branches.slots[slot] || this.branches.put(slot, this.append(parent, nameId));
  }

  /** Adds a node without looking for its twin. A tree that is built so serves only to copy from. */
  append(parent: number, nameId: number): number {
    if (this.size === this.capacity) this.reserve(this.size + 1);
    this.parents[this.size] = parent;
    this.nodeNames[this.size] = nameId;
    return this.size++;
  }

  /** Makes room for this many nodes in all. Room that is never used takes no memory. */
  reserve(nodes: number): void {
    if (nodes <= this.capacity) return;
    this.capacity = Math.max(nodes, 2 * this.capacity);
    this.parents = grown(this.parents, this.capacity);
    this.nodeNames = grown(this.nodeNames, this.capacity);
    this.weights &&= grown(this.weights, this.capacity);
    this.events &&= grown(this.events, this.capacity);
  }

  /** Makes room for a copy of another tree. */
  reserveFor(other: CallTree): void {
    this.reserve(other.size);
    this.branches.reserve(other.branches.count);
  }

  /** The node at the end of these frames, made if it is new. */
  path(frames: readonly string[], from: number = ROOT): number {
    let node = from;
    for (const frame of frames) node = this.child(node, frame);
    return node;
  }

  /** The node at the end of these frames, if there is one. */
  find(frames: readonly string[], from: number = ROOT): number | undefined {
    let node = from;
    for (const frame of frames) {
      const nameId = this.frames.find(frame);
      if (nameId === undefined) return undefined;
      node = this.isFollowedBy(node, nameId) ? node + 1 : this.branches.slots[this.slotOf(node, nameId)];
      if (node === 0) return undefined;
    }
    return node;
  }

  /** Adds to the stack that ends at this node. */
  add(node: number, weight: number, events = 0): void {
    this.weights ??= new Float64Array(this.capacity);
    this.weights[node] += weight;
    this.total += weight;
    if (events === 0) return;
    this.events ??= new Float64Array(this.capacity);
    this.events[node] += events;
  }

  parentOf(node: number): number {
    return this.parents[node];
  }

  nameIdOf(node: number): number {
    return this.nodeNames[node];
  }

  nameOf(node: number): string {
    return this.frames.textOf(this.nodeNames[node]);
  }

  rowOf(node: number): FunctionRow {
    return this.frames.rowOf(this.nodeNames[node]);
  }

  /** The weight of the stack that ends at this node. */
  selfOf(node: number): number {
    return this.weights ? this.weights[node] : 0;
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
    return this.summedUp(this.weights ?? new Float64Array(this.size));
  }

  /** Gives each node's events with those of all its descendants, if the tree has any events. */
  eventTotals(): Float64Array | undefined {
    return this.events && this.summedUp(this.events);
  }

  /** Gives each node's value with those of all its descendants. */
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

  private isFollowedBy(parent: number, nameId: number): boolean {
    return parent + 1 < this.size && this.nodeNames[parent + 1] === nameId && this.parents[parent + 1] === parent;
  }

  private slotOf(parent: number, nameId: number): number {
    const { branches } = this;
    for (let slot = branches.first(hashOfPair(parent, nameId)); ; slot = branches.next(slot)) {
      const node = branches.slots[slot];
      if (node === 0 || (this.parents[node] === parent && this.nodeNames[node] === nameId)) return slot;
    }
  }
}
