import type { Accounting, Profile, Span } from '../profile/profile.js';
import { TIME, treeOfRows } from '../profile/times.js';
import { WAKE } from '../profile/wakes.js';

/** The counters are kept for a whole profile, so a part of it is given its share of them. */
export function shareOf(accounting: Accounting, share: number): Accounting {
  const scaled = (causes: Record<string, number>) =>
    Object.fromEntries(Object.entries(causes).map(([cause, weight]) => [cause, Math.round(weight * share)]));
  return {
    ...accounting,
    samples: Math.round(accounting.samples * share),
    lost: scaled(accounting.lost),
    cut: scaled(accounting.cut),
    unnamed: scaled(accounting.unnamed),
    grafted: Math.round(accounting.grafted * share),
    resampled: Math.round((accounting.resampled ?? 0) * share),
    withoutLines: Math.round((accounting.withoutLines ?? 0) * share),
  };
}

/** The part of a profile that falls in a range of whole slots. One without times stays whole. */
export function sliced<P extends Profile>(profile: P, range: Span, keepsTimes = true): P {
  const { times, wakes, span } = profile;
  if (!times || !span) return profile;
  const isIn = (row: number) => times.get(row, TIME.atMs) >= range.fromMs && times.get(row, TIME.atMs) < range.untilMs;
  const part = treeOfRows(profile.tree, times, isIn);
  const overlaps = (row: number) =>
    !!wakes && wakes.get(row, WAKE.fromMs) < range.untilMs && wakes.get(row, WAKE.untilMs) > range.fromMs;
  const [fromMs, untilMs] = [span.fromMs, span.untilMs].map((timeMs) =>
    Math.min(range.untilMs, Math.max(range.fromMs, timeMs)),
  );
  return {
    ...profile,
    tree: part.tree,
    times: keepsTimes ? part.times : undefined,
    wakes: wakes?.moved(part.placeOf, overlaps),
    span: { fromMs, untilMs },
    coveredMs: untilMs - fromMs,
    accounting: shareOf(profile.accounting, part.tree.total / (profile.tree.total || 1)),
  };
}
