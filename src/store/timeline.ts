import type { Subject } from '../analysis/comparison.js';
import { type Filter, matchesLabels } from '../analysis/filter.js';
import { joinedSpan } from '../analysis/profile-sum.js';
import { FIELDS_PER_SERIES, type Totals, TotalsBuilder } from '../analysis/totals.js';
import { KINDS } from '../profile/kinds.js';
import { HOUR_MS } from '../profile/local-time.js';
import type { Span } from '../profile/profile.js';
import { Catalog } from './catalog.js';

/** A range of up to this length is drawn from windows' own totals, which have a point for each aggregation. */
const MAX_DETAILED_MS = 6 * HOUR_MS;

const MAX_SAVED_POINTS = 700;

/** A saved page of a level holds only its last snapshot. This gives it the totals of those before, under the same filter. */
export async function levelsOf(
  flameDir: string,
  { profile, before }: Subject,
  filter: Filter,
): Promise<Totals | undefined> {
  const { kind, span } = profile;
  // Totals have no pids.
  if (!kind || kind === 'wall' || !KINDS[kind].isLevel || !span || filter.pids?.length) return undefined;
  const range = joinedSpan(before?.span, span);
  const { series, points } = await totalsIn(await Catalog.read(flameDir, kind, range), range, MAX_SAVED_POINTS);
  const kept = series.filter((labels) => matchesLabels(filter, labels));
  const indexes = series.map((labels) => kept.indexOf(labels));
  const keptOf = (weights: number[]) =>
    weights.flatMap((index, at) =>
      at % FIELDS_PER_SERIES === 0 && indexes[index] >= 0
        ? [indexes[index], ...weights.slice(at + 1, at + FIELDS_PER_SERIES)]
        : [],
    );
  return { series: kept, points: points.map((point) => ({ ...point, weights: keptOf(point.weights) })) };
}

/** Reads only the totals beside the stacks, and joins them into about so many points at most. */
export async function totalsIn(catalog: Catalog, range: Span, maxPoints: number): Promise<Totals> {
  const overlaps = ({ fromMs, untilMs }: Span) => fromMs < range.untilMs && untilMs > range.fromMs;
  const prefer = range.untilMs - range.fromMs <= MAX_DETAILED_MS ? 'detail' : 'roll-ups';
  const stored = new TotalsBuilder();
  for (const piece of catalog.piecesOver(range, prefer)) {
    const totals = await piece.totals().catch((error: unknown) => catalog.skip(piece.path, error));
    if (totals) stored.add({ series: totals.series, points: totals.points.filter(overlaps) });
  }
  const storedMs =
    stored.points.reduce((latest, { untilMs }) => Math.max(latest, untilMs), 0) -
    stored.points.reduce((first, { fromMs }) => Math.min(first, fromMs), Infinity);
  return stored.totals(KINDS[catalog.kind].isLevel, Math.min(storedMs, range.untilMs - range.fromMs) / maxPoints);
}
