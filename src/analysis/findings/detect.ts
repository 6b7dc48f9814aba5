// From what each service did over time, to the few things that were unusual for it.
import type { ServiceEvent } from '../../profile/events.js';
import { WAIT } from '../../profile/frames.js';
import { KINDS, type KindName } from '../../profile/kinds.js';
import type { Span } from '../../profile/profile.js';
import { GARBAGE_COLLECTOR } from '../runtime-work.js';
import type { Activity } from './activity.js';
import { type Finding, isDeath } from './finding.js';
import { growthIn, type Limits, type Rise, rhythmIn, risesIn } from './rises.js';
import type { ServiceActivity } from './service-activity.js';

export type Candidate = Omit<Finding, 'summary'>;

const MIB = 2 ** 20;
/** For each second, in the kind's unit, apart from `excess`. */
const THRESHOLDS: Partial<Record<KindName, Pick<Limits, 'burst' | 'step' | 'doubling' | 'excess'>>> = {
  oncpu: { burst: 150_000, step: 50_000, doubling: 10_000, excess: 400_000 },
  offcpu: { burst: 300_000, step: 150_000, excess: 700_000 },
  io: { burst: 300_000, step: 150_000, excess: 700_000 },
  mem: { burst: 32 * MIB, step: 4 * MIB, excess: 128 * MIB },
  alloc: { burst: 64 * MIB, step: 16 * MIB, excess: 512 * MIB },
  tasks: { burst: 3_000_000, step: 1_000_000, excess: 10_000_000 },
};
const LASTING_MS = 20_000;
/** What a program does as it starts, and as it stops, is its own affair. */
const START_MS = 5000;
const LONGEST_BURST_MS = 60_000;
/** A burst that keeps coming matters from this much CPU time. Wider bins than these would blur it. */
const RECURRING = { leastUs: 250_000, maxBinMs: 2000 };
/** What a service did in this time before it was killed for memory belongs to that incident. */
const BEFORE_DEATH_MS = 10_000;
const SAME_MOMENT_MS = 2000;

/** A job that does nothing between its runs holds nothing up, so it is left out. */
function recurringOf(activity: Activity, service: string, seen: ServiceActivity, limits: Limits): Candidate[] {
  const all = seen.weights();
  return [...seen.functionsOver(4 * RECURRING.leastUs)].flatMap(({ name, weights }) => {
    const { bursts, period = 0 } = rhythmIn(weights, limits, RECURRING.leastUs) ?? {};
    if (!bursts) return [];
    const between = bursts
      .slice(1)
      .filter(({ start }, index) => all.subarray(bursts[index].end + 1, start - 1).some(Boolean));
    if (period > 4 && between.length < bursts.length / 4) return [];
    const { end } = bursts[bursts.length - 1];
    const span = { fromMs: activity.timeOf(bursts[0].start), untilMs: activity.timeOf(end) };
    const isOngoing = end + period >= activity.coveredMs.findLastIndex((ms) => ms > 0);
    const weight = Math.round(bursts.reduce((sum, { excess }) => sum + excess, 0));
    const rhythm = { count: bursts.length, periodMs: period * activity.binMs };
    return { kind: 'oncpu', pattern: 'recurring', ...span, isOngoing, service, name, weight, usual: 0, ...rhythm };
  });
}

/** A pile-up is this many more tasks, gained over blocks of time that are long enough to even out the sampling. */
const PILEUP = { leastTasks: 100, leastBlockMs: 5000, maxBlocks: 12 };

