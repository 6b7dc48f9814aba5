// The views that the commands, the pages and the downloads share. None changes a total, except by filtering.

import { CallTree, ROOT } from '../profile/call-tree.js';
import { copyStacks, moveAmounts, type Places } from '../profile/copy-tree.js';
import type { Detail, PlaceChoice } from '../profile/detail.js';
import { frameName, isLanguage, MAYBE_INLINED, type ProcessLabels, THREAD_STATES } from '../profile/frames.js';
import { processRoots } from '../profile/process-roots.js';
import { type Profile, reshaped, withTree } from '../profile/profile.js';
import { stacksWhere } from './filter.js';
import { speller } from './flatten.js';
import { framesOfFunction, stacksHolding } from './neighbours.js';
import { chargedName, isRuntimeCode, RANK, ranksOf, workOf } from './ownership.js';
import { isRuntimeWork } from './runtime-work.js';
import { flawsOf } from './summary.js';
import { withWakers } from './wakers.js';

export const FRAME_CHOICES = ['all', 'user', 'own'] as const;

export interface Shape {
  frames?: (typeof FRAME_CHOICES)[number];
  own?: string[];
  lines?: boolean;
  focus?: string;
  wakers?: boolean;
  group?: 'service' | 'process';
  /** Frames keep their rows, as pprof's do, so several may have one text. */
  keepsRows?: boolean;
}

/** Gives a view's parts as words for a heading, such as `own frames`. */
export function describeShape({ frames = 'all', own = [], lines, focus, wakers, group }: Shape): string[] {
  const parts = [
    frames !== 'all' && `${frames} frames${frames === 'own' && own.length > 0 ? ` (${own.join(', ')})` : ''}`,
    lines && 'by line',
    wakers && 'with wakers',
    group === 'service' && 'by service',
    focus && `stacks with ${focus}`,
  ];
  return parts.flatMap((part) => part || []);
}

/** For each node, the innermost of the frames down to it that rank highest. A stack with none of any rank stays whole. */
export function mostTelling(tree: CallTree, ranks: Uint8Array): Int32Array {
  const [best, isInKernel] = [new Int32Array(tree.size), new Uint8Array(tree.size)];
  for (let node = 1; node < tree.size; node++) {
    const parent = tree.parentOf(node);
    const rank = ranks[tree.nameIdOf(node)];
    const above = best[parent];
    const rankAbove = ranks[tree.nameIdOf(above)];
    isInKernel[node] = isInKernel[parent] | Number(rank === RANK.kernelEntry);
    // In folded text, what a compiler or a collector calls looks like a program's own code.
    const isMoreTelling = rank >= rankAbove && !(rank === RANK.likelyOwn && rankAbove === RANK.activity);
    const wins = isInKernel[node] && rank !== RANK.own ? isInKernel[above] || rankAbove <= RANK.kernel : isMoreTelling;
    best[node] = wins ? node : above;
  }
  return best;
}

/** Gives the name of what each node's stack is charged to. */
export function chargedNames(tree: CallTree, own?: string[]): (node: number) => string {
  const ranks = ranksOf(tree.frames, own);
  const [cuts, names]: [Int32Array, string[]] = [mostTelling(tree, ranks), []];
  return (node) => {
    const id = tree.nameIdOf(cuts[node]);
    names[id] ??= chargedName(tree.frames, id, ranks);
    return names[id];
  };
}

/** Each stack ends at its most telling frame, and keeps only the callers that tell as much, and its thread's state. */
function ownStacks(source: CallTree, target: CallTree, ranks: Uint8Array, frameFor: (id: number) => number): Places {
  const cuts = mostTelling(source, ranks);
  const copies: Places[] = [];
  const copyFrom = (least: number): Places => {
    const isKept = (id: number) =>
      ranks[id] === RANK.marker ? source.frames.textOf(id) !== MAYBE_INLINED : ranks[id] >= least;
    copies[least] ??= copyStacks(source, target, (id) => (isKept(id) ? frameFor(id) : 0));
    return copies[least];
  };
  const works = new Map<number, string | undefined>();
  return (node) => {
    const id = source.nameIdOf(cuts[node]);
    if (!works.has(id)) works.set(id, workOf(source.frames.rowOf(id), ranks[id]));
    const work = works.get(id);
    const place = copyFrom(work ? RANK.own + 1 : ranks[id])(cuts[node]);
    const charged = work ? target.child(place, work) : place;
    const endsInState = cuts[node] !== node && THREAD_STATES.includes(source.nameOf(node));
    return endsInState || charged === ROOT ? target.child(charged, source.nameOf(node)) : charged;
  };
}

