import { open } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { codeOf, Failure, FormatError, messageOf, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import type { CallTree } from '../profile/call-tree.js';
import type { TypeName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';
import { FoldedReader } from './folded-reader.js';
import { hasTwoCounts, readerFor } from './foreign/recognize.js';

const PIECE_BYTES = 256 * 1024;

/** What gzip data may expand to, beside so much for each of its own bytes. Real profiles stay far below. */
const EXPANSION = { bytes: 256 * 2 ** 20, bytesPerByte: 500, lines: 2e6, linesPerByte: 8 };

type Pieces = AsyncIterable<Buffer>;

const HEAD_BYTES = 2 ** 20;
const MAX_WHOLE_BYTES = 256 * 2 ** 20;

export interface SourceChoices {
  wanted?: TypeName;
  /** Which side of a comparison to read. With this, the file must be one. */
  side?: 'before' | 'after';
  /** This is told the kind that folded text says it holds, or that it says none. */
  onFolded?(kind: TypeName | undefined): void;
}

/**
 * Reads a file that is plain or gzip, UTF-8 or UTF-16, and `-` for standard input. Folded text is added to the tree,
 * and any other format is read whole and gives a profile of its own.
 */
export async function readSourceFile(
  path: string,
  tree: CallTree,
  { wanted, side, onFolded }: SourceChoices = {},
): Promise<Profile | undefined> {
  const name = path === '-' ? 'standard input' : path;
  try {
    const { head, all } = await peeked(decoded(path === '-' ? process.stdin : piecesOf(path), name), HEAD_BYTES);
    const read = readerFor(head);
    let isComparison = false;
    const sideOf = (hasTwoSides: boolean) => {
      isComparison = hasTwoSides;
      if (hasTwoSides && !side)
        log.info(`${name} is a comparison, and its later counts are read; "stackprobe diff ${path}" shows the change`);
      return hasTwoSides ? (side ?? 'after') : undefined;
    };
    const profile = await read?.(await wholeOf(all(true)), { name, wanted, sideOf });
    const foldedSide = read ? undefined : sideOf(hasTwoCounts(head, head.length < HEAD_BYTES));
    if (side && !isComparison)
      throw new UsageError(`${name} lacks two counts on each line, so diff needs a second profile`);
    if (profile) return profile;
    const reader = new FoldedReader(tree, name, { isForeign: true, side: foldedSide });
    for await (const piece of all(false)) reader.push(piece);
    reader.end();
    onFolded?.(reader.kind);
    return undefined;
  } catch (error) {
    if (error instanceof Failure && error.message.startsWith(name)) throw error;
    if (codeOf(error)?.startsWith('Z_')) throw new FormatError(`${name} is damaged gzip data: ${messageOf(error)}`);
    throw new (error instanceof FormatError ? FormatError : Failure)(`cannot read ${name}: ${messageOf(error)}`);
  }
}

async function wholeOf(source: Pieces): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const piece of source) {
    bytes += piece.length;
    if (bytes > MAX_WHOLE_BYTES) throw new FormatError('it is larger than 256 MiB');
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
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

/** Gives at least this many of the first bytes, if there are so many, and a way to go through all of them once. */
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
  const encoding = getBOMEncoding(head) ?? 'utf-8';
  if (head.toString('hex', 0, 2) === '1f8b' && mayBeGzip) {
    yield* decoded(gunzipped(all(true), name), name, false);
  } else if (encoding !== 'utf-8') {
    const decoder = new TextDecoder(encoding);
    for await (const piece of all(false)) yield Buffer.from(decoder.decode(piece, { stream: true }));
  } else {
    yield* all(false);
  }
}
