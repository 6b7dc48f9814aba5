import { CallTree, ROOT } from '../profile/call-tree.js';
import type { TypeName } from '../profile/kinds.js';
import { type FlameGraph, flameGraphOf } from './flame-graph.js';

/** Stacks that agree from their leaf up to some caller. */
interface Group {
  node: number;
  /** These come in pairs: the node that a stack ends at, and its next caller. */
  cursors: number[];
  weight: number;
  waits: number;
  before: number;
}

/**
 * The graph with leaves at its root and their callers beyond. Inverted stacks share little, so the whole of it would
 * be many times the size of the tree; it is built a row at a time instead, without the branches too light to see.
 */
export function invertedGraphOf(
  source: CallTree,
  kind: TypeName | undefined,
  maxFrames: number,
  sourceBefore?: Float64Array,
): FlameGraph {
  const minWeight = source.size > maxFrames ? source.total / maxFrames : 0;
  const all: Group = { node: ROOT, cursors: [], weight: 0, waits: 0, before: 0 };
  const join = (group: Group, end: number, caller: number) => {
    group.cursors.push(end, caller);
    group.weight += source.selfOf(end);
    group.waits += source.eventsOf(end);
    group.before += sourceBefore?.[end] ?? 0;
  };
  for (let end = 1; end < source.size; end++) if (source.selfOf(end) > 0 || sourceBefore?.[end]) join(all, end, end);

  const tree = new CallTree();
  const before = [all.before];
  tree.add(ROOT, all.weight, all.waits);
  let isWhole = true;
  for (let row = [all]; row.length > 0; ) {
    const nextRow: Group[] = [];
    for (const { node, cursors } of row) {
      const callers = new Map<number, Group>();
      for (let at = 0; at < cursors.length; at += 2) {
        const caller = cursors[at + 1];
        if (caller === ROOT) continue;
        const group = callers.get(source.nameIdOf(caller)) ?? { node, cursors: [], weight: 0, waits: 0, before: 0 };
        callers.set(source.nameIdOf(caller), group);
        join(group, cursors[at], source.parentOf(caller));
      }
      for (const [nameId, group] of callers) {
        if (group.weight < minWeight || tree.size > 10 * maxFrames) isWhole = false;
        else if (group.weight > 0) {
          // The weight moves from the callee to the caller, so totals stay as they are.
          group.node = tree.childById(node, tree.frames.adopt(source.frames, nameId));
          tree.add(node, -group.weight, -group.waits);
          tree.add(group.node, group.weight, group.waits);
          before[node] -= group.before;
          before[group.node] = group.before;
          nextRow.push(group);
        }
      }
    }
    row = nextRow;
  }
  const graph = flameGraphOf(tree, kind, maxFrames, sourceBefore && Float64Array.from(before));
  return { ...graph, isWhole: graph.isWhole && isWhole };
}
