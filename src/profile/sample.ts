import type { ProcessLabels } from './frames.js';
import type { KindName } from './kinds.js';

/** A few named frames, outermost first, below those of `callers`. Stacks with the same callers share them. */
export interface Stack {
  callers?: Stack;
  frames: string[];
  /** How many of `frames` have no symbol, and the build ids of their files. */
  unnamed: number;
  buildIds?: Record<string, string>;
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