/** Its weights are the time that the tasks waited, as for a stall. */
function pileupsOf(activity: Activity, service: string, seen: ServiceActivity, bins: number[]): Candidate[] {
  const { binMs } = activity;
  const size = Math.ceil(Math.max(PILEUP.leastBlockMs / binMs, bins.length / PILEUP.maxBlocks));
  const blocks: number[][] = [];
  for (let end = bins.length; end >= size; end -= size) blocks.unshift(bins.slice(end - size, end));
  const timesMs = blocks.map(([bin]) => activity.timeOf(bin));
  return [...seen.functionsOver(PILEUP.leastTasks * 1e6)].flatMap(({ name, weights }) => {
    const sums = blocks.map((block) => block.reduce((sum, bin) => sum + weights[bin], 0));
    const levels = sums.map((sum) => sum / (1000 * size * binMs));
    const { first = 0, last = 0 } = growthIn(timesMs, levels, PILEUP.leastTasks) ?? {};
    if (last === 0) return [];
    const usual = sums[first] * (last + 1 - first);
    const weight = Math.round(sums.slice(first, last + 1).reduce((sum, each) => sum + each) - usual);
    const span = { fromMs: timesMs[first], untilMs: activity.timeOf(blocks[last][size - 1] + 1) };
    const [count, isOngoing] = [Math.round(levels[last] - levels[first]), last === blocks.length - 1];
    return { kind: 'tasks', pattern: 'pileup', ...span, isOngoing, service, name, weight, usual, count };
  });
}

function candidatesOf(
  kind: KindName,
  activity: Activity,
  service: string,
  seen: ServiceActivity,
  limits: Limits,
): Candidate[] {
  const [{ binMs, coveredMs }, { first, last }] = [activity, seen];
  const isWait = KINDS[kind].countsWaits || kind === 'tasks';
  // A thread that does not exist waits for nothing, while a job that was not running used no CPU.
  const bins = [...coveredMs.keys()].filter(
    (bin) => coveredMs[bin] >= 0.9 * binMs && (!isWait || (bin > first && bin < last)),
  );
  const risesOf = (weights: Float64Array) => {
    for (let index = 0; index < bins.length; index++) weights[index] = weights[bins[index]];
    return risesIn(weights.subarray(0, bins.length), limits);
  };
  const toCandidate = (rise: Rise, name: string): Candidate[] => {
    const [start, end] = [bins[rise.start], bins[rise.end - 1] + 1];
    const isAtStart = (start - first) * binMs < START_MS;
    const isBrief = (end - start) * binMs <= LONGEST_BURST_MS;
    const isOngoing = rise.end === bins.length && end >= coveredMs.findLastIndex((ms) => ms > 0) - 1;
    if (rise.start * binMs < START_MS || (isAtStart && (isWait || (!isOngoing && (last - end) * binMs > LASTING_MS))))
      return [];
    // All the work of a service that has just started is new.
    const hasJustStarted = ({ event, process, timeMs }: ServiceEvent) =>
      event === 'start' && process.service === service && Math.abs(activity.timeOf(start) - timeMs) < LASTING_MS;
    if ((start - first) * binMs < LASTING_MS && activity.events.lives.some(hasJustStarted)) return [];
    const isBurst = isBrief && !(isOngoing && rise.end - rise.start >= limits.lasting);
    const isCollector = kind === 'oncpu' && name === GARBAGE_COLLECTOR;
    const pattern = isWait ? 'stall' : isCollector ? 'gc' : isBurst ? 'burst' : 'step';
    const span = { fromMs: activity.timeOf(start), untilMs: activity.timeOf(end) };
    return [
      {
        kind,
        pattern,
        ...span,
        isOngoing,
        service,
        name,
        weight: Math.round(rise.excess),
        usual: rise.usual * (rise.end - rise.start),
      },
    ];
  };
  const pileups = kind === 'tasks' ? pileupsOf(activity, service, seen, bins) : [];
  const own: Candidate[] = [];
  for (const { name, weights } of seen.functionsOver(limits.excess))
    own.push(...risesOf(weights).flatMap((rise) => toCandidate(rise, name)));
  // A rise may be spread over many functions. It then goes to the one with most of it.
  const spread = (isWait ? [] : risesOf(seen.weights())).flatMap((rise) =>
    toCandidate(rise, activity.gainOf(seen, bins[rise.start], bins[rise.end - 1] + 1).name),
  );
  return [
    ...(kind === 'oncpu' && binMs <= RECURRING.maxBinMs ? recurringOf(activity, service, seen, limits) : []),
    ...pileups,
    ...own.filter(({ name }) => !pileups.some((pileup) => pileup.name === name)),
    ...spread.filter((whole) => !own.some((part) => sharedMs(part, whole) > 0 && part.weight > whole.weight / 3)),
  ];
}

