import { changesOf, type FunctionChange, leadingChangeOf, resolutionOf } from '../analysis/changes.js';
import { type Comparison, isComparison } from '../analysis/comparison.js';
import type { Filter, LabelName } from '../analysis/filter.js';
import { type FunctionWeights, functionsOf } from '../analysis/functions.js';
import type { Shape } from '../analysis/shape.js';
import { type Summary, summarize } from '../analysis/summary.js';
import type { Totals } from '../analysis/totals.js';
import type { Profile } from '../profile/profile.js';
import { type FlameGraph, flameGraphOf } from './flame-graph.js';
import { invertedGraphOf } from './inverted.js';

const MAX_FRAMES = 50_000;
/** A view has this many functions from each end that its table can be sorted to. */
const MAX_ROWS = 2500;

/** Holds all that a page shows of a profile, in a size that does not depend on the profile's. */
export interface ProfileView {
  summary: Summary;
  graph: FlameGraph;
  /** This list is empty in a comparison. */
  functions: FunctionWeights[];
  /** `resolution` is the share of the total by which chance may move a heavy function. */
  comparison?: { baseline: Summary; scale: number; changes: FunctionChange[]; resolution: number };
}

export interface Timeline {
  /** Each value holds from its time to the next. Null is a gap, and the last is always one. */
  timesMs: number[];
  /**
   * The services come heaviest first. Values are as `rateOf` gives them. `rank` is among all services, whatever the
   * filter.
   */
  services: { name: string; values: (number | null)[]; rank: number }[];
  /** The values that each label takes under the filter's other labels, heaviest first. */
  choices: Record<LabelName, string[]>;
}

/** Takes a subject that has been shaped. */
export function viewOf(subject: Profile | Comparison, isInverted = false, own?: string[]): ProfileView {
  const before = isComparison(subject) ? subject.before : undefined;
  const view = {
    summary: summarize(subject),
    graph: (isInverted ? invertedGraphOf : flameGraphOf)(subject.tree, subject.kind, MAX_FRAMES, before),
  };
  if (isComparison(subject)) {
    const all = changesOf(subject, { own }).map((each) => ({ each, ...leadingChangeOf(each) }));
    const ranked = all.filter(({ change }) => change !== 0).sort((a, b) => b.change - a.change);
    const changes = ranked
      .filter((_, rank) => rank < MAX_ROWS || rank >= ranked.length - MAX_ROWS)
      .map(({ each }) => each);
    return {
      ...view,
      functions: [],
      comparison: { baseline: subject.baseline, scale: subject.scale, changes, resolution: resolutionOf(subject) },
    };
  }
  return { ...view, functions: functionsOf(subject.tree, undefined, MAX_ROWS) };
}

/** How a profile is to be shown in a file. */
export interface Presentation {
  title?: string;
  shape?: Shape;
  /** What has been applied already, for the heading. */
  filter?: Filter;
  /** Whether a graph has the innermost frames at its root. */
  isInverted?: boolean;
  /** Whether folded text has nothing but stacks, as for a pipe. */
  isBare?: boolean;
  /** The subject's comparison in this shape, if it has been made already. */
  comparison?: Comparison;
  /** The totals for the timeline of a level's page. */
  levels?: Totals;
}
