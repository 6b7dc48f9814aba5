import { CallTree } from '../profile/call-tree.js';
import { copyStacks, moveAmounts } from '../profile/copy-tree.js';
import type { FrameTable } from '../profile/frame-table.js';
import { spell, startOfUnnamed, unnamedName } from '../profile/frames.js';
import { type Profile, reshaped } from '../profile/profile.js';

/** Gives, for a frame of `source`, the one in `target` that stands for all with its text. */
export function speller(source: FrameTable, target: FrameTable, showsLines = false): (id: number) => number {
  const buildIds = new Map<string, string>();
  const known = new Int32Array(source.size);
  return (id) => {
    const line = showsLines ? source.lineOf(id) : 0;
    const functionId = source.functionOf(id);
    if (line === 0 && known[functionId] !== 0) return known[functionId];
    if (source.originIdOf(id) === 0 && line === 0) {
      known[functionId] = target.adoptFunction(source, id);
      return known[functionId];
    }
    if (line > 0) return target.intern(spell(source.rowOf(id), line), source.rowOf(id));
    // Two programs may have had one name at different times.
    const { kind, buildId } = source.originRowOf(id);
    const start = kind === 'unnamed' && buildId ? startOfUnnamed(source.rowOf(id).name) : undefined;
    if (start && buildId && !buildIds.has(start.label)) buildIds.set(start.label, buildId);
    known[functionId] =
      start && buildIds.get(start.label) !== buildId
        ? target.intern(unnamedName(`${start.label}@${buildId?.slice(0, 8)}`, start.address), source.rowOf(id))
        : target.adoptText(source, id);
    return known[functionId];
  };
}

/** Gives the profile as folded text, SVGs and uploads hold it: with one frame for each text, and no times. */
export function flattened<P extends Profile>(profile: P): P {
  const source = profile.tree;
  const tree = source.frames.isPlain ? source : new CallTree();
  if (tree !== source) moveAmounts(source, tree, copyStacks(source, tree, speller(source.frames, tree.frames)));
  return { ...profile, tree, times: undefined, wakes: undefined };
}

/** Drops the addresses that have a line, or else every line and address. */
export function coarsened<P extends Profile>(profile: P, keepsLines: boolean): P {
  return reshaped(profile, (source, target) => {
    const frameFor = (id: number) => {
      const [functionId, line] = [target.frames.adoptFunction(source.frames, id), source.frames.lineOf(id)];
      return keepsLines
        ? target.frames.placeIn(functionId, line, line > 0 ? 0 : source.frames.addressOf(id))
        : functionId;
    };
    return moveAmounts(source, target, copyStacks(source, target, frameFor));
  });
}