/** Adds the stacks to the target. */
function withChosenFrames(
  source: CallTree,
  target: CallTree,
  { frames = 'all', own, lines, keepsRows }: Shape,
): Places {
  const frameFor = keepsRows
    ? (id: number) => target.frames.adopt(source.frames, id)
    : speller(source.frames, target.frames, lines);
  if (frames === 'all') return moveAmounts(source, target, copyStacks(source, target, frameFor));
  const ranks = ranksOf(source.frames, own);
  if (frames === 'own') return moveAmounts(source, target, ownStacks(source, target, ranks, frameFor));
  const isKernel = (id: number) => source.frames.kindOf(id) === 'kernel';
  const isRuntime = (id: number) => ranks[id] < RANK.likelyOwn && isRuntimeCode(source.frames.rowOf(id));
  const hasLanguage = new Uint8Array(source.size);
  for (let node = 1; node < source.size; node++) {
    hasLanguage[node] = hasLanguage[source.parentOf(node)] | Number(isLanguage(source.rowOf(node).kind));
  }
  const plain = copyStacks(source, target, (id) => (isKernel(id) ? 0 : frameFor(id)));
  const interpreted = copyStacks(source, target, (id) => (isKernel(id) || isRuntime(id) ? 0 : frameFor(id)));
  // Folded text from elsewhere may have stacks of nothing but kernel frames.
  const placeOf = (node: number) => (hasLanguage[node] ? interpreted : plain)(node) || target.child(ROOT, '[kernel]');
  return moveAmounts(source, target, placeOf);
}

/** Each process's Pod, container and pid give way to one frame. */
function withRoots(
  source: CallTree,
  target: CallTree,
  processes: ProcessLabels[],
  rootFor: (labels: ProcessLabels) => string,
): Places {
  const roots = processRoots({ tree: source, processes });
  const rootPlaces = [...roots].map(([node, labels]): [number, () => number] => [
    node,
    () => target.child(ROOT, frameName(rootFor(labels))),
  ]);
  return moveAmounts(source, target, copyStacks(source, target, undefined, new Map(rootPlaces)));
}

export function byService<P extends Profile>(profile: P): P {
  const tree = new CallTree();
  const placeOf = withRoots(profile.tree, tree, profile.processes, ({ service }) => `[Service]${service}`);
  return { ...withTree(profile, tree, placeOf), processes: [] };
}

/** The stacks that hold the function. */
export function focused<P extends Profile>(profile: P, focus: string): P {
  const holds = stacksHolding(profile.tree, framesOfFunction(profile.tree, focus));
  return stacksWhere(profile, (node) => holds[node] === 1);
}

/** Leaves one frame for each text. What the profile says of its own trust is that of its whole stacks. */
export function shaped<P extends Profile>(profile: P, shape: Shape = {}): P {
  const { frames = 'all', lines, focus, wakers, group } = shape;
  const withFocus = <Q extends Profile>(subject: Q) => (focus ? focused(subject, focus) : subject);
  // A library's function can be asked for, though the view then hides it.
  const isFocusEarly = !wakers && !isRuntimeWork(focus ?? '') && !(lines && /:\d+\)/.test(focus ?? ''));
  let subject = { ...(isFocusEarly ? withFocus(profile) : profile) };
  if (!wakers) subject.wakes = undefined;
  if (frames !== 'all' || wakers) subject.flaws = flawsOf(subject);
  if (group === 'service') subject = byService(subject);
  if (frames !== 'all' || lines || wakers || !subject.tree.frames.isPlain) {
    subject = reshaped(subject, (source, target) => withChosenFrames(source, target, shape));
  }
  if (wakers) subject = withWakers(subject);
  return isFocusEarly ? subject : withFocus(subject);
}

/** What a view needs. pprof also holds every line, and a page everything. `wantsAddresses` is for late naming. */
export function detailFor({ lines, wakers }: Shape, output = '', wantsAddresses: PlaceChoice = false): Detail {
  const [isPage, isPprof] = ['.html', '.pb.gz'].map((ending) => output.toLowerCase().endsWith(ending));
  return {
    places: lines || isPage || isPprof || wantsAddresses,
    times: isPage,
    wakes: wakers || isPage,
    isOptional: isPage && !wakers,
  };
}
