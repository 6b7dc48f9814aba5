import { open } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, Failure, FormatError, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { CallTree } from '../profile/call-tree.js';
import { FoldedReader } from './folded-reader.js';

const PIECE_BYTES = 256 * 1024;

/** What gzip data may expand to, beside so much for each of its own bytes. Real profiles stay far below. */
const EXPANSION = { bytes: 256 * 2 ** 20, bytesPerByte: 500, lines: 2e6, linesPerByte: 8 };

type Pieces = AsyncIterable<Buffer>;

/** Adds a file of folded text to the tree: plain or gzip, UTF-8 or UTF-16, and `-` for standard input. */
export async function readFoldedFile(path: string, tree: CallTree): Promise<void> {
  const name = path === '-' ? 'standard input' : path;
  const reader = new FoldedReader(tree, name);
  try {
    for await (const piece of decoded(path === '-' ? process.stdin : piecesOf(path), name)) reader.push(piece);
    reader.end();
  } catch (error) {
    if (error instanceof Failure) throw error;
    if (codeOf(error)?.startsWith('Z_')) throw new FormatError(`${name} is damaged gzip data: ${messageOf(error)}`);
    throw new Failure(`cannot read ${name}: ${messageOf(error)}`);
  }
  if (reader.stacks > 1 && reader.stacksWithTwoCounts === reader.stacks) {
    log.warn(
      `every line of ${name} ends in two numbers; the last is taken as the count. To compare profiles, give both to "stackprobe diff"`,
    );
  }
}

export async function* gunzipped(pieces: Pieces | Iterable<Buffer>, name = 'it'): Pieces {
  const gunzip = createGunzip({ chunkSize: PIECE_BYTES });
  let [bytes, lines] = [0, 0];
  // An error of either stream reaches the caller through the one returned.
  for await (const piece of pipeline(Readable.from(pieces, { highWaterMark: 1 }), gunzip, () => {}) as Pieces) {
    bytes += piece.length;
    for (let at = piece.indexOf(10); at >= 0; at = piece.indexOf(10, at + 1)) lines++;
    const isTooLong = bytes > EXPANSION.bytes + EXPANSION.bytesPerByte * gunzip.bytesWritten;
    if (isTooLong || lines > EXPANSION.lines + EXPANSION.linesPerByte * gunzip.bytesWritten) {
      const limit = isTooLong ? `${EXPANSION.bytesPerByte} bytes` : `${EXPANSION.linesPerByte} lines`;
      throw new FormatError(
        `${name} expands to over ${limit} for each of its bytes; if it is a profile, gunzip it first`,
      );
    }
    yield piece;
  }
}

/** Each piece overwrites the one before, so that a large file leaves no garbage. */
async function* piecesOf(path: string): Pieces {
  const file = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(4 * PIECE_BYTES);
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** Tells the encoding from the first two bytes. */
async function* decoded(source: Pieces, name: string, mayBeGzip = true): Pieces {
  const iterator = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < 2) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(copy: boolean): Pieces {
    yield head;
    for await (const piece of { [Symbol.asyncIterator]: () => iterator }) yield copy ? Buffer.from(piece) : piece;
  }
  const magic = head.toString('hex', 0, 2);
  try {
    if (magic === '1f8b' && mayBeGzip) {
      yield* decoded(gunzipped(all(true), name), name, false);
    } else if (magic === 'fffe' || magic === 'feff') {
      const decoder = new TextDecoder(magic === 'fffe' ? 'utf-16le' : 'utf-16be');
      for await (const piece of all(false)) yield Buffer.from(decoder.decode(piece, { stream: true }));
    } else {
      yield* all(false);
    }
  } finally {
    await iterator.return?.();
  }
}
