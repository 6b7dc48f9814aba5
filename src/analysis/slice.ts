import { serviceFrame } from '../profile/frames.js';
import { ownersOf } from '../profile/process-roots.js';
import type { Accounting, Profile, Span } from '../profile/profile.js';
import { TIME, treeOfRows } from '../profile/times.js';
import { WAKE } from '../profile/wakes.js';

/** For each service's frame, the share of its weight that is in a part. `weightOf` gives the part's at a node. */
function sharesByService(profile: Profile, weightOf: (node: number) => number): Map<string, number> {
  const { tree } = profile;
  const ownerOf = ownersOf(profile);
  const sums = new Map<string | undefined, { part: number; whole: number }>();
  for (let node = 1; node < tree.size; node++) {
    if (tree.selfOf(node) === 0) continue;
    const own = sums.get(ownerOf(node)?.service) ?? { part: 0, whole: 0 };
    sums.set(ownerOf(node)?.service, own);
    own.part += weightOf(node);
    own.whole += tree.selfOf(node);
  }
  return new Map([...sums].map(([service = '', { part, whole }]) => [serviceFrame(service), part / whole]));
}

/** The counters are kept for a whole profile or service, so a part of it is given its share of them. */
export function accountingOfPart(profile: Profile, total: number, weightOf: (node: number) => number): Accounting {
  const { accounting } = profile;
  const share = total / (profile.tree.total || 1);
  const shares = accounting.graftedByService && sharesByService(profile, weightOf);
  const graftedByService: Record<string, number> = {};
  let grafted = accounting.grafted * share;
  for (const [service, weight] of Object.entries(accounting.graftedByService ?? {})) {
    graftedByService[service] = Math.round(weight * (shares?.get(service) ?? share));
    grafted += graftedByService[service] - weight * share;
  }
  const scaled = (causes: Record<string, number>) =>
    Object.fromEntries(Object.entries(causes).map(([cause, weight]) => [cause, Math.round(weight * share)]));
  return {
    ...accounting,
    samples: Math.round(accounting.samples * share),
    lost: scaled(accounting.lost),
    cut: scaled(accounting.cut),
    unnamed: scaled(accounting.unnamed),
    grafted: Math.max(0, Math.round(grafted)),
    ...(shares && { graftedByService }),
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
    accounting: accountingOfPart(profile, part.tree.total, (node) => part.weights[node]),
  };
}
