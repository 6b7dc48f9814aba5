import type { FunctionChange } from '../analysis/changes.js';
import type { Comparison } from '../analysis/comparison.js';
import { summarize } from '../analysis/summary.js';
import { formatShare, formatValue, signed, unitOf } from '../profile/units.js';
import { summaryLine, textTable } from './summary-output.js';

export type Measure = 'self' | 'total';

export interface Listing {
  limit: number;
  sort: Measure;
  notes: string[];
}

export const changeBy = (sort: Measure, { change, totalAfter, totalBefore }: FunctionChange): number =>
  sort === 'self' ? change : totalAfter - totalBefore;

/** Picks the functions that grew most and those that shrank most. `changes` are in that order. */
function listedOf(changes: FunctionChange[], { limit, sort }: Listing): FunctionChange[] {
  const [grew, shrank] = [1, -1].map((sign) =>
    changes.filter((each) => sign * changeBy(sort, each) > 1e-9 * each.totalBefore),
  );
  return [...grew.slice(0, limit), ...shrank.slice(-limit)];
}

export function diffText(comparison: Comparison, changes: FunctionChange[], listing: Listing): string {
  const { baseline, scale, tree, kind } = comparison;
  const { sort, notes } = listing;
  const earlier = baseline.total * scale;
  const amount = (weight: number) => formatValue(weight, unitOf(kind));
  const other = sort === 'self' ? 'total' : 'self';
  const mark = (mayBeChance: boolean) => (mayBeChance ? '~' : '');
  const cells = (before: number, after: number, change: number, prefix = '') => [
    prefix + signed(change, amount(change)),
    earlier > 0 ? signed(change, formatShare(change, earlier)) : '-',
    amount(before),
    amount(after),
  ];
  const listed = listedOf(changes, listing);
  const rows = listed.map((each) => [
    ...cells(each[`${sort}Before`], each[`${sort}After`], changeBy(sort, each), mark(each.mayBeChance[sort])),
    mark(each.mayBeChance[other]) + signed(changeBy(other, each), amount(changeBy(other, each))),
    each.name,
  ]);
  const head = [
    'CHANGE',
    'OF TOTAL',
    'BEFORE',
    'AFTER',
    sort === 'self' ? 'WITH CALLEES' : 'SELF',
    `FUNCTION (${sort.toUpperCase()})`,
  ];
  const all = [...cells(earlier, tree.total, tree.total - earlier), '', '(all)'];
  const [cause] = changes
    .filter(({ credited, mayBeChance }) => credited > earlier / 100 && !mayBeChance.credited)
    .sort((a, b) => b.credited - a.credited);
  return [
    `before: ${summaryLine(baseline)}\n`,
    `after:  ${summaryLine(summarize(comparison), notes)}\n`,
    scale === 1 ? '\n' : `weights before are multiplied by ${Number(scale.toPrecision(4))}, to match\n\n`,
    cause
      ? `What grew most is ${cause.name}: ${signed(1, amount(cause.credited))}, with the code that it calls.\n\n`
      : '',
    textTable([head, ...rows, all]),
    listed.some(({ mayBeChance }) => mayBeChance.self || mayBeChance.total)
      ? '\n~ marks a change that chance could explain.\n'
      : '',
  ].join('');
}
