// Which functions a comparison's change belongs to, and whether it is more than chance.
import type { Comparison } from './comparison.js';
import { functionsOf } from './functions.js';
import { RANK, ranksOf } from './ownership.js';
import { mostTelling } from './shape.js';

/** Chance moves one of a hundred unchanged functions by this many standard deviations in about one comparison in eight. */
const SIGMAS = 3;
/** An own function that changed by less than this share of the earlier total passes its change on to its caller. */
const DEFAULT_FLOOR = 0.01;

/** Weights before are scaled. */
export interface FunctionChange {
  name: string;
  /** The change in the function's self weight. */
  change: number;
  selfBefore: number;
  selfAfter: number;
  totalBefore: number;
  totalAfter: number;
  /** The change in the stacks in which this is the innermost own function that explains a change. */
  credited: number;
  creditedBefore: number;
  /** Which of its changes chance could explain. */
  mayBeChance: { self: boolean; total: boolean; credited: boolean };
}

/** The most by which chance may move a weight with this variance. `share` is of all the weight. */
export function chanceOf({ byShare }: Pick<Comparison, 'byShare'>, variance: number, share = 0): number {
  return SIGMAS * Math.sqrt(variance * (byShare ? Math.max(0, 1 - share) : 1));
}

/** Lists the changes, from the function whose self weight grew most to the one whose self weight shrank most. */
export function changesOf(
  comparison: Comparison,
  { own = [] as string[], floor = DEFAULT_FLOOR } = {},
): FunctionChange[] {
  const { tree, before, variances, baseline, scale } = comparison;
  const earlier = baseline.total * scale;
  const byName = (weights?: Float64Array) => new Map(functionsOf(tree, weights).map((found) => [found.name, found]));
  const [after, was, spread] = [byName(), byName(before), byName(variances)];
  // Scaling leaves rounding errors, which are no change.
  const difference = (to: number, from: number) => (Math.abs(to - from) > from * 1e-9 ? to - from : 0);
  const isChance = (to: number, from: number, variance = 0) =>
    variance > 0 && Math.abs(to - from) <= chanceOf(comparison, variance, (to + from) / (tree.total + earlier));

  const changes = [...new Set([...after.keys(), ...was.keys()])].map((name): FunctionChange => {
    const { self: selfAfter = 0, total: totalAfter = 0 } = after.get(name) ?? {};
    const { self: selfBefore = 0, total: totalBefore = 0 } = was.get(name) ?? {};
    const { self, total } = spread.get(name) ?? {};
    const mayBeChance = {
      self: isChance(selfAfter, selfBefore, self),
      total: isChance(totalAfter, totalBefore, total),
      credited: false,
    };
    return {
      name,
      change: difference(selfAfter, selfBefore),
      selfBefore,
      selfAfter,
      totalBefore,
      totalAfter,
      credited: 0,
      creditedBefore: 0,
      mayBeChance,
    };
  });

  const ranks = ranksOf(tree.frames, own);
  const idOf = ({ name }: FunctionChange) => tree.frames.find(name) ?? 0;
  for (const change of changes) {
    const explains = !change.mayBeChance.total && Math.abs(change.totalAfter - change.totalBefore) > floor * earlier;
    if (explains && ranks[idOf(change)] >= RANK.likelyOwn) ranks[idOf(change)] += RANK.own;
  }
  const cuts = mostTelling(tree, ranks);
  const [to, from, variance] = [0, 0, 0].map(() => new Float64Array(ranks.length));
  for (let node = 1; node < tree.size; node++) {
    const id = tree.nameIdOf(cuts[node]);
    to[id] += tree.selfOf(node);
    from[id] += before[node];
    variance[id] += variances[node];
  }
  for (const change of changes) {
    const id = idOf(change);
    change.credited = difference(to[id], from[id]);
    change.creditedBefore = from[id];
    change.mayBeChance.credited = isChance(to[id], from[id], variance[id]);
  }
  return changes.sort((a, b) => b.change - a.change || (a.name < b.name ? -1 : 1));
}

/** One of a function's three weights, before and after. */
export interface MeasuredChange {
  measure: 'credited' | 'self' | 'total';
  before: number;
  change: number;
  mayBeChance: boolean;
}

export function totalChangeOf({ totalAfter, totalBefore, mayBeChance }: FunctionChange): MeasuredChange {
  const change = Math.abs(totalAfter - totalBefore) > totalBefore * 1e-9 ? totalAfter - totalBefore : 0;
  return { measure: 'total', before: totalBefore, change, mayBeChance: mayBeChance.total };
}

/** The change to rank a function by: what it is credited with, or else that of its self weight, or else of its total. */
export function leadingChangeOf(found: FunctionChange): MeasuredChange {
  const { credited, creditedBefore, change, selfBefore, mayBeChance } = found;
  if (Math.abs(credited) >= Math.abs(change) && credited !== 0)
    return { measure: 'credited', before: creditedBefore, change: credited, mayBeChance: mayBeChance.credited };
  return change === 0
    ? totalChangeOf(found)
    : { measure: 'self', before: selfBefore, change, mayBeChance: mayBeChance.self };
}

/** What grew by more than this share of the earlier total, and by more than chance: a function, or else the total. */
export function regressionOf(
  comparison: Comparison,
  share: number,
  own?: string[],
): { name: string; change: number } | undefined {
  const { tree, baseline, scale, variances } = comparison;
  const earlier = baseline.total * scale;
  const changes = changesOf(comparison, { own, floor: share });
  const total = tree.total - earlier;
  const candidates = [
    ...changes
      .filter(({ mayBeChance }) => !mayBeChance.credited)
      .map(({ name, credited }) => ({ name, change: credited }))
      .sort((a, b) => b.change - a.change),
    ...changes.filter(({ mayBeChance }) => !mayBeChance.self),
    ...(total >
    chanceOf(
      { byShare: false },
      variances.reduce((sum, variance) => sum + variance, 0),
    )
      ? [{ name: 'the total', change: total }]
      : []),
  ];
  return candidates.find(({ change }) => change > earlier * (share + 1e-9));
}

/** The share of the earlier total by which chance alone may move a function that has half of the weight. */
export function resolutionOf(comparison: Comparison): number {
  const variance = comparison.variances.reduce((sum, each) => sum + each, 0) / 2;
  return (
    chanceOf(comparison, variance, 0.5) / (comparison.baseline.total * comparison.scale || comparison.tree.total || 1)
  );
}
