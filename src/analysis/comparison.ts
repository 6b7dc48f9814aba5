import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks, moveAmounts } from '../profile/copy-tree.js';
import { KINDS } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import { measuredMs, type Profile } from '../profile/profile.js';
import { formatValue, unitOf } from '../profile/units.js';
import { sampleWeightOf } from './sample-weight.js';
import { type Shape, shaped } from './shape.js';
import { type Summary, summarize } from './summary.js';

/** The later profile, whose tree also holds the stacks that only the earlier one had, with no weight. */
export interface Comparison extends Profile {
  /** The earlier weight of the stack that ends at each node, multiplied by `scale`. */
  before: Float64Array;
  scale: number;
  /** Whether `scale` makes the totals equal. */
  byShare: boolean;
  /** How much sampling may move the change of the stack that ends at each node. */
  variances: Float64Array;
  /** The earlier profile as it was measured. */
  baseline: Summary;
}

export const isComparison = (profile: Profile): profile is Comparison => 'baseline' in profile;

/** A large allocation is not sampled, but always counted. */
const MAX_SAMPLED_BYTES = 65536;

/** Waits are all timed, so they have none. */
function varianceOf({ tree, kind }: Profile, other: Profile): (node: number) => number {
  if (kind && KINDS[kind].countsWaits) return () => 0;
  const usual = tree.total / (tree.eventTotals()?.[0] ?? 0);
  const fallback = Number.isFinite(usual) ? usual : sampleWeightOf(tree, other.tree);
  const most = kind === 'memleak' ? MAX_SAMPLED_BYTES : Infinity;
  return (node) =>
    tree.selfOf(node) * Math.min(most, tree.eventsOf(node) > 0 ? tree.selfOf(node) / tree.eventsOf(node) : fallback);
}

/**
 * Matches stacks whatever their pids and Pod names. The earlier profile is scaled to the later one's duration where
 * both are known, or with `byShare` to its total.
 */
export function compare(
  before: Profile,
  after: Profile,
  { byShare = false, scale: given }: { byShare?: boolean; scale?: number } = {},
): Comparison {
  const isTimed = measuredMs(before) > 0 && measuredMs(after) > 0 && !(after.kind && KINDS[after.kind].isLevel);
  const byDuration = isTimed ? measuredMs(after) / measuredMs(before) : 1;
  const scale = given ?? (byShare && before.tree.total > 0 ? after.tree.total / before.tree.total : byDuration);
  const tree = new CallTree();
  const [laterPlaces, places] = [after, before].map((side) => placesOfStacks(side.tree, tree));
  const [earlier, variances] = [new Float64Array(tree.size), new Float64Array(tree.size)];
  const [ofBefore, ofAfter] = [varianceOf(before, after), varianceOf(after, before)];
  moveAmounts(after.tree, tree, (node) => laterPlaces[node]);
  for (let node = 1; node < places.length; node++) {
    earlier[places[node]] += before.tree.selfOf(node) * scale;
    variances[places[node]] += ofBefore(node) * scale ** 2;
  }
  for (let node = 1; node < laterPlaces.length; node++) variances[laterPlaces[node]] += ofAfter(node);
  return {
    ...after,
    times: undefined,
    wakes: undefined,
    byShare: byShare && given === undefined,
    variances,
    kind: after.kind ?? before.kind,
    tree,
    processes: [],
    before: earlier,
    scale,
    baseline: summarize(before),
  };
}

/** A profile to show, and perhaps an earlier one to compare it with. */
export interface Subject {
  profile: Profile;
  before?: Profile;
  byShare?: boolean;
}

export function compareShaped({ profile, before, byShare }: Subject & { before: Profile }, shape: Shape): Comparison {
  // A focus is a filter, and the shares meant are still those of everything.
  const scale = byShare && shape.focus && before.tree.total > 0 ? profile.tree.total / before.tree.total : undefined;
  return compare(shaped(before, shape), shaped(profile, shape), { byShare, scale });
}

export const shapedSubject = ({ profile, before, byShare }: Subject, shape: Shape): Profile | Comparison =>
  before ? compareShaped({ profile, before, byShare }, shape) : shaped(profile, shape);

/** Describes the time that two profiles share. Gives nothing if they share none. */
export function overlapOf(
  { span: a, host }: Profile,
  { span: b, host: laterHost }: Profile,
): { isWhole: boolean; message: string } | undefined {
  if (!a || !b || host !== laterHost || a.fromMs >= b.untilMs || b.fromMs >= a.untilMs) return undefined;
  const isWhole = a.fromMs === b.fromMs && a.untilMs === b.untilMs;
  const common = formatSpan({ fromMs: Math.max(a.fromMs, b.fromMs), untilMs: Math.min(a.untilMs, b.untilMs) });
  return {
    isWhole,
    message: isWhole
      ? `both sides are ${common}, which would be compared with itself`
      : `the two sides overlap in time, from ${common}, which hides part of any change`,
  };
}

/** Copies the stacks without their Pods and pids, and says where each node with an amount went. */
function placesOfStacks(source: CallTree, target: CallTree): Int32Array {
  const placeOf = copyStacks(source, target, (id) => {
    const text = source.frames.textOf(id);
    // The kernel's workers come and go under new numbers.
    const comm = /^\[\d+\](kworker(?=\/)|.*$)/.exec(text)?.[1];
    if (comm !== undefined) return target.intern(`[Process]${comm}`);
    return text.startsWith('[Pod]') ? 0 : target.frames.adopt(source.frames, id);
  });
  const places = new Int32Array(source.size);
  for (let node = 1; node < source.size; node++) {
    if (source.selfOf(node) !== 0 || source.eventsOf(node) !== 0)
      places[node] = placeOf(node) || target.child(ROOT, source.nameOf(node));
  }
  return places;
}

export function describeBaseline({ kind, span, total }: Summary, scale: number): string {
  const unit = unitOf(kind);
  const scaled = Math.abs(scale - 1) < 0.005 ? '' : `, scaled to ${formatValue(total * scale, unit)}`;
  return `compared with ${span ? `${formatSpan(span)} · ` : ''}total ${formatValue(total, unit)}${scaled}`;
}
