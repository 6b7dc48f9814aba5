import { dataViewOf } from '../base/hash-tables.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { preorder, type SiblingOrder } from '../profile/tree-order.js';

const PIECE_BYTES = 256 * 1024;
const SEMICOLON = 0x3b;
const SPACE = 0x20;
const NEWLINE = 0x0a;
/** Two numbers as JavaScript prints them, their spaces and a newline. */
const MAX_COUNT_BYTES = 64;

export interface FoldedOptions {
  /** `preorder` says that the nodes were made in the order of their lines, so that they need no sorting. */
  order?: SiblingOrder | 'preorder';
  /** This is told the node of each line, in order. */
  onLine?: (node: number) => void;
  /** Each piece that fits is written here, over the one before, for a caller that is done with that by then. */
  into?: Buffer;
  /** A count for each node to put before its own, which is how flamegraph.pl takes a comparison. */
  before?: Float64Array;
  /** It follows the stacks, with its own newline. */
  lastLine?: string;
}

/** Folded text, in pieces that end at the end of a line. No string is built for a stack. */
export function* foldedChunks(tree: CallTree, options: FoldedOptions = {}): Generator<Buffer> {
  const { order = 'name', onLine, into, before, lastLine } = options;
  const nodes = order === 'preorder' ? undefined : preorder(tree, order);
  const count = tree.size - 1;
  const pathNodes = [ROOT];
  const pathEnds = [0];
  const { frames } = tree;
  let chunk = into ?? Buffer.allocUnsafe(PIECE_BYTES);
  let [view, room] = [dataViewOf(chunk), chunk.length];
  // The line under way starts here, and already holds the path that it shares with the line before.
  let line = 0;
  for (let i = 1, depth = 0; i <= count; i++) {
    const node = nodes ? nodes[i] : i;
    while (pathNodes[depth] !== tree.parentOf(node)) depth--;
    const text = frames.textIdOf(tree.nameIdOf(node));
    const start = pathEnds[depth];
    const end = start + frames.texts.lengthOf(text) + 1;
    // Room for this line, and for its path again at the start of the next.
    const neededBytes = 2 * end + MAX_COUNT_BYTES;
    if (line + neededBytes > room) {
      if (line > 0) yield chunk.subarray(0, line);
      const isReused = into && neededBytes <= room;
      const next: typeof chunk = isReused ? chunk : Buffer.allocUnsafe(Math.max(PIECE_BYTES, 2 * neededBytes));
      chunk.copy(next, 0, line, line + start);
      [chunk, view, room, line] = [next, dataViewOf(next), next.length, 0];
    }
    chunk[frames.texts.copy(text, view, line + start)] = SEMICOLON;
    pathNodes[++depth] = node;
    pathEnds[depth] = end;
    if (tree.selfOf(node) === 0 && tree.eventsOf(node) === 0 && !before?.[node]) continue;

    let used = line + end;
    if (before) used = writeAscii(chunk, used, `${Number(before[node].toFixed(3))} `);
    used = writeAscii(chunk, used, String(tree.selfOf(node)));
    chunk[used++] = NEWLINE;
    chunk.copyWithin(used, line, line + end);
    chunk[line + end - 1] = SPACE;
    line = used;
    onLine?.(node);
  }
  if (line > 0) yield chunk.subarray(0, line);
  if (lastLine) yield Buffer.from(lastLine);
}

function writeAscii(bytes: Buffer, start: number, text: string): number {
  for (let at = 0; at < text.length; at++) bytes[start + at] = text.charCodeAt(at);
  return start + text.length;
}
