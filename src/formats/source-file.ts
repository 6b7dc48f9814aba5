import { open } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, Failure, FormatError, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import type { CallTree } from '../profile/call-tree.js';
import type { KindName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';
import { FoldedReader } from './folded-reader.js';

const PIECE_BYTES = 256 * 1024;

/** What gzip data may expand to, beside so much for each of its own bytes. Real profiles stay far below. */
const EXPANSION = { bytes: 256 * 2 ** 20, bytesPerByte: 500, lines: 2e6, linesPerByte: 8 };

type Pieces = AsyncIterable<Buffer>;

const HEAD_BYTES = 4096;
const MAX_WHOLE_BYTES = 256 * 2 ** 20;

/** A format other than folded text. Each is read whole, and its code loads when it is used. */
interface Adapter {
  recognizes(head: Buffer): boolean;
  read(bytes: Buffer, wanted?: KindName): Promise<Profile>;
}

const ADAPTERS: Adapter[] = [
  {
    // The number and type of one of a profile's fields, and soon the low bytes that no text has.
    recognizes: ([first, ...rest]) =>
      first >> 3 >= 1 && first >> 3 <= 15 && (first & 5) === 0 && rest.slice(0, 32).some((byte) => byte < 9),
    read: async (bytes, wanted) => (await import('./pprof-reader.js')).readPprof(bytes, wanted),
  },
];

/**
 * Reads a file that is plain or gzip, UTF-8 or UTF-16, and `-` for standard input. Folded text is added to the tree,
 * and any other format gives a profile of its own.
 */
export async function readSourceFile(path: string, tree: CallTree, wanted?: KindName): Promise<Profile | undefined> {
  const name = path === '-' ? 'standard input' : path;
  const reader = new FoldedReader(tree, name);
  try {
    const { head, all } = await peeked(decoded(path === '-' ? process.stdin : piecesOf(path), name), HEAD_BYTES);
    const adapter = ADAPTERS.find(({ recognizes }) => recognizes(head.subarray(0, HEAD_BYTES)));
    if (adapter)
      return await readWhole(all(true), adapter, wanted).catch((error: unknown) =>
        Promise.reject(error instanceof FormatError ? new FormatError(`cannot read ${name}: ${error.message}`) : error),
      );
    for await (const piece of all(false)) reader.push(piece);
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
  return undefined;
}

async function readWhole(source: Pieces, adapter: Adapter, wanted?: KindName): Promise<Profile> {
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const piece of source) {
    bytes += piece.length;
    if (bytes > MAX_WHOLE_BYTES) throw new FormatError('it is larger than 256 MiB');
    pieces.push(piece);
  }
  return adapter.read(Buffer.concat(pieces), wanted);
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

/** At least so many of the first bytes, if there are, and a way to go through all of them once. */
async function peeked(source: Pieces, bytes: number): Promise<{ head: Buffer; all(copy: boolean): Pieces }> {
  const iterator = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < bytes) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* all(copy: boolean): Pieces {
    try {
      yield head;
      for await (const piece of { [Symbol.asyncIterator]: () => iterator }) yield copy ? Buffer.from(piece) : piece;
    } finally {
      await iterator.return?.();
    }
  }
  return { head, all };
}

/** Tells the encoding from the first two bytes. */
async function* decoded(source: Pieces, name: string, mayBeGzip = true): Pieces {
  const { head, all } = await peeked(source, 2);
  const magic = head.toString('hex', 0, 2);
  if (magic === '1f8b' && mayBeGzip) {
    yield* decoded(gunzipped(all(true), name), name, false);
  } else if (magic === 'fffe' || magic === 'feff') {
    const decoder = new TextDecoder(magic === 'fffe' ? 'utf-16le' : 'utf-16be');
    for await (const piece of all(false)) yield Buffer.from(decoder.decode(piece, { stream: true }));
  } else {
    yield* all(false);
  }
}
