// What a finding needs beside its time and its function: the line, the waker, and what the waker did meanwhile.

import type { CallTree } from '../../profile/call-tree.js';
import { shortPath, TIMER, WAIT } from '../../profile/frames.js';
import { hasIdleWaits, type KindName, TASKS_PER_LOOK } from '../../profile/kinds.js';
import { ownersOf } from '../../profile/process-roots.js';
import { measuredMs, type Profile, type Span } from '../../profile/profile.js';
import { TIME } from '../../profile/times.js';
import { WAKE } from '../../profile/wakes.js';
import { stacksWhere } from '../filter.js';
import { linesOf } from '../neighbours.js';
import { isRuntimeWork } from '../runtime-work.js';
import { chargedNames } from '../shape.js';
import { waitReasons } from '../wait-reasons.js';
import { sharedTimeOf, waitedUs, wakersWork } from '../wakers.js';
import { chargesOf, noStalls } from './charges.js';
import type { Candidate } from './detect.js';
import type { Site } from './finding.js';

/** A waker is named only if it ended this share of the stalled time. */
const MIN_WAKER_SHARE = 0.3;

/** In a convoy most waiters are woken by the one ahead of them, and only the first by the cause. */
const MIN_CAUSE_SHARE = 0.03;

/** Long waits that make up this much of a stall are the ones to count. */
const MIN_LONG_SHARE = 0.8;
const MIN_TASK_SAMPLES = 4;
const MAX_SITES = 3;

interface Waker {
  service: string;
  name: string;
  weight: number;
  /** The long waits that it ended. */
  rows: Set<number>;
}

/** `part` has the stalled function's waits, and `whole` all of its service's. */
function wakerOf(part: Profile, whole: Profile, stalled: Candidate, own?: string[]): Waker | undefined {
  const { wakes, tree } = part;
  if (!wakes || !whole.wakes) return undefined;
  const [ownerOf, nameOf] = [
    ownersOf({ tree: wakes.wakers, processes: wakes.processes }),
    chargedNames(wakes.wakers, own),
  ];
  const [all, reasonOf] = [whole.wakes, waitReasons(whole.tree)];
  const queuedMs = sharedTimeOf(all, WAKE.thread, (row) => reasonOf(all.get(row, WAKE.node)) === WAIT.lock);
  const wakers = { holders: new Map<string, Waker>(), queued: new Map<string, Waker>() };
  for (let row = 0; row < wakes.count; row++) {
    const name = nameOf(wakes.get(row, WAKE.waker));
    const service = ownerOf(wakes.get(row, WAKE.waker))?.service ?? name;
    const [fromMs, untilMs] = [wakes.get(row, WAKE.fromMs), wakes.get(row, WAKE.untilMs)];
    const wasQueued =
      (service === stalled.service && name === stalled.name) ||
      queuedMs(wakes.get(row, WAKE.wakerThread), fromMs, untilMs) > (untilMs - fromMs) / 2;
    const group = wasQueued ? wakers.queued : wakers.holders;
    const waker = group.get(`${service};${name}`) ?? { service, name, weight: 0, rows: new Set() };
    group.set(`${service};${name}`, waker);
    waker.weight += waitedUs(part, row);
    waker.rows.add(row);
  }
  const [[holder], queued] = [wakers.holders, wakers.queued].map((group) =>
    [...group.values()].sort((a, b) => b.weight - a.weight),
  );
  const hasHolder = holder?.weight >= MIN_CAUSE_SHARE * tree.total;
  const weight = queued.reduce((sum, waker) => sum + waker.weight, hasHolder ? holder.weight : 0);
  return weight < MIN_WAKER_SHARE * tree.total ? undefined : hasHolder ? holder : queued[0];
}

/** Among many tasks, one that happens to be looked at stands for many others, for the second until the next look. */
const taskSampleWeight = (profile: Profile): number =>
  (1000 * profile.tree.total) / (measuredMs(profile) || Infinity) / TASKS_PER_LOOK;

/** Long waits are each on record. The others are known only by the aggregation, and are shared out by their time. */
function waitsIn(part: Profile): number {
  const { tree, wakes } = part;
  let [longUs, all] = [0, 0];
  for (let row = 0; wakes && row < wakes.count; row++) longUs += waitedUs(part, row);
  if (wakes && longUs >= MIN_LONG_SHARE * tree.total) return wakes.count;
  for (let node = 1; node < tree.size; node++) all += tree.eventsOf(node);
  return all;
}

