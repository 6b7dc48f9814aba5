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
    const { tree, times, span } = profile;
    const first = Math.max(0, this.binOf(span.fromMs));
    const bins = Math.max(0, Math.min(this.coveredMs.length, this.binOf(span.untilMs - 1) + 1) - first);
    const overlapOf = (bin: number) =>
      Math.min(span.untilMs, this.timeOf(bin + 1)) - Math.max(span.fromMs, this.timeOf(bin));
    for (let bin = first; bin < first + bins; bin++) this.coveredMs[bin] += overlapOf(bin);
    this.weight += tree.total;
    this.samples += profile.accounting.samples;
    this.isCoarse ||= !times && tree.total > 0;

    const chargeFor = this.chargesIn(profile);
    const untimed = new Map<Track, number>();
    for (let node = 1; !times && bins > 0 && node < tree.size; node++) {
      const { service, track } = (tree.selfOf(node) > 0 && chargeFor(node)) || {};
      if (!service) continue;
      [service.first, service.last] = [Math.min(service.first, first), Math.max(service.last, first + bins - 1)];
      if (track) untimed.set(track, (untimed.get(track) ?? 0) + tree.selfOf(node));
    }
    // A stack's rows mostly follow each other.
    let [lastNode, charge] = [0, chargeFor(0)];
    for (let row = 0; times && row < times.count; row++) {
      const node = times.get(row, TIME.node);
      const bin = this.binOf(times.get(row, TIME.atMs));
      if (bin < first || bin >= first + bins) continue;
      if (node !== lastNode) charge = chargeFor(node);
      lastNode = node;
      if (!charge) continue;
      charge.service.first = Math.min(charge.service.first, bin);
      charge.service.last = Math.max(charge.service.last, bin);
      if (charge.track) this.book(charge.track, bin, times.get(row, TIME.weight));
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

  /** A wait that is left out has its service, and no track. */
  private chargesIn(profile: Profile): (node: number) => { service: ServiceActivity; track?: Track } | undefined {
    const { tree, kind } = profile;
    const [chargeOf, isIdle] = [chargesOf(profile, this.own), kind === 'offcpu' ? idleWaits(tree) : undefined];
    return (node) => {
      const charge = chargeOf(node);
      if (!charge) return undefined;
      const service = this.services.get(charge.service) ?? { tracks: new Map(), first: Infinity, last: -1 };
      this.services.set(charge.service, service);
      if (isIdle?.(node) || tree.nameOf(node) === RUNQUEUE) return { service };
      const track = service.tracks.get(charge.name) ?? { name: charge.name, total: 0, rows: [] };
      service.tracks.set(charge.name, track);
      return { service, track };
    };
  }

  private book(track: Track, bin: number, weight: number): void {
    track.total += weight;
    if (track.rows.push(bin, weight) < 4 * this.coveredMs.length) return;
    const weights = this.weightsOf([track]);
    track.rows = [];
    for (let at = 0; at < weights.length; at++) if (weights[at] > 0) track.rows.push(at, weights[at]);
  }
}
