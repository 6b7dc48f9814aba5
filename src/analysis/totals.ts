import { type Aggregation, weightsByOwner } from '../profile/aggregation.js';
import { LOST, type ProcessLabels } from '../profile/frames.js';
import { hasIdleWaits } from '../profile/kinds.js';
import { measuredMs, type Span } from '../profile/profile.js';
import { idleWaits } from './idle-waits.js';

/** Processes that differ only in their pid. */
export type Series = Omit<ProcessLabels, 'pid'>;

export const FIELDS_PER_SERIES = 3;

export interface Point extends Span {
  coveredMs: number;
  /** These come in runs of three: an index into `series`, its weight, and the part of that in idle waits. */
  weights: number[];
}

/** Weight by service over time, which is all that a timeline needs. */
export interface Totals {
  series: Series[];
  points: Point[];
}

const NO_PROCESS: Series = { service: LOST, comm: '' };

export class TotalsBuilder implements Totals {
  readonly series: Series[] = [];
  readonly points: Point[] = [];
  private readonly indexes = new Map<string, number>();

  addAggregation(aggregation: Aggregation): void {
    const { kind, window, owners, span } = aggregation;
    const isIdle = hasIdleWaits(kind) ? idleWaits(window) : undefined;
    const weights = [...weightsByOwner(aggregation, isIdle)].flatMap(([owner, { weight, idle }]) =>
      weight > 0 ? [this.indexOf(owners.get(owner)), weight, idle] : [],
    );
    this.points.push({ ...span, coveredMs: measuredMs(aggregation), weights: summed([], weights) });
  }

  add({ series, points }: Totals): void {
    const indexes = series.map((labels) => this.indexOf(labels));
    for (const point of points) {
      const weights = point.weights.map((value, at) => (at % FIELDS_PER_SERIES === 0 ? indexes[value] : value));
      this.points.push({ ...point, weights });
    }
  }

  /** The points in time order, with neighbours joined up to this length. A gap is never bridged. */
  totals(isLevel = false, maxPointMs = 0): Totals {
    const points: Point[] = [];
    for (const point of this.points.toSorted((a, b) => a.fromMs - b.fromMs)) {
      const last = points.at(-1);
      if (!last || !isContiguous(last, point) || point.untilMs - last.fromMs > maxPointMs) {
        points.push({ ...point });
        continue;
      }
      last.untilMs = point.untilMs;
      last.coveredMs += point.coveredMs;
      last.weights = isLevel ? point.weights : summed(last.weights, point.weights);
    }
    return { series: this.series, points };
  }

  /** Adds the series if it is new. Without one, it is that of weight that has no process. */
  indexOf({ service, comm, namespace, pod, container }: Series = NO_PROCESS): number {
    const key = [service, comm, namespace, pod, container].join('\0');
    const index = this.indexes.get(key) ?? this.series.push({ service, comm, namespace, pod, container }) - 1;
    this.indexes.set(key, index);
    return index;
  }
}

export function totalsOf(aggregation: Aggregation): Totals {
  const builder = new TotalsBuilder();
  builder.addAggregation(aggregation);
  return builder.totals();
}

/** Adds another kind's weights to the points that are at their times. */
export function withWeightsOf(totals: Totals, other: Totals): Totals {
  const builder = new TotalsBuilder();
  builder.add(totals);
  builder.add(other);
  const [points, others] = [builder.points.slice(0, totals.points.length), builder.points.slice(totals.points.length)];
  for (const { fromMs, untilMs, weights } of others) {
    for (const point of points) {
      const share = (Math.min(untilMs, point.untilMs) - Math.max(fromMs, point.fromMs)) / (untilMs - fromMs);
      if (share > 0)
        point.weights = summed(
          point.weights,
          weights.map((value, at) => (at % FIELDS_PER_SERIES === 0 ? value : value * share)),
        );
    }
  }
  return { series: builder.series, points };
}

export function totalOf({ points }: Totals): number {
  return points.reduce(
    (sum, { weights }) => weights.reduce((all, value, at) => all + (at % FIELDS_PER_SERIES === 1 ? value : 0), sum),
    0,
  );
}

/** Slack for a clock that is being slewed, and for the moment that a reload takes. */
const MAX_SEAM_MS = 2000;

export function isContiguous(earlier: Span, later: Span): boolean {
  return Math.abs(later.fromMs - earlier.untilMs) <= MAX_SEAM_MS && later.fromMs > earlier.fromMs;
}

function summed(a: number[], b: number[]): number[] {
  const sum = [...a];
  const places = new Map<number, number>();
  for (let at = 0; at < a.length; at += FIELDS_PER_SERIES) places.set(a[at], at);
  for (let at = 0; at < b.length; at += FIELDS_PER_SERIES) {
    const place = places.get(b[at]) ?? sum.push(b[at], 0, 0) - FIELDS_PER_SERIES;
    places.set(b[at], place);
    sum[place + 1] += b[at + 1];
    sum[place + 2] += b[at + 2];
  }
  return sum;
}
