import { ReusedBuffer } from '../../base/reused-buffer.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { decompressInto, METHOD } from '../../linux/compression.js';
import { addressAt, type Segment } from '../elf/elf-file.js';
import type { CodeRange } from './native-code.js';

export const RUNS_PER_BLOCK = 128;
/** Each run's text starts with one of these, unless it is empty: then no function is known there. */
export const TAG = { symbol: 's', plain: 'p', stub: 't', unnamed: 'u' } as const;
/** A run's text is at most a tag and a name. */
const MAX_BLOCK_BYTES = RUNS_PER_BLOCK * 16384;
const MAX_INFLATED_BYTES = 4 << 20;

const INFLATED = new ReusedBuffer();

/** A file's code as runs of offsets, each with a text. The texts are joined by zeros, and deflated in blocks. */
export interface SymbolDigest {
  code: Segment[];
  starts: Uint32Array;
  blockEnds: Uint32Array;
  /** The length of each block once it is inflated. */
  blockBytes: Uint32Array;
  text: Uint8Array;
}

export type FunctionName =
  /** This symbol is yet to be demangled. A stub only jumps to it. */
  | { symbol: string; isStub: boolean }
  | { plain: string }
  /** Where the function starts. */
  | { address: number };

/** Finds the functions of one file. */
export class FileSymbols {
  /** The blocks that have been inflated since the last `rest`. A first drain asks for several names of each. */
  private readonly blocks = new Map<number, string>();
  private inflatedBytes = 0;
  private readonly digest: SymbolDigest;

  constructor({ code, starts, blockEnds, blockBytes, text }: SymbolDigest) {
    // An array from another process is a view of a whole message, which would be kept with it.
    this.digest = {
      code,
      starts: starts.slice(),
      blockEnds: blockEnds.slice(),
      blockBytes: blockBytes.slice(),
      text: new Uint8Array(text),
    };
  }

  get bytes(): number {
    const { starts, blockEnds, blockBytes, text } = this.digest;
    return starts.byteLength + blockEnds.byteLength + blockBytes.byteLength + text.byteLength;
  }

  /** A number that all the offsets of a run of one function share, or -1. */
  runAt(offset: number): number {
    return lastAtOrBelow(this.digest.starts, offset);
  }

  /** Gives nothing for a run between functions. */
  nameOf(run: number): FunctionName | undefined {
    const text = run < 0 ? '' : this.textOf(run);
    const name = text.slice(1);
    if (text === '') return undefined;
    if (text[0] === TAG.unnamed) return { address: Number.parseInt(name, 16) };
    return text[0] === TAG.plain ? { plain: name } : { symbol: name, isStub: text[0] === TAG.stub };
  }

  addressOf(offset: number): number {
    return addressAt(this.digest.code, offset) ?? offset;
  }

  /** Gives the addresses of a run that has a name. */
  rangeOf(run: number): CodeRange {
    const { starts } = this.digest;
    const start = this.addressOf(starts[run]);
    return { start, end: start + starts[run + 1] - starts[run] };
  }

  /** Lets go of the inflated blocks. */
  rest(): void {
    if (this.blocks.size > 0) this.blocks.clear();
    this.inflatedBytes = 0;
  }

  private inflate(index: number): string {
    const { text, blockEnds, blockBytes } = this.digest;
    const bytes = INFLATED.take(Math.min(blockBytes[index], MAX_BLOCK_BYTES));
    decompressInto(METHOD.zlib, text.subarray(blockEnds[index - 1] ?? 0, blockEnds[index]), bytes);
    if (this.inflatedBytes > MAX_INFLATED_BYTES) this.rest();
    // A string is searched without leaving V8, unlike a buffer.
    const texts = bytes.toString('latin1');
    this.inflatedBytes += texts.length;
    this.blocks.set(index, texts);
    return texts;
  }

  private textOf(run: number): string {
    const index = Math.floor(run / RUNS_PER_BLOCK);
    const texts = this.blocks.get(index) ?? this.inflate(index);
    let start = 0;
    for (let skipped = 0; skipped < run % RUNS_PER_BLOCK; skipped++) start = texts.indexOf('\0', start) + 1;
    return Buffer.from(texts.slice(start, texts.indexOf('\0', start) >>> 0), 'latin1').toString();
  }
}
