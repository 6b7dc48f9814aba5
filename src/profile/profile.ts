import { CallTree } from './call-tree.js';
import type { ProcessLabels } from './frames.js';
import type { KindName } from './kinds.js';

/** How much of a profile to trust. Weights are in the profile's unit. */
export interface Accounting {
  /** Events that the kernel counted. */
  samples: number;
  /** Weight under `[lost]`, by cause. */
  lost: Record<string, number>;
  /** Weight whose walk ended short of a root, by cause, whether or not it was grafted afterwards. */
  cut: Record<string, number>;
  /** The part of `cut` that was grafted onto a whole stack. The rest is under `[truncated]`. */
  grafted: number;
  /** Weight in stacks so light that they were sampled again, to keep a long range within memory. */
  resampled?: number;
  /** Frames in the distinct stacks seen, and those of them without a symbol. */
  frames: number;
  unnamedFrames: number;
  /** Those without a symbol, by cause; and by the same, the weight of the stacks that end in one. */
  unnamedFramesByCause: Record<string, number>;
  unnamed: Record<string, number>;
}

export function emptyAccounting(): Accounting {
  return {
    samples: 0,
    lost: {},
    cut: {},
    grafted: 0,
    frames: 0,
    unnamedFrames: 0,
    unnamedFramesByCause: {},
    unnamed: {},
  };
}

/** Milliseconds since the Unix epoch. */
export interface Span {
  fromMs: number;
  untilMs: number;
}

/** What was measured, of one kind, over one span of time. */
export interface Profile {
  /** Absent for folded text from elsewhere, whose values are plain counts. */
  kind?: KindName;
  host?: string;
  /** Absent for folded text from elsewhere. */
  span?: Span;
  /** The time measured, where gaps make it shorter than the span. */
  coveredMs?: number;
  /** Each stack starts with `processFrames` of one of `processes`, or is `[lost]` alone. */
  tree: CallTree;
  processes: ProcessLabels[];
  accounting: Accounting;
  /** Build ids by file name, for the files behind `file+0x…` frames. */
  buildIds: Record<string, string>;
}

/** A profile that stackprobe captured, so that everything about it is known. Its weights are whole numbers. */
export type CapturedProfile = Profile & Required<Pick<Profile, 'kind' | 'host' | 'span'>>;

export function emptyProfile(kind?: KindName): Profile {
  return { kind, tree: new CallTree(), processes: [], accounting: emptyAccounting(), buildIds: {} };
}

/** How long the profile measured for; 0 when that is not known. */
export function measuredMs({ coveredMs, span }: Pick<Profile, 'coveredMs' | 'span'>): number {
  return coveredMs ?? (span ? Math.max(0, span.untilMs - span.fromMs) : 0);
}
