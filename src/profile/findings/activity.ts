import { NumberRows } from '../../base/number-rows.js';
import { idleWaits } from '../analysis/idle-waits.js';
import { ranksOf } from '../analysis/ownership.js';
import { mostTelling } from '../analysis/shape.js';
import { RUNQUEUE } from '../frames.js';
import { ownersOf } from '../process-roots.js';
import type { Profile, Span } from '../profile.js';
import { TIME } from '../times.js';

const ROW = { bin: 0, weight: 1 };

/** One function of one service. */
export interface Track {
  name: string;
  total: number;
  rows: NumberRows;
}

export interface ServiceActivity {
  tracks: Map<string, Track>;
  /** The first and the last bin in which it was seen at all, idle or not. */
  first: number;
  last: number;
}

/** The service and the own function of each stack, for those that have a process. */
export function chargesOf(
  profile: Profile,
  own?: string[],
): (node: number) => { service: string; name: string } | undefined {
  const { tree } = profile;
  const ownerOf = ownersOf(profile);
  const cuts = mostTelling(tree, ranksOf(tree.frames, own));
  return (node) => {
    const service = ownerOf(node)?.service;
    return service === undefined ? undefined : { service, name: tree.nameOf(cuts[node]) };
  };
}

/** Weight over time, by service and own function. Idle waits are left out, and so are those for a CPU, which are another's doing. */
export class Activity {
  readonly services = new Map<string, ServiceActivity>();
  /** How much of each bin was measured. */
  readonly coveredMs: Float64Array;
  /** Some of the weight had no times, and was spread evenly. */
  isCoarse = false;
  weight = 0;
  samples = 0;

  constructor(
    readonly range: Span,
    readonly binMs: number,
    private readonly own?: string[],
  ) {
    this.coveredMs = new Float64Array(Math.ceil((range.untilMs - range.fromMs) / binMs));
  }

  add(profile: Profile & { span: Span }): void {
    const { tree, times, span, kind } = profile;
    const [chargeOf, isIdle] = [chargesOf(profile, this.own), kind === 'offcpu' ? idleWaits(tree) : undefined];
    const first = Math.max(0, this.binOf(span.fromMs));
    const bins = Math.max(0, Math.min(this.coveredMs.length, this.binOf(span.untilMs - 1) + 1) - first);
    const overlapOf = (bin: number) =>
      Math.min(span.untilMs, this.timeOf(bin + 1)) - Math.max(span.fromMs, this.timeOf(bin));
    for (let bin = first; bin < first + bins; bin++) this.coveredMs[bin] += overlapOf(bin);
    this.weight += tree.total;
    this.samples += profile.accounting.samples;
    this.isCoarse ||= !times && tree.total > 0;

    const sums = new Map<Track, Float64Array>();
    const [servicesOf, sumsOf]: [(ServiceActivity | undefined)[], (Float64Array | undefined)[]] = [
      Array(tree.size),
      Array(tree.size),
    ];
    for (let node = 1; node < tree.size; node++) {
      const charge = tree.selfOf(node) > 0 ? chargeOf(node) : undefined;
      if (!charge) continue;
      const service = this.services.get(charge.service) ?? { tracks: new Map(), first: Infinity, last: -1 };
      this.services.set(charge.service, service);
      servicesOf[node] = service;
      if (isIdle?.(node) || tree.nameOf(node) === RUNQUEUE) continue;
      const track = service.tracks.get(charge.name) ?? { name: charge.name, total: 0, rows: new NumberRows(2) };
      service.tracks.set(charge.name, track);
      sumsOf[node] = sums.get(track) ?? sums.set(track, new Float64Array(bins)).get(track);
    }
    const book = (node: number, bin: number, weight: number) => {
      const [service, sum] = [servicesOf[node], sumsOf[node]];
      if (!service || bin < first || bin >= first + bins) return;
      [service.first, service.last] = [Math.min(service.first, bin), Math.max(service.last, bin)];
      if (sum) sum[bin - first] += weight;
    };
    for (let row = 0; times && row < times.count; row++)
      book(times.get(row, TIME.node), this.binOf(times.get(row, TIME.atMs)), times.get(row, TIME.weight));
    for (let node = 1; !times && node < tree.size; node++) {
      // The first bin holds it for now, so that each stack costs the same however long its window is.
      if (tree.selfOf(node) > 0)
        for (const [bin, weight] of [
          [first + bins - 1, 0],
          [first, tree.selfOf(node)],
        ])
          book(node, bin, weight);
    }
    for (const [track, sum] of sums) {
      const perMs = sum[0] / (span.untilMs - span.fromMs);
      for (let bin = first; bin < first + bins; bin++) {
        const weight = times ? sum[bin - first] : perMs * overlapOf(bin);
        if (weight === 0) continue;
        track.total += weight;
        const row = track.rows.add();
        track.rows.set(row, ROW.bin, bin);
        track.rows.set(row, ROW.weight, weight);
      }
    }
  }

  binOf(timeMs: number): number {
    return Math.floor((timeMs - this.range.fromMs) / this.binMs);
  }

  timeOf(bin: number): number {
    return this.range.fromMs + bin * this.binMs;
  }

  /** By bin, summed over these. */
  weightsOf(tracks: Iterable<Track>): Float64Array {
    const weights = new Float64Array(this.coveredMs.length);
    for (const { rows } of tracks)
      for (let row = 0; row < rows.count; row++) weights[rows.get(row, ROW.bin)] += rows.get(row, ROW.weight);
    return weights;
  }

  /** A track's weight from one bin up to another. */
  weightWithin({ rows }: Track, start: number, end: number): number {
    let weight = 0;
    for (let row = 0; row < rows.count; row++)
      if (rows.get(row, ROW.bin) >= start && rows.get(row, ROW.bin) < end) weight += rows.get(row, ROW.weight);
    return weight;
  }
}
