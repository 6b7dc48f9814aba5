// What is around one function: its callers, its callees and its own lines.
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { type FunctionRow, frameName, spell } from '../profile/frames.js';
import { preorder } from '../profile/tree-order.js';

export interface Share {
  name: string;
  weight: number;
}

export interface Neighbours {
  /** `total` is the weight of the stacks that hold the function, and `self` that of those which end in it. */
  total: number;
  self: number;
  callers: Share[];
  callees: Share[];
}

export interface LineWeights {
  file: string;
  line: number;
  self: number;
  total: number;
}

/** Tells a function by its text, with or without its line, or by its name alone. */
export function functionMatcher(name: string): (row: FunctionRow, text?: string) => boolean {
  const wanted = frameName(name.trim());
  return (row, text) => text === wanted || row.name === wanted || spell(row) === wanted;
}

export const withoutLine = (text: string): string =>
  text.replace(/( \([^()]*):\d+\)(_\[\w+\])?$/, (_, file: string, suffix = '') =>
    suffix === '' || suffix === '_[j]' ? suffix : `${file})${suffix}`,
  );

/** Tells, by frame id, which frames are this function's. */
export function framesOfFunction({ names, frames }: CallTree, name: string): boolean[] {
  const matches = functionMatcher(name);
  return names.map((text, id) => id > 0 && matches(frames.rowOf(id), text));
}

/** Tells, for each node, whether the stack that ends there has one of these frames. */
export function stacksHolding(tree: CallTree, isWanted: boolean[]): Uint8Array {
  const holds = new Uint8Array(tree.size);
  for (let node = 1; node < tree.size; node++)
    holds[node] = holds[tree.parentOf(node)] | Number(isWanted[tree.nameIdOf(node)]);
  return holds;
}

/** The weight of the stacks that have a node with each key. A stack counts once for a key, however often it recurs. */
function totalsByKey<Key>(tree: CallTree, keyOf: (node: number) => Key | undefined): Map<Key, number> {
  const totals = tree.totals();
  const sums = new Map<Key, number>();
  const open = new Map<Key, number>();
  let last = ROOT;
  for (const node of preorder(tree, 'creation').subarray(1)) {
    for (; last !== tree.parentOf(node); last = tree.parentOf(last)) {
      const left = keyOf(last);
      if (left !== undefined && open.get(left) === last) open.delete(left);
    }
    last = node;
    const key = keyOf(node);
    if (key === undefined || open.has(key) || totals[node] === 0) continue;
    open.set(key, node);
    sums.set(key, (sums.get(key) ?? 0) + totals[node]);
  }
  return sums;
}

/**
 * Each stack counts once, however often the function recurs in it: for the caller of its outermost frame, and for the
 * callee of its innermost. So the callers add up to its total, and so do the callees with its self weight.
 */
export function neighboursOf(tree: CallTree, name: string): Neighbours {
  const isWanted = framesOfFunction(tree, name);
  const [outermost, calleeOf] = [new Int32Array(tree.size), new Int32Array(tree.size)];
  const [callers, callees] = [new Map<string, number>(), new Map<string, number>()];
  const add = (sums: Map<string, number>, node: number, weight: number) =>
    sums.set(tree.nameOf(node), (sums.get(tree.nameOf(node)) ?? 0) + weight);
  let [total, self] = [0, 0];
  for (let node = 1; node < tree.size; node++) {
    const [parent, weight, isOwn] = [tree.parentOf(node), tree.selfOf(node), isWanted[tree.nameIdOf(node)]];
    outermost[node] = outermost[parent] || (isOwn ? node : ROOT);
    calleeOf[node] = isWanted[tree.nameIdOf(parent)] ? node : calleeOf[parent];
    if (outermost[node] === ROOT || weight === 0) continue;
    total += weight;
    if (tree.parentOf(outermost[node]) !== ROOT) add(callers, tree.parentOf(outermost[node]), weight);
    if (isOwn) self += weight;
    else add(callees, calleeOf[node], weight);
  }
  const ranked = (sums: Map<string, number>): Share[] =>
    [...sums]
      .map(([name, weight]) => ({ name, weight }))
      .sort((a, b) => b.weight - a.weight || (a.name < b.name ? -1 : 1));
  return { total, self, callers: ranked(callers), callees: ranked(callees) };
}

/** Lists a function's lines, heaviest first. The tree must still have its frames' lines. */
export function linesOf(tree: CallTree, name: string): LineWeights[] {
  const { frames } = tree;
  const matches = functionMatcher(withoutLine(name));
  const lines = new Map<string, LineWeights>();
  const byFrame = tree.names.map((_, id) => {
    const [row, line] = [frames.rowOf(id), frames.lineOf(id)];
    if (line === 0 || !row.file || !matches(row)) return undefined;
    const weights = lines.get(`${line} ${row.file}`) ?? { file: row.file, line, self: 0, total: 0 };
    lines.set(`${line} ${row.file}`, weights);
    return weights;
  });
  for (const [weights, total] of totalsByKey(tree, (node) => byFrame[tree.nameIdOf(node)])) weights.total = total;
  for (let node = 1; node < tree.size; node++) {
    const weights = byFrame[tree.nameIdOf(node)];
    if (weights) weights.self += tree.selfOf(node);
  }
  return [...lines.values()].filter(({ total }) => total > 0).sort((a, b) => b.total - a.total || a.line - b.line);
}
