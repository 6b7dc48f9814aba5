import { type Filter, LABEL_NAMES, matchesLabels, matchesProcess } from '../analysis/filter.js';
import { idleWaits } from '../analysis/idle-waits.js';
import { FIELDS_PER_SERIES, isContiguous, type Series, type Totals, TotalsBuilder } from '../analysis/totals.js';
import { hasIdleWaits, KINDS, type TypeName } from '../profile/kinds.js';
import { ownersOf } from '../profile/process-roots.js';
import type { Profile, Span } from '../profile/profile.js';
import { rateOf } from '../profile/units.js';
import { TimeBins } from '../render/time-bins.js';
import type { Timeline } from '../render/view.js';
import type { HeatMap } from './api.js';

export const MAX_POINTS = 700;
const MAX_SERVICES = 7;
const MAX_CHOICES = 500;
const OTHERS = '[others]';
const STEPS_MS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].map((seconds) => 1000 * seconds);
/** The heat map has a column for each second. */
const MAX_HEAT_MS = 20 * 60_000;

export const stepFor = (kind: TypeName, { fromMs, untilMs }: Span): number =>
  STEPS_MS.find((stepMs) => stepMs >= KINDS[kind].slotMs && stepMs * MAX_POINTS >= untilMs - fromMs) ??
  Math.ceil((untilMs - fromMs) / MAX_POINTS);

/** Totals in steps as fine as the samples' own times allow. A pid that the filter lacks is left out. */
export async function fineTotalsOf(kind: TypeName, pieces: AsyncIterable<Profile>, range: Span, filter: Filter) {
  const bins = new TimeBins(range, stepFor(kind, range));
  const heat =
    KINDS[kind].slotMs < 1000 &&
    range.untilMs - range.fromMs <= MAX_HEAT_MS &&
    new TimeBins({ ...range, fromMs: range.fromMs - (range.fromMs % 1000) }, KINDS[kind].slotMs);
  const builder = new TotalsBuilder();
  for await (const profile of pieces) {
    const ownerOf = ownersOf(profile);
    const isIdle = hasIdleWaits(kind) ? idleWaits(profile.tree) : () => false;
    const indexes = new Map([undefined, ...profile.processes].map((labels) => [labels, builder.indexOf(labels)]));
    const hasPid = (node: number) => !filter.pids?.length || filter.pids.includes(ownerOf(node)?.pid ?? -1);
    bins.add(profile, (node) => (hasPid(node) ? 2 * (indexes.get(ownerOf(node)) ?? 0) + Number(isIdle(node)) : -1));
    const matches = new Map(profile.processes.map((labels) => [labels, matchesProcess(filter, labels)]));
    const isPicked = (node: number, owner = ownerOf(node)) =>
      owner ? matches.get(owner) : matchesProcess(filter, { pid: -1, comm: '', service: '' });
    if (heat) heat.add(profile, (node) => (isPicked(node) ? 0 : -1));
  }
  const points = [...bins.coveredMs].flatMap((coveredMs, step) => {
    const weights = builder.series.flatMap((_, index) => {
      const [busy, idle] = [0, 1].map((column) => bins.columns[2 * index + column]?.[step] ?? 0);
      return busy + idle > 0 ? [index, busy + idle, idle] : [];
    });
    const fromMs = bins.fromMs + step * bins.stepMs;
    // A sliver of a step holds too few samples to give a rate.
    return coveredMs > 0
      ? { fromMs, untilMs: fromMs + bins.stepMs, coveredMs: Math.max(coveredMs, bins.stepMs / 4), weights }
      : [];
  });
  const heatMap: HeatMap | undefined =
    heat && !heat.isCoarse
      ? {
          fromMs: heat.fromMs,
          stepMs: heat.stepMs,
          values: Array.from(heat.coveredMs, (ms, step) => (ms > 0 ? (heat.columns[0]?.[step] ?? 0) : null)),
        }
      : undefined;
  return { totals: { series: builder.series, points }, heatMap, isCoarse: bins.isCoarse };
}

/** Totals hold no pids, so the filter's are not applied. */
export function timelineOf(kind: TypeName, totals: Totals, filter: Filter): Timeline {
  const weightAt = (weights: number[], at: number) => weights[at + 1] - (filter.hideIdle ? weights[at + 2] : 0);

  const [shownWeights, allWeights] = [0, 0].map(() => totals.series.map(() => 0));
  for (const { weights } of totals.points) {
    for (let at = 0; at < weights.length; at += FIELDS_PER_SERIES) {
      shownWeights[weights[at]] += weightAt(weights, at);
      allWeights[weights[at]] += weights[at + 1];
    }
  }
  const ranked = (
    valueOfSeries: (series: Series) => string | undefined,
    under: Filter,
    seriesWeights = shownWeights,
  ): string[] => {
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
  const all = ranked(({ service }) => service, {}, allWeights);
  const layers = names.map((name) => ({ name, rank: all.indexOf(name), values: [] }));
  return { ...plotted(kind, totals, layers, columns, weightAt), choices: Object.fromEntries(choices) };
}

function plotted(
  kind: TypeName,
  { points }: Totals,
  services: Timeline['services'],
  columns: number[],
  weightAt: (weights: number[], at: number) => number,
): Omit<Timeline, 'choices'> {
  const timesMs: number[] = [];
  const plot = (timeMs: number, rates?: number[]) => {
    // After the clock was set back, two points claim the same time; the first is shown.
    if (timeMs <= (timesMs.at(-1) ?? -1)) return;
    timesMs.push(timeMs);
    for (const [column, { values }] of services.entries()) values.push(rates ? rates[column] : null);
  };
  points.forEach((point, index) => {
    const sums = services.map(() => 0);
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