export function detect(kind: KindName, activity: Activity): Candidate[] {
  const thresholds = THRESHOLDS[kind];
  if (!thresholds) return [];
  const seconds = activity.binMs / 1000;
  const limits = {
    sample: KINDS[kind].countsWaits ? 0 : activity.weight / (activity.samples || 1),
    burst: thresholds.burst * Math.sqrt(seconds),
    step: thresholds.step * seconds,
    doubling: thresholds.doubling && thresholds.doubling * seconds,
    excess: thresholds.excess,
    lasting: Math.ceil(LASTING_MS / activity.binMs),
  };
  return [...activity.services].flatMap(([service, seen]) => candidatesOf(kind, activity, service, seen, limits));
}

export const sharedMs = (a: Span, b: Span): number =>
  Math.max(0, Math.min(a.untilMs, b.untilMs) - Math.max(a.fromMs, b.fromMs));

/** In seconds of a thread, with memory counted at a rate that makes the two comparable. */
export function importanceOf(candidate: Candidate): number {
  const { kind, pattern, weight, count = 1 } = candidate;
  if (isDeath(candidate)) return 1e9 + count;
  return KINDS[kind].unit === 'microseconds' ? weight / 1e6 : weight / (pattern === 'growth' ? 10 * MIB : 500 * MIB);
}

/** Whether two are at much the same time. */
const coincide = (a: Span, b: Span): boolean =>
  sharedMs(a, b) + 1000 >= Math.max(a.untilMs - a.fromMs, b.untilMs - b.fromMs) / 2 && sharedMs(a, b) > 0;

const isFromEvents = (candidate: Candidate): boolean =>
  isDeath(candidate) || candidate.pattern === 'throttled' || candidate.pattern === 'starved';

/** The same as `explains`, where the first is a death or a wait for a CPU. */
function eventExplains(a: Candidate, b: Candidate): boolean {
  if (isDeath(b) || b.pattern === 'growth') return false;
  const isSame = a.service === b.service;
  if (isDeath(a)) return a.pattern === 'oom' && isSame && Math.abs(b.untilMs - a.fromMs) < BEFORE_DEATH_MS;
  if (!coincide(a, b) || b.pattern === 'throttled') return false;
  if (b.pattern === 'starved')
    return a.pattern === 'throttled' ? isSame : a.cause?.service === b.cause?.service && a.weight > b.weight;
  // A storm of collections matters to its own service, whoever else it holds up.
  return isSame || b.waker?.service === a.service || (b.service === a.cause?.service && b.pattern !== 'gc');
}

