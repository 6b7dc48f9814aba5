// An outline is the part of a large profile that is wide enough to see in a graph. A long range's outlines add up in a
// fraction of the time that its stacks take, so the viewer draws their sum first.

import { flattened } from '../analysis/flatten.js';
import { FormatError } from '../base/errors.js';
import { aggregationOf, type Facts, profileOf } from '../profile/aggregation.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks } from '../profile/copy-tree.js';
import { hasIdleWaits, KINDS } from '../profile/kinds.js';
import type { CapturedProfile } from '../profile/profile.js';
import type { StoredOutline } from './records.js';
import { StackDecoder } from './stack-decoder.js';
import { StackEncoder } from './stack-encoder.js';

/** A lighter frame is left out. In a sum of outlines, no frame then lacks more than this share of the whole. */
export const OUTLINE_SHARE = 1 / 1250;
/** A smaller tree is read quickly enough as it is. */
const MIN_NODES = 20_000;
/** An outline that keeps more than this share of a tree's nodes would save too little. */
const MAX_KEPT_SHARE = 1 / 4;

/** Gives nothing for a profile that needs no outline. Levels are not added up, and waits open with a filter. */
export function outlineOf(profile: CapturedProfile): StoredOutline | undefined {
  if (profile.tree.size < MIN_NODES || KINDS[profile.kind].isLevel || hasIdleWaits(profile.kind)) return undefined;
  const flat = flattened(profile);
  const source = flat.tree;
  const [totals, tree] = [source.totals(), new CallTree(source.frames)];
  const placeOf = copyStacks(source, tree, (id) => id);
  for (let node = 1; node < source.size; node++) {
    if (totals[node] < OUTLINE_SHARE * source.total) continue;
    // A frame keeps as its own the weight of the callees that are left out.
    tree.add(placeOf(node), totals[node]);
    tree.add(placeOf(source.parentOf(node)), -totals[node]);
  }
  if (tree.size > MAX_KEPT_SHARE * source.size) return undefined;
  const stacks = new StackEncoder(tree).encode(aggregationOf({ ...flat, tree }));
  return { total: source.total, stacks: stacks.toString('base64') };
}

/** Adds an outline to a tree, whose root gets the weight of the processes that are too light to be in it. */
export function addOutline({ total, stacks }: StoredOutline, facts: Facts, tree: CallTree): CapturedProfile {
  const decoded = new StackDecoder(tree.frames, false).decode(Buffer.from(stacks, 'base64'));
  if (decoded.samples.total > total) throw new FormatError('its outline is heavier than its total');
  tree.add(ROOT, total - decoded.samples.total);
  return profileOf({ ...facts, ...decoded, stacks: 0, owners: new Map() }, {}, tree);
}
