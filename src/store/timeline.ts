import { KINDS } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import type { Catalog } from './catalog.js';
import { HOUR_MS } from './layout.js';
import { type Totals, TotalsBuilder } from './totals.js';

/** Up to here, windows' own totals are read, which have a point for each aggregation. */
const MAX_DETAILED_MS = 6 * HOUR_MS;

/** Reads only the totals beside the stacks, and joins them into about so many points at most. */
export async function totalsIn(catalog: Catalog, range: Span, maxPoints: number): Promise<Totals> {
  const overlaps = ({ fromMs, untilMs }: Span) => fromMs < range.untilMs && untilMs > range.fromMs;
  const prefer = range.untilMs - range.fromMs <= MAX_DETAILED_MS ? 'detail' : 'roll-ups';
  const stored = new TotalsBuilder();
  for (const piece of catalog.cover([...catalog.windows.values()].filter(overlaps), prefer)) {
    const totals = await piece.totals().catch((error: unknown) => catalog.skip(piece.path, error));
    if (totals) stored.add({ series: totals.series, points: totals.points.filter(overlaps) });
  }
  const storedMs =
    stored.points.reduce((latest, { untilMs }) => Math.max(latest, untilMs), 0) -
    stored.points.reduce((first, { fromMs }) => Math.min(first, fromMs), Infinity);
  return stored.totals(KINDS[catalog.kind].isLevel, Math.min(storedMs, range.untilMs - range.fromMs) / maxPoints);
}
