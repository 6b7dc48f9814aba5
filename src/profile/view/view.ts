import { type Comparison, changesOf, type FunctionChange } from '../analysis/comparison.js';
import type { LabelName } from '../analysis/filter.js';
import { type FunctionWeights, functionsOf } from '../analysis/functions.js';
import { type Summary, summarize } from '../analysis/summary.js';
import type { Profile } from '../profile.js';
import { unitOf } from '../units.js';
import { type FlameGraph, flameGraphOf } from './flame-graph.js';
import { invertedGraphOf } from './inverted.js';

const MAX_FRAMES = 50_000;
/** From each end that a table can be sorted to. */
const MAX_ROWS = 2500;

/** All that a page shows of a profile, in a size that does not depend on the profile's. */
export interface ProfileView {
  summary: Summary;
  graph: FlameGraph;
  /** Empty in a comparison. */
  functions: FunctionWeights[];
  comparison?: { baseline: Summary; scale: number; changes: FunctionChange[] };
}

export interface Timeline {
  /** Each value holds from its time to the next. Null is a gap, and the last is always one. */
  timesMs: number[];
  /** Heaviest first. Values are as `rateOf` gives them. */
  services: { name: string; values: (number | null)[] }[];
  /** The values that each label takes under the filter's other labels, heaviest first. */
  choices: Record<LabelName, string[]>;
}

export function viewGraphOf(subject: Profile | Comparison, isInverted: boolean): FlameGraph {
  const before = 'baseline' in subject ? subject.before : undefined;
  return (isInverted ? invertedGraphOf : flameGraphOf)(subject.tree, unitOf(subject.kind), MAX_FRAMES, before);
}

export function viewOf(subject: Profile | Comparison, isInverted = false): ProfileView {
  const view = { summary: summarize(subject), graph: viewGraphOf(subject, isInverted) };
  if ('baseline' in subject) {
    const all = changesOf(subject).filter(({ change }) => change !== 0);
    const changes = all.filter((_, rank) => rank < MAX_ROWS || rank >= all.length - MAX_ROWS);
    return { ...view, functions: [], comparison: { baseline: subject.baseline, scale: subject.scale, changes } };
  }
  const bySelf = functionsOf(subject.tree);
  const byTotal = bySelf.toSorted((a, b) => b.total - a.total);
  return { ...view, functions: [...new Set([...bySelf.slice(0, MAX_ROWS), ...byTotal.slice(0, MAX_ROWS)])] };
}
