import { CallTree } from '../profile/call-tree.js';
import { copyStacks, moveAmounts } from '../profile/copy-tree.js';
import { RUNNING } from '../profile/frames.js';
import { KINDS } from '../profile/kinds.js';
import { measuredMs, type Profile, withTree } from '../profile/profile.js';
import { TIME, Times } from '../profile/times.js';
import { ProfileSum } from './profile-sum.js';
import { waitReasons } from './wait-reasons.js';

/** Turns an on-CPU or an off-CPU profile into its part of wall time, in which each stack ends in its thread's state. */
export function asWallTime(profile: Profile): Profile {
  const { kind, tree: source } = profile;
  const [tree, stateOf] = [new CallTree(), kind === 'oncpu' ? () => RUNNING : waitReasons(source)];
  const copyOf = copyStacks(source, tree);
  const placeOf = (node: number) =>
    source.nameOf(node) === stateOf(node) ? copyOf(node) : tree.child(copyOf(node), stateOf(node));
  const { times, ...facts } = withTree({ ...profile, wakes: undefined }, tree, moveAmounts(source, tree, placeOf));
  const { slotMs } = KINDS.wall;
  const inSeconds = times && new Times(slotMs).merge(times, (node) => node);
  for (let row = 0; inSeconds && row < inSeconds.count; row++)
    inSeconds.set(row, TIME.atMs, slotMs * Math.floor(inSeconds.get(row, TIME.atMs) / slotMs));
  return { ...facts, kind: 'wall', times: inSeconds };
}

/** Takes the on-CPU and the off-CPU profile of one time. */
export function wallTimeOf(parts: Profile[]): Profile {
  const sum = new ProfileSum('wall');
  for (const part of parts) sum.add(asWallTime(part), { adopt: true });
  return { ...sum.profile, coveredMs: Math.max(...parts.map(measuredMs)) };
}
