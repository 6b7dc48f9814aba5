// Reads the format of src/lib/file-format-spec.ts in speedscope. py-spy, rbspy and dotnet-trace write it.
import { extname } from 'node:path';
import * as v from 'valibot';
import { FormatError } from '../../base/errors.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { type FrameKind, threadFrame } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { addStack, childOf, frameOf, MICROSECONDS, profileOf, type Source, timeKindOf } from './adapter.js';

const LANGUAGES: Record<string, FrameKind | undefined> = {
  '.py': 'python',
  '.rb': 'ruby',
  '.php': 'php',
  '.js': 'javascript',
  '.cjs': 'javascript',
  '.mjs': 'javascript',
};

const Common = { name: v.nullish(v.string(), ''), unit: v.picklist(['none', 'bytes', ...Object.keys(MICROSECONDS)]) };
const Sampled = v.object({
  ...Common,
  type: v.literal('sampled'),
  samples: v.array(v.array(v.number())),
  weights: v.array(v.pipe(v.number(), v.minValue(0))),
});
const Evented = v.object({
  ...Common,
  type: v.literal('evented'),
  events: v.array(v.object({ type: v.picklist(['O', 'C']), at: v.number(), frame: v.number() })),
});
const Frame = v.object({ name: v.string(), file: v.nullish(v.string(), ''), line: v.nullish(v.number(), 0) });
export const Speedscope = v.object({
  shared: v.object({ frames: v.array(Frame) }),
  profiles: v.array(v.variant('type', [Sampled, Evented])),
});

interface Target {
  tree: CallTree;
  under: number;
  scale: number;
  idOf(frame: number): number;
}

function addSamples({ samples, weights }: v.InferOutput<typeof Sampled>, { tree, under, scale, idOf }: Target): void {
  if (samples.length !== weights.length)
    throw new FormatError(`a profile has ${samples.length} samples and ${weights.length} weights`);
  for (const [index, frames] of samples.entries()) addStack(tree, frames.map(idOf), weights[index] * scale, 0, under);
}

function addEvents({ events }: v.InferOutput<typeof Evented>, { tree, under, scale, idOf }: Target): void {
  let [node, last] = [under, -Infinity];
  for (const { type, at, frame } of events) {
    if (at < last) throw new FormatError(`its events go back in time, at ${at}`);
    if (type === 'C' && (node === under || tree.nameIdOf(node) !== idOf(frame)))
      throw new FormatError(`frame ${frame} is closed at ${at}, but is not the innermost that is open`);
    if (node !== under) tree.add(node, (at - last) * scale);
    [node, last] = [type === 'O' ? childOf(tree, node, idOf(frame)) : tree.parentOf(node), at];
  }
}

export function readSpeedscope({ shared, profiles }: v.InferOutput<typeof Speedscope>, source: Source): Profile {
  const kindOf = (unit: string) => (unit === 'none' ? undefined : unit === 'bytes' ? 'mem' : timeKindOf(source));
  const [kind, ...others] = new Set(profiles.map(({ unit }) => kindOf(unit)));
  if (others.length > 0) throw new FormatError('its profiles have units that cannot be added up');
  const tree = new CallTree();
  const ids = shared.frames.map(({ name, file, line }) =>
    frameOf(tree, { kind: LANGUAGES[extname(file)] ?? 'native', name, file: file || undefined }, Math.floor(line)),
  );
  const idOf = (frame: number) => {
    if (ids[frame] === undefined) throw new FormatError(`it refers to frame ${frame}, which is missing`);
    return ids[frame];
  };
  for (const profile of profiles) {
    const under = profiles.length > 1 ? tree.child(ROOT, threadFrame(profile.name)) : ROOT;
    const target = { tree, under, scale: MICROSECONDS[profile.unit] ?? 1, idOf };
    if (profile.type === 'sampled') addSamples(profile, target);
    else addEvents(profile, target);
  }
  return profileOf(tree, kind === 'mem' && source.wanted === 'memleak' ? source.wanted : kind);
}