/** Whether the second is only another face of the first. */
function explains(a: Candidate, b: Candidate): boolean {
  if (isFromEvents(a) || isFromEvents(b)) return isFromEvents(a) && eventExplains(a, b);
  if (a.pattern === 'recurring' || b.pattern === 'recurring') {
    const [rhythm, other] = a.pattern === 'recurring' ? [a, b] : [b, a];
    const isAlike = other.pattern !== 'burst' || other.weight < (2.5 * rhythm.weight) / (rhythm.count ?? 1);
    const isItsOwn = other.pattern !== 'recurring' && (other.name === rhythm.name || other.waker?.name === rhythm.name);
    return (
      rhythm === a && isAlike && isItsOwn && sharedMs(a, b) > 0 && [b.service, b.waker?.service].includes(a.service)
    );
  }
  if (a.pattern === 'pileup' || b.pattern === 'pileup') return false;
  const isWithin = sharedMs(a, b) >= 0.8 * (b.untilMs - b.fromMs);
  // More work makes a service's threads queue for its locks, such as Python's global one.
  const isQueueing = (work: Candidate, wait: Candidate) =>
    work.kind === 'oncpu' &&
    work.service === wait.service &&
    ((wait.reason === WAIT.lock && (wait.waker?.name ?? wait.name) === wait.name) ||
      (wait.name === work.name && wait.waker?.service === wait.service));
  if (isQueueing(a, b) && isWithin) return true;
  if (isQueueing(b, a) && sharedMs(a, b) >= 0.8 * (a.untilMs - a.fromMs)) return false;
  const isAnotherFace =
    a.kind === b.kind ? a.weight > b.weight : b.kind === 'mem' || (a.kind === 'oncpu' && b.weight < a.weight / 4);
  if (a.service === b.service && a.name === b.name && isWithin && isAnotherFace) return true;
  if (!coincide(a, b)) return false;
  // Within one service, a stall accounts only for the work of the thread that held it up.
  const wakes = (waiter: Candidate, other: Candidate) =>
    (waiter.waker ?? waiter.cause)?.service === other.service &&
    (waiter.service !== other.service ||
      other.pattern === 'stall' ||
      [waiter.waker?.name, waiter.cause?.name].includes(other.name));
  if (wakes(a, b) !== wakes(b, a)) return wakes(a, b);
  if (a.service !== b.service) return false;
  // Among a service's own, CPU is the cause of waits that nobody in it ended, and either is the cause of page faults.
  const rank = ({ kind }: Candidate) => ['mem', 'io', 'offcpu', 'alloc', 'tasks', 'oncpu', 'memleak'].indexOf(kind);
  if (a.kind === 'memleak' || b.kind === 'memleak') return b.kind === 'mem';
  // Many calls to another service also take some CPU time, which is the lesser part of them.
  const outweighs = (wait: Candidate, work: Candidate) =>
    wait.reason === WAIT.network && wait.waker?.service !== wait.service && wait.weight > 3 * work.weight;
  if (outweighs(a, b) || outweighs(b, a)) return outweighs(a, b);
  if (rank(a) !== rank(b)) return rank(a) > rank(b);
  // Of two that wait for a database, the one that is kept from a lock suffers, and the other may well hold it.
  return a.wakerWaitedForLock === b.wakerWaitedForLock ? a.weight > b.weight : a.wakerWaitedForLock === true;
}

/** Short waits have no waker. So a stall on the network is joined by the one service whose CPU rose and fell with it. */
export function withBusyPeer(stall: Candidate, _: number, all: Candidate[]): Candidate {
  if (stall.pattern !== 'stall' || stall.reason !== WAIT.network || stall.waker) return stall;
  const peers = all.filter(
    ({ kind, pattern, service, fromMs, untilMs, weight }) =>
      kind === 'oncpu' &&
      (pattern === 'burst' || pattern === 'step') &&
      service !== stall.service &&
      weight <= stall.weight &&
      Math.max(Math.abs(fromMs - stall.fromMs), Math.abs(untilMs - stall.untilMs)) <= SAME_MOMENT_MS,
  );
  const [peer] = peers;
  const isOnly = peer && peers.every(({ service }) => service === peer.service);
  return isOnly ? { ...stall, cause: { service: peer.service, name: peer.name } } : stall;
}

/** One for each incident, most important first. */
export function distinct(candidates: Candidate[]): Candidate[] {
  const sorted = candidates.toSorted((a, b) => importanceOf(b) - importanceOf(a));
  const [kept, covered] = [new Set<Candidate>(), new Set<Candidate>()];
  const cover = (candidate: Candidate) => {
    covered.add(candidate);
    for (const other of sorted) if (!covered.has(other) && explains(candidate, other)) cover(other);
  };
  const isCause = (candidate: Candidate) => !sorted.some((other) => other !== candidate && explains(other, candidate));
  // Those that explain each other in a ring have no first cause, so the most important of them stands for the rest.
  for (const candidate of [...sorted.filter(isCause), ...sorted]) {
    if (covered.has(candidate)) continue;
    kept.add(candidate);
    cover(candidate);
  }
  return sorted.filter((candidate) => kept.has(candidate));
}
