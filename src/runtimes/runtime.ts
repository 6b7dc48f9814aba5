// A language runtime is one folder here and one walker in bpf/, which bpf/runtimes/runtimes.h picks by `id`. It has
// three lifetimes: the runtime itself, each binary that holds it, and each process that runs such a binary. The reader
// that calls these methods comes and goes, so what they learn of a binary or a process is plain data, handed back in.
//
// Any method may throw a `FormatError`: the process's memory is untrusted, and may be gone.
import type { ByteSource } from '../base/byte-source.js';
import type { ElfFile } from '../binary/elf/elf-file.js';
import { FRAME_TYPE } from '../linux/records.js';
import type { CodeMap } from '../profile/code-map.js';

/** What the walker gave `push_runtime_frame`. `check` keeps its low 28 bits. */
export interface RuntimeFrame {
  type: number;
  where: number;
  /** The bits of the walker's `where` that are above an address. */
  detail: number;
  offset: number;
  check: number;
}

export interface RuntimeTarget {
  /** The process's memory, in which an offset is an address. */
  memory: ByteSource;
  /** Added to an address in the binary, this gives its address in the process. */
  loadBias: number;
}

/** Gives a file of the process's, by its path in that process's root, unless it is missing or larger. */
export type TargetFiles = (path: string, maxBytes: number) => Buffer | undefined;

/** Returns nothing if the code's names cannot be known for certain. */
export type CodeReader = (frame: RuntimeFrame) => CodeMap | undefined;

export interface Attachment<State = unknown> {
  /** What the walker finds in `runtime->layout`. */
  layout: Uint8Array;
  state: State;
}

export interface Runtime<Binary = unknown, State = unknown> {
  readonly id: number;
  /** The frame for the memory that it maps and hands out by itself, and how to see who has that. */
  readonly pools: { frame: string; advice?: string };
  /** `codeReader` wants the process's files. */
  readonly readsFiles?: boolean;
  /** This is called once for every executable file that is seen, so it must be quick to say no. */
  recognize(elf: ElfFile, fileName: string): Binary | undefined;
  /**
   * Returns nothing while the process is still starting up; it is asked again later, ever more rarely.
   * Throws `UnsupportedRuntime` for a layout that it will never read.
   */
  attach(binary: Binary, target: RuntimeTarget): Attachment<State> | undefined;
  /**
   * Gives the reader for one batch of frames, all of which were sampled before this call. It may keep the bytes that it
   * reads until the batch is over, when they are overwritten.
   */
  codeReader?(state: State, memory: ByteSource, files?: TargetFiles): CodeReader;
  /** Instead, for a walker that sends a frame's names itself. Called in the service, with a record of a fixed size. */
  codeOfNames?(names: Buffer): CodeMap;
  /** A runtime has this if its walker gives the line itself. */
  lineOf?(frame: RuntimeFrame): number;
  /** Whether it is the mark for callers that are missing. */
  isGap?(frame: RuntimeFrame): boolean;
  /** With its `check`, this tells a frame's code from any other in its process. The service calls it, and not a reader. */
  keyOf(frame: RuntimeFrame): number;
  /** Gives where a frame is in its `CodeMap`, or -1 if that is not known. The service calls it, and not a reader. */
  positionOf(frame: RuntimeFrame): number;
}

/** This must match `FRAME_GAP` in bpf/runtimes/interleave.h. */
export const isInterleavingGap = ({ type }: RuntimeFrame): boolean => type === FRAME_TYPE.first_runtime + 1;

/** A frame's tag has this much room for a check value. */
export const CHECK_MASK = 2 ** 28 - 1;

/** Does as `mix_check` in bpf/walk.h does, over each word of these bytes. The last may be half a word. */
export function mixCheck(check: number, bytes: Buffer, lowMask = -1): number {
  let mixed = check;
  for (let at = 0; at < bytes.length; at += 8) {
    const low = Math.imul(mixed ^ (bytes.readInt32LE(at) & lowMask), 0x9e3779b1);
    const high = Math.imul(low ^ (low >>> 15) ^ (at + 4 < bytes.length ? bytes.readInt32LE(at + 4) : 0), 0x85ebca6b);
    mixed = high ^ (high >>> 15);
  }
  return mixed;
}

/** Encodes a walker's layout as 64-bit numbers, in the order of these keys. */
export const wordsOf = (fields: Record<string, number>): Uint8Array =>
  new Uint8Array(BigUint64Array.from(Object.values(fields), BigInt).buffer);

/** The message is logged, and that process keeps its native frames. */
export class UnsupportedRuntime extends Error {}

/** Turns that error into plain data, which a reader can send. */
export function orUnsupported<T>(read: () => T): T | { unsupported: string } {
  try {
    return read();
  } catch (error) {
    if (error instanceof UnsupportedRuntime) return { unsupported: error.message };
    throw error;
  }
}
