import type { CallTree } from './call-tree.js';
import { type ProcessLabels, UNKNOWN } from './frames.js';
import type { KindName } from './kinds.js';
import type { UnnamedCause } from './unnamed-causes.js';

/** A frame's name. Stacks share one of these, which saves looking the text up in a tree for each of them. */
export class Frame {
  private treeSerial = 0;
  private nameId = 0;

  constructor(
    readonly name: string,
    /** Why it has no symbol, if it has none. */
    readonly cause?: UnnamedCause,
    /** The file of a frame without a symbol. */
    readonly file?: { label: string; buildId: string },
  ) {}

  idIn(tree: CallTree): number {
    if (this.treeSerial !== tree.serial) this.nameId = tree.intern(this.name);
    this.treeSerial = tree.serial;
    return this.nameId;
  }
}

const unknownFrames: Partial<Record<UnnamedCause, Frame>> = {};

export function unknownFrame(cause: UnnamedCause): Frame {
  unknownFrames[cause] ??= new Frame(UNKNOWN, cause);
  return unknownFrames[cause];
}

/** A few named frames, outermost first, below those of `callers`. Stacks with the same callers share them. */
export interface Stack {
  callers?: Stack;
  frames: Frame[];
}

export interface SampledProcess {
  /** Differs after an exec, and when a pid is reused. */
  readonly id: number;
  readonly labels: ProcessLabels;
}

/** What the kernel counted for one stack, with its frames named. */
export interface Sample {
  kind: KindName;
  /** Absent for lost weight whose process is not known either. */
  process?: SampledProcess;
  thread?: string;
  user?: Stack;
  kernel?: Stack;
  /** The cause, if callers are missing from `user`. */
  cut?: string;
  /** The cause, if there is no stack at all. */
  lost?: string;
  isInRunqueue?: boolean;
  /** In the kind's unit, and not yet rounded. */
  weight: number;
  /** Samples, waits or allocations. */
  events: number;
}
