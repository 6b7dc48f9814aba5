import { CallTree } from '../call-tree.js';
import { copyTree, type Placement } from '../copy-tree.js';
import { KINDS } from '../kinds.js';
import { formatSpan } from '../local-time.js';
import { measuredMs, type Profile } from '../profile.js';
import { formatValue, unitOf } from '../units.js';
import { functionsOf } from './functions.js';
import { type Summary, summarize } from './summary.js';

/** The later profile, whose tree also holds the stacks that only the earlier one had, with no weight. */
export interface Comparison extends Profile {
  /** The earlier weight of the stack that ends at each node, multiplied by `scale`. */
  before: Float64Array;
  scale: number;
  /** The earlier profile as it was measured. */
  baseline: Summary;
}

/** Weights before are scaled. */
export interface FunctionChange {
  name: string;
  /** Of its self weight. */
  change: number;
  selfBefore: number;
  selfAfter: number;
  totalBefore: number;
  totalAfter: number;
}

/**
 * Matches stacks whatever their pids and Pod names. The earlier profile is scaled to the later one's duration where
 * both are known, or with `byShare` to its total.
 */
export function compare(before: Profile, after: Profile, { byShare = false } = {}): Comparison {
  const isTimed = measuredMs(before) > 0 && measuredMs(after) > 0 && !(after.kind && KINDS[after.kind].isLevel);
  const byDuration = isTimed ? measuredMs(after) / measuredMs(before) : 1;
  const scale = byShare && before.tree.total > 0 ? after.tree.total / before.tree.total : byDuration;
  const tree = new CallTree();
  copyTree(after.tree, tree, withoutIdentity(after.tree, tree));
  const places = copyTree(before.tree, tree, withoutIdentity(before.tree, tree), 0);
  const earlier = new Float64Array(tree.size);
  for (let node = 1; node < places.length; node++) earlier[places[node]] += before.tree.selfOf(node) * scale;
  return {
    ...after,
    kind: after.kind ?? before.kind,
    tree,
    processes: [],
    before: earlier,
    scale,
    baseline: summarize(before),
  };
}

function withoutIdentity(source: CallTree, target: CallTree): Placement {
  const isPod = source.names.map((name) => name.startsWith('[Pod]'));
  // The kernel's workers come and go under new numbers.
  const comms = source.names.map((name) => /^\[\d+\](kworker(?=\/)|.*$)/.exec(name)?.[1]);
  return (node, parent, same) => {
    const nameId = source.nameIdOf(node);
    if (isPod[nameId] && source.selfOf(node) === 0) return parent;
    return comms[nameId] === undefined ? same() : target.child(parent, `[Process]${comms[nameId]}`);
  };
}

/** From the function whose self weight grew most to the one whose self weight shrank most. */
export function changesOf({ tree, before }: Comparison): FunctionChange[] {
  const changes = new Map<string, FunctionChange>();
  for (const { name, self, total } of functionsOf(tree)) {
    changes.set(name, { name, change: self, selfBefore: 0, selfAfter: self, totalBefore: 0, totalAfter: total });
  }
  for (const { name, self, total } of functionsOf(tree, before)) {
    const { selfAfter = 0, totalAfter = 0 } = changes.get(name) ?? {};
    // Scaling leaves rounding errors, which are no change.
    const change = Math.abs(selfAfter - self) > self * 1e-9 ? selfAfter - self : 0;
    changes.set(name, { name, change, selfBefore: self, selfAfter, totalBefore: total, totalAfter });
  }
  return [...changes.values()].sort((a, b) => b.change - a.change || (a.name < b.name ? -1 : 1));
}

/** After less before, so that stacks that shrank are negative, as in pprof's own differences. */
export function differenceOf(comparison: Comparison): Profile {
  const tree = new CallTree();
  const places = copyTree(comparison.tree, tree, (_node, _parent, same) => same(), 0);
  for (let node = 1; node < places.length; node++) {
    tree.add(places[node], comparison.tree.selfOf(node) - comparison.before[node]);
  }
  return { ...comparison, tree };
}

export function describeBaseline({ kind, span, total }: Summary, scale: number): string {
  const unit = unitOf(kind);
  const scaled = Math.abs(scale - 1) < 0.005 ? '' : `, scaled to ${formatValue(total * scale, unit)}`;
  return `compared with ${span ? `${formatSpan(span)} · ` : ''}total ${formatValue(total, unit)}${scaled}`;
}
