import { NumberRows } from '../base/number-rows.js';
import { CallTree } from './call-tree.js';
import { copyStacks, DROP, type Places } from './copy-tree.js';

/** The columns: the start of a slot of time, a stack, the thread if it is known, and the weight that fell there. */
export const TIME = { atMs: 0, node: 1, thread: 2, weight: 3 } as const;

/** When each stack of a tree occurred. A stack's weights here add up to its weight in the tree. */
export class Times extends NumberRows {
  /** Slots start at whole multiples of their length, since the Unix epoch. */
  constructor(readonly slotMs: number) {
    super(Object.keys(TIME).length);
  }

  note(atMs: number, node: number, thread: number, weight: number): void {
    const row = this.add();
    this.set(row, TIME.atMs, atMs);
    this.set(row, TIME.node, node);
    this.set(row, TIME.thread, thread);
    this.set(row, TIME.weight, weight);
  }

  /** Adds another tree's times, given where its nodes went. */
  merge(other: Times, placeOf: Places, isWanted: (row: number) => boolean = () => true): this {
    for (let row = 0; row < other.count; row++) {
      const node = isWanted(row) ? placeOf(other.get(row, TIME.node)) : DROP;
      if (node !== DROP) this.set(this.addCopy(other, row), TIME.node, node);
    }
    return this;
  }
}

/** The part of a tree that these rows of its times make up. Each stack keeps its share of its events. */
export function treeOfRows(source: CallTree, times: Times, isWanted: (row: number) => boolean) {
  const weights = new Float64Array(source.size);
  for (let row = 0; row < times.count; row++) {
    if (isWanted(row)) weights[times.get(row, TIME.node)] += times.get(row, TIME.weight);
  }
  const tree = new CallTree(source.frames);
  const placeOf = copyStacks(source, tree);
  for (let node = 1; node < source.size; node++) {
    if (weights[node] === 0) continue;
    tree.add(placeOf(node), weights[node], Math.round((source.eventsOf(node) * weights[node]) / source.selfOf(node)));
  }
  return { tree, placeOf, weights, times: new Times(times.slotMs).merge(times, placeOf, isWanted) };
}
