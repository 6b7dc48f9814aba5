import type { ProcessLabels } from './frames.js';
import type { KindName } from './kinds.js';
import type { UnnamedCause } from './unnamed-causes.js';

// What capture hands to the histogram: stacks as the ids of their frames, with their amounts.

export interface SampledProcess {
  /** Differs after an exec, and when a pid is reused. */
  readonly id: number;
  readonly labels: ProcessLabels;
}

/** Who ran, and where. */
export interface Stack {
  /** It is absent for lost weight whose process is not known either, and for a waker that is no process of ours. */
  process?: SampledProcess;
  thread?: string;
  /** The ids of its frames, outermost first. */
  frames: Int32Array;
  /** The cause, if callers are missing. */
  cut?: string;
  /** The cause, if there is no stack at all. */
  lost?: string;
}

export interface LongWait {
  fromMs: number;
  untilMs: number;
  threadId: number;
  wakerThreadId: number;
  /** A stack, or a frame that stands alone, such as `[timer]`. */
  waker: Stack | string;
}

/** What the kernel measured on one stack. Its arrays are overwritten for the next sample. */
export interface Sample extends Stack {
  kind: KindName;
  /** Tells threads apart, for on-CPU time. */
  threadId?: number;
  /** These come in pairs: a slot's start, and the amount in it, in any unit. */
  moments?: number[];
  /** The long waits that ended at this stack. */
  longWaits?: LongWait[];
  isInRunqueue?: boolean;
  /** Some of its frames have lines and inlined functions that are not read yet. */
  lacksLines?: boolean;
  /** How many of its frames have no name, for each of `UNNAMED_CAUSES`. It is absent if all have one. */
  unnamedFrames?: Int32Array;
  /** Why its innermost frame has no name. */
  unnamed?: UnnamedCause;
  /** This is in the kind's unit, and is not yet rounded. */
  weight: number;
  /** Samples, waits or allocations. */
  events: number;
}
