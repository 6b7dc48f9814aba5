import { type CallTree, ROOT } from '../profile/call-tree.js';
import { preorder, type SiblingOrder } from '../profile/tree-order.js';

const CHUNK_BYTES = 256 * 1024;
const WORD_BYTES = 4;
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

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Every name with its `;`, in UTF-8, padded so that the last can be read in whole words. */
function encodedFrames(names: string[]): { view: DataView; starts: Int32Array } {
  const text = names.join(';') + ';'.repeat(WORD_BYTES);
  const bytes = Buffer.from(text);
  const starts = new Int32Array(names.length + 1);
  for (let id = 0; id < names.length; id++) {
    starts[id + 1] = starts[id] + (bytes.length === text.length ? names[id].length : Buffer.byteLength(names[id])) + 1;
  }
  return { view: viewOf(bytes), starts };
}

/** Folded text, in pieces that end at the end of a line. No string is built for a stack. */
export function* foldedChunks(tree: CallTree, options: FoldedOptions = {}): Generator<Buffer> {
  const { order = 'name', onLine, reusePieces, before } = options;
  const nodes = preorder(tree, order);
  const pathNodes = [ROOT];
  const pathEnds = [0];
  const frames = encodedFrames(tree.names);
  let path = Buffer.allocUnsafe(4096);
  let pathView = viewOf(path);
  let chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  let used = 0;
  for (let i = 1, depth = 0; i < nodes.length; i++) {
    const node = nodes[i];
    while (pathNodes[depth] !== tree.parentOf(node)) depth--;
    const nameStart = frames.starts[tree.nameIdOf(node)];
    const nameBytes = frames.starts[tree.nameIdOf(node) + 1] - nameStart;
    const start = pathEnds[depth];
    const end = start + nameBytes;
    if (end + WORD_BYTES > path.length) {
      path = Buffer.concat([path], 2 * (end + WORD_BYTES));
      pathView = viewOf(path);
    }
    // For so few bytes, a loop is several times faster than a call to copy them.
    for (let at = 0; at < nameBytes; at += WORD_BYTES) {
      pathView.setInt32(start + at, frames.view.getInt32(nameStart + at, true), true);
    }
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