/** A brief burst's start and end, to the slot. */
function exactSpanOf({ times }: Profile, { fromMs, untilMs, usual, weight }: Candidate): Span {
  if (!times || usual > weight / 10) return { fromMs, untilMs };
  const span = { fromMs: untilMs, untilMs: fromMs };
  for (let row = 0; row < times.count; row++) {
    span.fromMs = Math.min(span.fromMs, times.get(row, TIME.atMs));
    span.untilMs = Math.max(span.untilMs, times.get(row, TIME.atMs) + times.slotMs);
  }
  return span.fromMs < span.untilMs ? span : { fromMs, untilMs };
}

/** Gives each key with its weight, heaviest first. */
function rankedBy<Key>(tree: CallTree, keyOf: (node: number) => Key): [Key, number][] {
  const weights = new Map<Key, number>();
  for (let node = 1; node < tree.size; node++)
    if (tree.selfOf(node) > 0) weights.set(keyOf(node), (weights.get(keyOf(node)) ?? 0) + tree.selfOf(node));
  return [...weights].sort(([, a], [, b]) => b - a);
}

/** Gives the few heaviest own functions that have at least this weight, with their hottest lines. */
export function heaviestSites(tree: CallTree, minWeight: number, own?: string[]): Site[] {
  return rankedBy(tree, chargedNames(tree, own))
    .filter(([, weight], rank) => rank < MAX_SITES && weight >= minWeight)
    .map(([name]) => ({ name, ...hottestLineOf(tree, name) }));
}

/** Gives the own function that most of the weight is charged to. It is empty if there is no weight. */
export const heaviestCharge = (tree: CallTree, own?: string[]): string =>
  rankedBy(tree, chargedNames(tree, own))[0]?.[0] ?? '';

export function hottestLineOf(tree: CallTree, name: string): Pick<Candidate, 'file' | 'line'> {
  // In a recursion, the line that matters is the innermost.
  const [hottest] = name ? linesOf(tree, name).sort((a, b) => b.total - a.total || b.self - a.self) : [];
  return hottest ? { file: shortPath(hottest.file), line: hottest.line } : {};
}

/**
 * Takes a profile of the candidate's service and time, and a way to read another service's at that time. It gives
 * nothing for a pause that its own timer has ended. A wait for a lock or an answer that times out is still a stall.
 */
export async function withParticulars(
  candidate: Candidate,
  profile: Profile,
  own: string[] | undefined,
  read: (kind: KindName, service: string) => Promise<Profile>,
): Promise<Candidate | undefined> {
  const { kind, pattern, name, service, untilMs } = candidate;
  const [chargeOf, isNoStall] = [chargesOf(profile, own), hasIdleWaits(kind) ? noStalls(profile.tree) : undefined];
  const part = stacksWhere(
    profile,
    (node) => chargeOf(node)?.name === name && chargeOf(node)?.service === service && !isNoStall?.(node),
  );
  const found = {
    ...candidate,
    ...(pattern === 'burst' && exactSpanOf(part, candidate)),
    ...hottestLineOf(part.tree, name),
  };
  if (pattern !== 'stall') return found;
  // Tasks are sampled, so neither their waits' number nor their wakers are known.
  if (kind === 'tasks') return candidate.weight < MIN_TASK_SAMPLES * taskSampleWeight(profile) ? undefined : found;

  const waker = wakerOf(part, profile, candidate, own);
  found.reason = rankedBy(part.tree, waitReasons(part.tree))[0]?.[0];
  if (waker?.name === TIMER && found.reason === WAIT.other) return undefined;
  // Of a long stall, only the start has been read.
  if ((profile.span?.untilMs ?? 0) >= untilMs - 1000) found.count = waitsIn(part);
  if (!waker) return found;
  found.waker = { service: waker.service, name: waker.name };
  if (waker.name === waker.service) return found;
  const [running, waiting] = [await read('oncpu', waker.service), await read(kind, waker.service)];
  const done = wakersWork(part, (row) => waker.rows.has(row), running, waiting);
  const [[reason, weight] = []] = rankedBy(done, waitReasons(done));
  if (reason === WAIT.lock && (weight ?? 0) > part.tree.total / 2) found.wakerWaitedForLock = true;
  const work = heaviestCharge(done, own);
  // A runtime whose tasks move between threads says nothing by what one thread did.
  return work && !isRuntimeWork(work) ? { ...found, cause: { service: waker.service, name: work } } : found;
}
