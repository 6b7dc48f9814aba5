// A language runtime is one folder here and one walker in bpf/, which bpf/runtimes/runtimes.h picks by `id`. It has three
// lifetimes: the runtime itself, each binary that holds it, and each process that runs such a binary.
//
// Any method may throw a `FormatError`: the process's memory is untrusted, and may be gone.
import type { ByteSource } from '../base/byte-source.js';
import type { ElfFile } from '../elf/elf-file.js';

/** What the walker gave `push_runtime_frame`. `check` keeps its low 28 bits. */
export interface RuntimeFrame {
  type: number;
  where: number;
  offset: number;
  check: number;
}

export interface Runtime {
  readonly id: number;
  /** Called once for every executable file seen, so it must be quick to say no. */
  recognize(elf: ElfFile, fileName: string): RuntimeBinary | undefined;
}

export interface RuntimeTarget {
  pid: number;
  /** With addresses as offsets. */
  memory: ByteSource;
  /** Added to an address in the binary, this gives its address in the process. */
  loadBias: number;
}

export interface RuntimeBinary {
  /**
   * Returns nothing while the process is still starting up; it is asked again later, ever more rarely.
   * Throws `UnsupportedRuntime` for a layout that it will never read.
   */
  attach(target: RuntimeTarget): RuntimeProcess | undefined;
}

export interface RuntimeProcess {
  /** What the walker finds in `runtime->layout`. */
  readonly layout: Buffer;
  /** Called within milliseconds of the first sample with this `where` and `check`, while the process still lives. */
  prepare(frame: RuntimeFrame): void;
  /** The frame's names, outermost first, through `frameName`; none if they cannot be known for certain. */
  namesOf(frame: RuntimeFrame): readonly string[];
}

/** The message is logged once for the binary, whose processes then keep their native frames. */
export class UnsupportedRuntime extends Error {}
