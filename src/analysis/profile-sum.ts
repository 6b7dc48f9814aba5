import { type Aggregation, profileOf } from '../profile/aggregation.js';
import type { CallTree } from '../profile/call-tree.js';
import { copyStacks, type FrameMapping, moveAmounts, type Places } from '../profile/copy-tree.js';
import type { Detail } from '../profile/detail.js';
import { addEvents, noEvents } from '../profile/events.js';
import type { FrameTable } from '../profile/frame-table.js';
import { type ProcessLabels, processFrames } from '../profile/frames.js';
import { KINDS, type TypeName } from '../profile/kinds.js';
import {
  type Accounting,
  type CapturedProfile,
  emptyProfile,
  measuredMs,
  type Profile,
  type Span,
} from '../profile/profile.js';
import { Times } from '../profile/times.js';
import { WAKE, Wakes } from '../profile/wakes.js';
import { type Filter, filtered } from './filter.js';
import { coarsened } from './flatten.js';
import { resampled, withPooledProcesses } from './shrink.js';

export interface SizeLimits {
  frames: number;
  processes: number;
}

export function joinedSpan(a: Span | undefined, b: Span): Span {
  return { fromMs: Math.min(a?.fromMs ?? b.fromMs, b.fromMs), untilMs: Math.max(a?.untilMs ?? b.untilMs, b.untilMs) };
}

/** Gives the span from the first of these to the last. There must be at least one. */
export const spanOf = (spans: Span[]): Span => spans.reduce(joinedSpan, spans[0]);

/** Merges profiles of one kind over time. Amounts add up; of a level, only the latest snapshot is kept. */
export class ProfileSum {
  private sum: Profile;
  private processes = new Map<string, ProcessLabels>();
  private isTimed = true;
  /**
   * Whether any profile that was added lacked its times, or its wakers. The sum then has no times at all, and the others'
   * wakers.
   */
  private lacksTimes = false;
  lacksWakes = false;
  /** This turns false once the sum's lines have had to go. */
  keepsPlaces = true;

  constructor(kind: TypeName | undefined) {
    this.sum = emptyProfile(kind);
  }

  get profile(): Profile {
    const timing = this.isTimed ? {} : { span: undefined, coveredMs: undefined };
    return { ...this.sum, ...timing, processes: [...this.processes.values()] };
  }

  /** Stacks may be read straight into this, if the profile that then holds it is added next. */
  get tree(): CallTree {
    return this.sum.tree;
  }

  /** With `adopt`, the caller gives the profile's tree up, which saves copying the first. */
  add(profile: Profile, { adopt = false } = {}): void {
    const { kind, span, coveredMs = 0 } = this.sum;
    const isLevel = kind !== undefined && KINDS[kind].isLevel;
    const isOutdated = isLevel && span && profile.span && profile.span.untilMs < span.untilMs;
    if (isLevel && !isOutdated) {
      this.sum = emptyProfile(kind);
      this.processes.clear();
    }
    if (!isOutdated) this.addContent(profile, adopt);
    this.isTimed &&= profile.span !== undefined;
    this.sum.span = profile.span ? joinedSpan(span, profile.span) : span;
    this.sum.coveredMs = coveredMs + measuredMs(profile);
  }

  /** Takes, of a later profile, only the long waits that were under way by this time. */
  addWaitsBegunBefore({ tree, wakes }: Profile, timeMs: number): void {
    if (wakes)
      this.sum.wakes?.merge(wakes, copyStacks(tree, this.sum.tree), (row) => wakes.get(row, WAKE.fromMs) < timeMs);
  }

  /** Extends a level back over time whose snapshots need not be read. */
  addEarlier(span: Span): void {
    this.sum.span = joinedSpan(this.sum.span, span);
    this.sum.coveredMs = (this.sum.coveredMs ?? 0) + measuredMs({ span });
  }

  isWithin({ frames, processes }: SizeLimits): boolean {
    return this.sum.tree.size <= frames && this.processes.size <= processes;
  }

  keepOnly(filter: Filter): void {
    this.replace(filtered(this.profile, filter));
  }

