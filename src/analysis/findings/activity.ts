import { grown } from '../../base/typed-arrays.js';
import type { CallTree } from '../../profile/call-tree.js';
import { addEvents, noEvents } from '../../profile/events.js';
import type { FrameTable } from '../../profile/frame-table.js';
import { RUNQUEUE, WAIT } from '../../profile/frames.js';
import { hasIdleWaits } from '../../profile/kinds.js';
import { ownersOf, processRoots } from '../../profile/process-roots.js';
import type { Profile, Span } from '../../profile/profile.js';
import { TIME } from '../../profile/times.js';
import { idleWaits } from '../idle-waits.js';
import { chargedName, ranksOf } from '../ownership.js';
import { chargedNames, mostTelling } from '../shape.js';
import { waitReasons } from '../wait-reasons.js';
import { NO_FUNCTION, ServiceActivity } from './service-activity.js';

/** The service and the own function of each stack, for those that have a process. */
export function chargesOf(
  profile: Profile,
  own?: string[],
): (node: number) => { service: string; name: string } | undefined {
  const { tree } = profile;
  const ownerOf = ownersOf(profile);
  const nameOf = chargedNames(tree, own);
  return (node) => {
    const service = ownerOf(node)?.service;
    return service === undefined ? undefined : { service, name: nameOf(node) };
  };
}

/** Tells whether an off-CPU stack is a thread that has nothing to do, has chosen to sleep, or waits only for a CPU. */
export function noStalls(tree: CallTree): (node: number) => boolean {
  const [isIdle, reasonOf] = [idleWaits(tree), waitReasons(tree)];
  return (node) => isIdle(node) || reasonOf(node) === WAIT.sleep || reasonOf(node) === RUNQUEUE;
}

const sumOf = (values: Float64Array): number => values.reduce((sum, value) => sum + value, 0);

/** Weight over time, by service and own function. Idle waits and sleeps are left out, and so are those for a CPU, which are another's doing. */
export class Activity {
  readonly services = new Map<string, ServiceActivity>();
  /** How much of each bin was measured. */
  readonly coveredMs: Float64Array;
  /** Some of the weight had no times, and was spread evenly. */
  isCoarse = false;
  readonly events = noEvents();
  weight = 0;
  samples = 0;
  readonly names: string[] = [];
  private readonly nameIndexes = new Map<string, number>();
  /** By id in the table that profiles mostly share: each frame's rank, and its index in `names` plus one. */
  private known?: { frames: FrameTable; ranks: Uint8Array; indexes: Int32Array };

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
    if (profile.events) addEvents(this.events, profile.events);
    this.weight += tree.total;
    this.samples += profile.accounting.samples;
    this.isCoarse ||= !times && tree.total > 0;

    const { services, serviceAt, nameOf } = this.chargesIn(profile);
    const untimed = services.map(() => new Map<number, number>());
    for (let node = 1; !times && node < tree.size; node++) {
      if (tree.selfOf(node) === 0) continue;
      const [weights, name] = [untimed[serviceAt[node]], nameOf(node)];
      weights.set(name, (weights.get(name) ?? 0) + tree.selfOf(node));
    }
    for (const [index, weights] of untimed.entries()) {
      for (const [name, weight] of weights) {
        for (let bin = first; bin < first + bins; bin++)
          services[index]?.add(name, bin, (weight * overlapOf(bin)) / (span.untilMs - span.fromMs));
      }
    }
    for (let row = 0; times && row < times.count; row++) {
      const node = times.get(row, TIME.node);
      const bin = this.binOf(times.get(row, TIME.atMs));
      if (bin >= first && bin < first + bins)
        services[serviceAt[node]]?.add(nameOf(node), bin, times.get(row, TIME.weight));
    }
  }

  /** Gives a service's weight between two bins, how much of it is beyond its earlier rate, and the function with most of that. */
  gainOf(seen: ServiceActivity, start: number, end: number): { total: number; gain: number; name: string } {
    const coveredMs = (from: number, until: number) => sumOf(this.coveredMs.subarray(from, until));
    const [before, during] = [seen.totals(0, start), seen.totals(start, end)];
    const share = coveredMs(start, end) / Math.max(this.binMs, coveredMs(0, start));
    const gains = during.map((weight, name) => weight - before[name] * share);
    const most = gains.reduce((best, gain, name) => (gain > gains[best] ? name : best), 0);
    return { total: sumOf(during), gain: sumOf(gains), name: this.names[most] ?? '' };
  }

  binOf(timeMs: number): number {
    return Math.floor((timeMs - this.range.fromMs) / this.binMs);
  }

  timeOf(bin: number): number {
    return this.range.fromMs + bin * this.binMs;
  }

  private chargesIn(profile: Profile) {
    const { tree, kind } = profile;
    const [services, serviceAt]: [(ServiceActivity | undefined)[], Int32Array] = [
      [undefined],
      new Int32Array(tree.size),
    ];
    for (const [node, { service }] of processRoots(profile)) {
      const activity = this.services.get(service) ?? new ServiceActivity(this.names, this.coveredMs.length);
      this.services.set(service, activity);
      serviceAt[node] = services.push(activity) - 1;
    }
    tree.handDown(serviceAt);
    const { ranks, indexes } = this.learn(tree.frames);
    const cuts = mostTelling(tree, ranks);
    const isNoStall = hasIdleWaits(kind) ? noStalls(tree) : undefined;
    const nameOf = (node: number) => {
      if (isNoStall?.(node)) return NO_FUNCTION;
      const id = tree.nameIdOf(cuts[node]);
      indexes[id] ||= this.indexOf(chargedName(tree.frames, id, ranks)) + 1;
      return indexes[id] - 1;
    };
    return { services, serviceAt, nameOf };
  }

  private learn(frames: FrameTable) {
    const earlier = this.known?.frames === frames ? this.known : undefined;
    const indexes = grown(earlier?.indexes ?? new Int32Array(0), frames.size);
    this.known = { frames, ranks: ranksOf(frames, this.own, earlier?.ranks), indexes };
    return this.known;
  }

  private indexOf(name: string): number {
    const index = this.nameIndexes.get(name) ?? this.names.push(name) - 1;
    this.nameIndexes.set(name, index);
    return index;
  }
}
