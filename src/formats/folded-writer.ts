import { type CallTree, ROOT } from '../profile/call-tree.js';
import { preorder, type SiblingOrder } from '../profile/tree-order.js';

const CHUNK_BYTES = 256 * 1024;
const SEMICOLON = 0x3b;
const SPACE = 0x20;
const NEWLINE = 0x0a;
/** Two numbers as JavaScript prints them, their spaces and a newline. */
const MAX_COUNT_BYTES = 64;

export interface FoldedOptions {
  order?: SiblingOrder;
  /** Told the node of each line, in order. */
  onLine?: (node: number) => void;
  /** Each piece overwrites the one before, for a caller that is done with it by then. */
  reusePieces?: boolean;
  /** A count for each node to put before its own, which is how flamegraph.pl takes a comparison. */
  before?: Float64Array;
}

/** Folded text, in pieces that end at the end of a line. No string is built for a stack. */
export function* foldedChunks(tree: CallTree, options: FoldedOptions = {}): Generator<Buffer> {
  const { order = 'name', onLine, reusePieces, before } = options;
  const nodes = preorder(tree, order);
  const pathNodes = [ROOT];
  const pathEnds = [0];
  let path = Buffer.allocUnsafe(4096);
  let chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  let used = 0;
  for (let i = 1, depth = 0; i < nodes.length; i++) {
    const node = nodes[i];
    while (pathNodes[depth] !== tree.parentOf(node)) depth--;
    const name = tree.nameOf(node);
    let end = pathEnds[depth];
    if (end + 3 * name.length + 1 > path.length) path = Buffer.concat([path], 2 * (end + 3 * name.length + 1));
    end += path.write(name, end);
    path[end++] = SEMICOLON;
    pathNodes[++depth] = node;
    pathEnds[depth] = end;
    if (tree.selfOf(node) === 0 && tree.waitsOf(node) === 0 && !before?.[node]) continue;

    if (used + end + MAX_COUNT_BYTES > chunk.length) {
      if (used > 0) yield chunk.subarray(0, used);
      const neededBytes = Math.max(CHUNK_BYTES, end + MAX_COUNT_BYTES);
      if (!reusePieces || neededBytes > chunk.length) chunk = Buffer.allocUnsafe(neededBytes);
      used = 0;
    }
    used += path.copy(chunk, used, 0, end);
    chunk[used - 1] = SPACE;
    if (before) used += chunk.write(`${Number(before[node].toFixed(3))} `, used, 'latin1');
    used += chunk.write(String(tree.selfOf(node)), used, 'latin1');
    chunk[used++] = NEWLINE;
    onLine?.(node);
  }
  if (used > 0) yield chunk.subarray(0, used);
}

export function encodeFolded(tree: CallTree, options?: Omit<FoldedOptions, 'reusePieces'>): Buffer {
  return Buffer.concat([...foldedChunks(tree, options)]);
}
