import { CallTree } from './call-tree.js';
import type { Places } from './copy-tree.js';
import type { Events } from './events.js';
import type { ProcessLabels } from './frames.js';
import type { KindName, TypeName } from './kinds.js';
import { Times } from './times.js';
import type { Wakes } from './wakes.js';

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
  /** The same by each service's frame, so that a filter can take its part. */
  graftedByService?: Record<string, number>;
  /** Weight in stacks so light that they were sampled again, to keep a long range within memory. */
  resampled?: number;
  /** Weight in stacks with a file whose inlined functions and lines were not read in time. */
  withoutLines?: number;
  /** Frames in the distinct stacks seen, and those of them without a symbol. */
  frames: number;
  unnamedFrames: number;
  /** The frames without a symbol, by cause, and then the weight of the stacks that end in one, by the same causes. */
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

/** The weight of the stacks that are less than whole and named. */
export interface Flaws {
  lost: number;
  truncated: number;
  /** Stacks whose innermost frame has no symbol. */
  unnamed: number;
}

/** Milliseconds since the Unix epoch. */
export interface Span {
  fromMs: number;
  untilMs: number;
}

export const lengthOf = ({ fromMs, untilMs }: Span): number => untilMs - fromMs;

export const sharedMs = (one: Span, other: Span): number =>
  Math.max(0, Math.min(one.untilMs, other.untilMs) - Math.max(one.fromMs, other.fromMs));

/** What was measured, of one kind, over one span of time. */
export interface Profile {
  /** It is absent for folded text from elsewhere, whose values are plain counts. */
  kind?: TypeName;
  host?: string;
  /** It is absent for folded text from elsewhere. */
  span?: Span;
  /** The time measured, where gaps make it shorter than the span. */
  coveredMs?: number;
  /** Each stack starts with `processFrames` of one of `processes`, or is `[lost]` alone. */
  tree: CallTree;
  processes: ProcessLabels[];
  accounting: Accounting;
  /** Build ids by file name, for `file+0x…` frames that are only text. An id is empty where two files had the name. */
  buildIds: Record<string, string>;
  /** The flaws as they were before a view took frames out. */
  flaws?: Flaws;
  times?: Times;
  wakes?: Wakes;
  /** Only on-CPU profiles have them. They are of the whole host and of whole windows, whatever was filtered out. */
  events?: Events;
}

/** A profile that stackprobe captured, so that everything about it is known. Its weights are whole numbers. */
export type CapturedProfile = Profile & Required<Pick<Profile, 'host' | 'span'>> & { kind: KindName };

export function emptyProfile(kind?: TypeName): Profile {
  return { kind, tree: new CallTree(), processes: [], accounting: emptyAccounting(), buildIds: {} };
}

/** How long the profile measured for; 0 when that is not known. */
export function measuredMs({ coveredMs, span }: Pick<Profile, 'coveredMs' | 'span'>): number {
  return coveredMs ?? (span ? Math.max(0, span.untilMs - span.fromMs) : 0);
}

/** The profile with a reshaped tree, to which its times and long waits follow. */
export function withTree<P extends Profile>(profile: P, tree: CallTree, placeOf: Places): P {
  const { times, wakes } = profile;
  return {
    ...profile,
    tree,
    times: times && new Times(times.slotMs).merge(times, placeOf),
    wakes: wakes?.moved(placeOf),
  };
}

/** Reshapes the wakers' stacks in the same way as the profile's own. */
export function reshaped<P extends Profile>(profile: P, reshape: (source: CallTree, target: CallTree) => Places): P {
  const [tree, wakers] = [new CallTree(), new CallTree()];
  tree.reserveFor(profile.tree);
  const wakes = profile.wakes?.withWakers(wakers, reshape(profile.wakes.wakers, wakers));
  return withTree({ ...profile, wakes }, tree, reshape(profile.tree, tree));
}

/** Rounds to the nearest slots, so that ranges side by side share none. One shorter than a slot gets the slot that it is in. */
export function inWholeSlots({ fromMs, untilMs }: Span, slotMs: number): Span {
  const [from, until] = [fromMs, untilMs].map((timeMs) => Math.round(timeMs / slotMs) * slotMs);
  if (from < until) return { fromMs: from, untilMs: until };
  const start = Math.floor((fromMs + untilMs) / 2 / slotMs) * slotMs;
  return { fromMs: start, untilMs: start + slotMs };
}
