// The words above a graph, for someone who has not read the manual.
import { describeScope, type Scope, type Summary } from '../analysis/summary.js';
import { KINDS } from '../profile/kinds.js';
import { formatRate, rateOf } from '../profile/units.js';

const FLAWS = {
  lost: 'was lost',
  truncated: 'lacks its callers',
  grafted: 'has inferred callers',
  unnamed: 'has no name',
  resampled: 'is approximate',
  withoutLines: 'lacks its lines',
} as const;
const MIN_NOTED_SHARE = 0.01;

/** Gives the header's line on scope. It has a rate, by which a short range can be compared with a long one. */
export function scopeLineOf(scope: Scope): string {
  const { kind, total, measuredMs } = scope;
  const hasRate = kind && !KINDS[kind].isLevel && measuredMs > 0;
  return (
    describeScope(scope).join(' · ') + (hasRate ? `, or ${formatRate(kind, rateOf(kind, total, measuredMs))}` : '')
  );
}

/** How far a graph can be trusted, in a few words. */
export function trustLineOf(summary: Summary): string {
  const noted = Object.entries(FLAWS).flatMap(([flaw, words]) => {
    const share = summary[flaw as keyof typeof FLAWS] / summary.total;
    return share >= MIN_NOTED_SHARE ? `${Math.round(100 * share)}% ${words}` : [];
  });
  const isPerfect = Object.keys(FLAWS).every((flaw) => summary[flaw as keyof typeof FLAWS] === 0);
  return noted.join(', ') || `${isPerfect ? 'All' : 'Nearly all'} stacks are whole and named`;
}