  /** Gives up the lightest detail, and no weight, if the sum has outgrown these limits. */
  shrinkTo(limits: SizeLimits): void {
    if (this.processes.size > limits.processes) this.replace(withPooledProcesses(this.profile, limits.processes / 2));
    for (const keepsLines of [true, false]) {
      if (this.sum.tree.size <= limits.frames || !this.sum.tree.frames.hasPlaces) continue;
      const coarser = coarsened(this.profile, keepsLines);
      // Without room to spare, it would have to be done again for each profile that follows.
      if (!keepsLines || coarser.tree.size <= 0.75 * limits.frames) this.replace(coarser);
      this.keepsPlaces &&= keepsLines;
    }
    if (this.sum.tree.size > limits.frames) this.replace(resampled(this.profile, limits.frames / 2));
  }

  private replace({ tree, accounting, processes, times, wakes }: Profile): void {
    this.lacksTimes ||= this.sum.times !== undefined && !times;
    Object.assign(this.sum, { tree, accounting, times, wakes });
    this.processes = new Map(processes.map((labels) => [processFrames(labels).join(';'), labels]));
  }

  private addContent(profile: Profile, adopt: boolean): void {
    const { sum } = this;
    const { times, wakes } = profile;
    if (adopt && sum.tree.size === 1) sum.tree = profile.tree;
    const placeOf = profile.tree === sum.tree ? (node: number) => node : moveAmounts(profile.tree, sum.tree);
    this.lacksTimes ||= !times;
    this.lacksWakes ||= !wakes;
    sum.times = times && !this.lacksTimes ? (sum.times ?? new Times(times.slotMs)).merge(times, placeOf) : undefined;
    if (wakes) sum.wakes = (sum.wakes ?? new Wakes()).merge(wakes, placeOf);
    for (const labels of profile.processes) this.processes.set(processFrames(labels).join(';'), labels);
    if (profile.events) sum.events = addEvents(sum.events ?? noEvents(), profile.events);
    sum.host = profile.host ?? sum.host;
    for (const [label, buildId] of Object.entries(profile.buildIds)) {
      const known = Object.hasOwn(sum.buildIds, label) ? sum.buildIds[label] : buildId;
      sum.buildIds[label] = known === buildId ? buildId : '';
    }
    addAccounting(sum.accounting, profile.accounting);
  }
}

/** Adds up one window's aggregations, which are in order, into a tree. Of a level, it takes the last alone. */
export function sumOfAggregations(
  aggregations: Aggregation[],
  detail: Detail,
  tree: CallTree,
  mappingFor?: (source: FrameTable) => FrameMapping,
): CapturedProfile {
  const [{ kind }] = aggregations;
  const sum = new ProfileSum(kind);
  const copies = new Map<CallTree, Places>();
  const { isLevel, slotMs } = KINDS[kind];
  const { fromMs = -Infinity, untilMs = Infinity } = detail.during ?? {};
  // An aggregation's first slot of time may begin before it does.
  const needed = aggregations.filter(({ span }) => span.untilMs > fromMs && span.fromMs - slotMs < untilMs);
  const added = isLevel ? aggregations.slice(-1) : needed.length > 0 ? needed : aggregations;
  for (const aggregation of added) {
    const { window } = aggregation;
    const placeOf = copies.get(window) ?? copyStacks(window, tree, mappingFor?.(window.frames));
    copies.set(window, placeOf);
    sum.add(profileOf(aggregation, detail, tree, placeOf), { adopt: true });
  }
  for (const { span } of isLevel ? aggregations.slice(0, -1) : []) sum.addEarlier(span);
  return sum.profile as CapturedProfile;
}

/** Gives up addresses, lines and then the lightest stacks, as far as it must. */
export function withinFrames(profile: Profile, frames: number): Profile {
  if (profile.tree.size <= frames) return profile;
  const sum = new ProfileSum(profile.kind);
  sum.add(profile, { adopt: true });
  sum.shrinkTo({ frames, processes: Number.POSITIVE_INFINITY });
  return sum.profile;
}

function addAccounting(sum: Accounting, more: Accounting): void {
  for (const [service, weight] of Object.entries(more.graftedByService ?? {})) {
    sum.graftedByService ??= {};
    sum.graftedByService[service] = (sum.graftedByService[service] ?? 0) + weight;
  }
  for (const counter of ['samples', 'grafted', 'frames', 'unnamedFrames'] as const) sum[counter] += more[counter];
  for (const key of ['resampled', 'withoutLines'] as const) if (more[key]) sum[key] = (sum[key] ?? 0) + more[key];
  for (const group of ['lost', 'cut', 'unnamed', 'unnamedFramesByCause'] as const) {
    for (const [cause, weight] of Object.entries(more[group])) sum[group][cause] = (sum[group][cause] ?? 0) + weight;
  }
}
