import { type Filter, LABEL_NAMES, matchesLabels } from '../profile/analysis/filter.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import { rateOf } from '../profile/units.js';
import type { Timeline } from '../profile/view/view.js';
import type { Catalog } from './catalog.js';
import { HOUR_MS } from './layout.js';
import { FIELDS_PER_SERIES, isContiguous, type Series, type Totals, TotalsBuilder } from './totals.js';

const MAX_POINTS = 700;
const MAX_SERVICES = 7;
const MAX_CHOICES = 500;
/** Up to here, windows' own totals are read, which have a point for each aggregation. */
const MAX_DETAILED_MS = 6 * HOUR_MS;
const OTHERS = '[others]';

/** Reads only the totals beside the stacks. They hold no pids, so the filter's are not applied. */
export async function timelineOf(catalog: Catalog, range: Span, filter: Filter): Promise<Timeline> {
  const overlaps = ({ fromMs, untilMs }: Span) => fromMs < range.untilMs && untilMs > range.fromMs;
  const prefer = range.untilMs - range.fromMs <= MAX_DETAILED_MS ? 'detail' : 'roll-ups';
  const stored = new TotalsBuilder();
  for (const piece of catalog.cover([...catalog.windows.values()].filter(overlaps), prefer)) {
    const totals = await piece.totals().catch((error: unknown) => catalog.skip(piece.path, error));
    if (totals) stored.add({ series: totals.series, points: totals.points.filter(overlaps) });
  }
  const totals = stored.totals(KINDS[catalog.kind].isLevel, (range.untilMs - range.fromMs) / MAX_POINTS);
  const weightAt = (weights: number[], at: number) => weights[at + 1] - (filter.hideIdle ? weights[at + 2] : 0);

  const seriesWeights = totals.series.map(() => 0);
  for (const { weights } of totals.points) {
    for (let at = 0; at < weights.length; at += FIELDS_PER_SERIES) seriesWeights[weights[at]] += weightAt(weights, at);
  }
  const ranked = (valueOfSeries: (series: Series) => string | undefined, under: Filter): string[] => {
    const weights = new Map<string, number>();
    totals.series.forEach((series, index) => {
      const value = seriesWeights[index] > 0 && matchesLabels(under, series) && valueOfSeries(series);
      if (value) weights.set(value, (weights.get(value) ?? 0) + seriesWeights[index]);
    });
    return [...weights].sort((a, b) => b[1] - a[1]).map(([value]) => value);
  };

  const services = ranked(({ service }) => service || OTHERS, filter);
  const names = services.length > MAX_SERVICES + 1 ? [...services.slice(0, MAX_SERVICES), OTHERS] : services;
  const columns = totals.series.map((series) => {
    if (!matchesLabels(filter, series)) return -1;
    return names.includes(series.service) ? names.indexOf(series.service) : names.indexOf(OTHERS);
  });
  const choices = LABEL_NAMES.map((label) => [
    label,
    ranked((series) => series[label], { ...filter, [label]: undefined }).slice(0, MAX_CHOICES),
  ]);
  return { ...plotted(catalog.kind, totals, names, columns, weightAt), choices: Object.fromEntries(choices) };
}

function plotted(
  kind: KindName,
  { points }: Totals,
  names: string[],
  columns: number[],
  weightAt: (weights: number[], at: number) => number,
): Omit<Timeline, 'choices'> {
  const timesMs: number[] = [];
  const services: Timeline['services'] = names.map((name) => ({ name, values: [] }));
  const plot = (timeMs: number, rates?: number[]) => {
    // After the clock was set back, two points claim the same time; the first is shown.
    if (timeMs <= (timesMs.at(-1) ?? -1)) return;
    timesMs.push(timeMs);
    for (const [column, { values }] of services.entries()) values.push(rates ? rates[column] : null);
  };
  points.forEach((point, index) => {
    const sums = names.map(() => 0);
    for (let at = 0; at < point.weights.length; at += FIELDS_PER_SERIES) {
      if (columns[point.weights[at]] >= 0) sums[columns[point.weights[at]]] += weightAt(point.weights, at);
    }
    plot(
      point.fromMs,
      sums.map((sum) => rateOf(kind, sum, point.coveredMs)),
    );
    const next = points[index + 1];
    if (!next || (next.fromMs > point.untilMs && !isContiguous(point, next))) plot(point.untilMs);
  });
  return { timesMs, services };
}
