import { idleWaits } from '../analysis/idle-waits.js';
import { ranksOf } from '../analysis/ownership.js';
import { mostTelling } from '../analysis/shape.js';
import { RUNQUEUE } from '../frames.js';
import { ownersOf } from '../process-roots.js';
import type { Profile, Span } from '../profile.js';
import { TIME } from '../times.js';

/** One function of one service. */
export interface Track {
  name: string;
  total: number;
  /** Pairs of a bin and a weight. A bin may come more than once. */
  rows: number[];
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

    const [servicesOf, tracksOf]: [(ServiceActivity | undefined)[], (Track | undefined)[]] = [
      Array(tree.size),
      Array(tree.size),
    ];
    const untimed = new Map<Track, number>();
    for (let node = 1; node < tree.size; node++) {
      const charge = tree.selfOf(node) > 0 ? chargeOf(node) : undefined;
      if (!charge) continue;
      const service = this.services.get(charge.service) ?? { tracks: new Map(), first: Infinity, last: -1 };
      this.services.set(charge.service, service);
      servicesOf[node] = service;
      if (!times && bins > 0)
        [service.first, service.last] = [Math.min(service.first, first), Math.max(service.last, first + bins - 1)];
      if (isIdle?.(node) || tree.nameOf(node) === RUNQUEUE) continue;
      const track = service.tracks.get(charge.name) ?? { name: charge.name, total: 0, rows: [] };
      service.tracks.set(charge.name, track);
      tracksOf[node] = track;
      if (!times) untimed.set(track, (untimed.get(track) ?? 0) + tree.selfOf(node));
    }
    for (let row = 0; times && row < times.count; row++) {
      const [node, bin] = [times.get(row, TIME.node), this.binOf(times.get(row, TIME.atMs))];
      const [service, track] = [servicesOf[node], tracksOf[node]];
      if (!service || bin < first || bin >= first + bins) continue;
      service.first = Math.min(service.first, bin);
      service.last = Math.max(service.last, bin);
      if (track) this.book(track, bin, times.get(row, TIME.weight));
    }
    for (const [track, weight] of untimed) {
      for (let bin = first; bin < first + bins; bin++)
        this.book(track, bin, (weight * overlapOf(bin)) / (span.untilMs - span.fromMs));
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
    for (const { rows } of tracks) for (let at = 0; at < rows.length; at += 2) weights[rows[at]] += rows[at + 1];
    return weights;
  }

  /** A track's weight from one bin up to another. */
  weightWithin({ rows }: Track, start: number, end: number): number {
    let weight = 0;
    for (let at = 0; at < rows.length; at += 2) if (rows[at] >= start && rows[at] < end) weight += rows[at + 1];
    return weight;
  }

  private book(track: Track, bin: number, weight: number): void {
    track.total += weight;
    if (track.rows.push(bin, weight) < 4 * this.coveredMs.length) return;
    track.rows = [...this.weightsOf([track]).entries()].filter(([, sum]) => sum > 0).flat();
  }
}
