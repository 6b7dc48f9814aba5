import type { CallTree } from '../call-tree.js';
import { type ProcessLabels, processFrames } from '../frames.js';
import { KINDS, type KindName } from '../kinds.js';
import { type Accounting, emptyProfile, measuredMs, type Profile, type Span } from '../profile.js';
import { type Filter, filtered } from './filter.js';
import { resampled, withPooledProcesses } from './shrink.js';

export interface SizeLimits {
  frames: number;
  processes: number;
}

export function joinedSpan(a: Span | undefined, b: Span): Span {
  return { fromMs: Math.min(a?.fromMs ?? b.fromMs, b.fromMs), untilMs: Math.max(a?.untilMs ?? b.untilMs, b.untilMs) };
}

/** Merges profiles of one kind over time. Amounts add up; of a level, only the latest snapshot is kept. */
export class ProfileSum {
  private sum: Profile;
  private processes = new Map<string, ProcessLabels>();
  private isTimed = true;

  constructor(kind: KindName | undefined) {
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
    if (this.sum.tree.size > limits.frames) this.replace(resampled(this.profile, limits.frames / 2));
  }

  private replace({ tree, accounting, processes }: Profile): void {
    Object.assign(this.sum, { tree, accounting });
    this.processes = new Map(processes.map((labels) => [processFrames(labels).join(';'), labels]));
  }

  private addContent(profile: Profile, adopt: boolean): void {
    const { sum } = this;
    if (adopt && sum.tree.size === 1) sum.tree = profile.tree;
    else if (profile.tree !== sum.tree) sum.tree.merge(profile.tree);
    for (const labels of profile.processes) this.processes.set(processFrames(labels).join(';'), labels);
    sum.host = profile.host ?? sum.host;
    Object.assign(sum.buildIds, profile.buildIds);
    addAccounting(sum.accounting, profile.accounting);
  }
}

function addAccounting(sum: Accounting, more: Accounting): void {
  for (const counter of ['samples', 'grafted', 'frames', 'unnamedFrames'] as const) sum[counter] += more[counter];
  if (more.resampled) sum.resampled = (sum.resampled ?? 0) + more.resampled;
  for (const group of ['lost', 'cut', 'unnamed', 'unnamedFramesByCause'] as const) {
    for (const [cause, weight] of Object.entries(more[group])) sum[group][cause] = (sum[group][cause] ?? 0) + weight;
  }
}
