import type { Finding } from '../analysis/findings/finding.js';
import type { LineWeights, Neighbours, Share } from '../analysis/neighbours.js';
import type { Scope } from '../analysis/summary.js';
import type { ServiceEvent } from '../profile/events.js';
import type { TypeName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import type { FlameGraph } from '../render/flame-graph.js';
import type { ProfileView, Timeline } from '../render/view.js';

/** What the page and the server agree on. The page's own URL uses the same names, and adds those that only it needs. */
export const FILTER_PARAMETERS = [
  'type',
  'service',
  'namespace',
  'pod',
  'container',
  'comm',
  'pid',
  'hide-idle',
] as const;
export const SHAPE_PARAMETERS = ['frames', 'own', 'lines', 'focus', 'wakers', 'group'] as const;
export const RANGE_PARAMETERS = ['from', 'until', 'base-from', 'base-until'] as const;
/** `last` counts back from `at`, which is by default the newest profile. */
export const TIMELINE_PARAMETERS = ['last', 'at', 'shown-from', 'shown-until'] as const;
/** With any of these, a graph is not the one that outlines give. */
export const UNOUTLINED_PARAMETERS = [
  ...FILTER_PARAMETERS.filter((name) => name !== 'type'),
  ...SHAPE_PARAMETERS.filter((name) => name !== 'own'),
  ...(['base-from', 'base-until', 'inverted'] as const),
];
export type Parameter =
  | (typeof FILTER_PARAMETERS | typeof SHAPE_PARAMETERS | typeof RANGE_PARAMETERS | typeof TIMELINE_PARAMETERS)[number]
  | ('inverted' | 'format' | 'zone' | 'search' | 'function');

export const DEFAULT_LAST = '1h';
/** On a timeline of up to this length, a search is drawn from windows rather than roll-ups, and findings are looked for. */
export const MAX_DETAILED_MS = 3 * 3600_000;
/** Each list about one function shows this many rows. An answer has one more where there were more. */
export const MAX_FUNCTION_ROWS = 50;

/** The weight in each step of time. A step that was not measured is null. */
export interface HeatMap {
  fromMs: number;
  stepMs: number;
  values: (number | null)[];
}

/** What the waker of some waits was doing during them. */
export interface Work extends Share {
  isWaiting: boolean;
  /** Its innermost frame outside the kernel. */
  leaf: string;
}

/** A first graph of a long range, in which a frame may lack a 1,250th of the total. */
export interface Outline {
  scope: Scope;
  graph: FlameGraph;
}

export interface Answers {
  timeline: {
    kinds: TypeName[];
    kind: TypeName;
    /** These are absent when nothing of the kind is stored. */
    ranges?: { shown: Span; selected: Span; baseline?: Span; atMs: number };
    timeline: Timeline;
    /** Whether it comes from the samples' own times, and so heeds a pid. */
    isFine?: boolean;
    heatMap?: HeatMap;
  };
  /** It is absent if none is needed or kept. */
  outline: { outline?: Outline };
  /** The `advice` is one of the warnings too. */
  profile: { view: ProfileView; notes: string[]; advice?: string };
  /** When the functions that are searched for ran, as rates. */
  activity: HeatMap;
  /** `wholeTotal` is over all of the function's lines, which its lines and its wakers are shares of. */
  function: Neighbours & { wholeTotal: number; lines: LineWeights[]; wakers?: Share[]; work?: Work[] };
  /** `events` are the starts, deploys and ends of services. */
  findings: { findings: Finding[]; events: { event: ServiceEvent['event']; timeMs: number; service: string }[] };
  /** The end of the newest profile, which is cheap to ask for again and again. */
  newest: { untilMs?: number };
}

export type Route = keyof Answers;
export type Answer<Name extends Route> = Answers[Name] & { warnings: string[] };
export type TimelineAnswer = Answer<'timeline'>;
