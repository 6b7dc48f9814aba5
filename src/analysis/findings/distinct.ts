// One incident shows in several kinds, functions and services. This keeps the finding that is nearest to its cause.
import { WAIT } from '../../profile/frames.js';
import { KINDS } from '../../profile/kinds.js';
import { type Span, sharedMs } from '../../profile/profile.js';
import type { Candidate } from './detect.js';
import { isDeath } from './finding.js';

const MIB = 2 ** 20;
/** What a service did in this time before it was killed for memory belongs to that incident. */
const BEFORE_DEATH_MS = 10_000;
const SAME_MOMENT_MS = 2000;
const HAS_GLOBAL_LOCK = /_\[(p|rb)\]$/;

/** Gives a finding's importance in seconds of a thread. Memory counts at a rate that makes it comparable with time. */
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

const isWithin = (inner: Span, outer: Span): boolean => sharedMs(inner, outer) >= 0.8 * (inner.untilMs - inner.fromMs);

/** Says whether the second is only another face of the first, or gives nothing to leave that to the next rule. */
type Rule = (a: Candidate, b: Candidate) => boolean | undefined;

/** Decides for the one of the two that has this relation to the other, unless both or neither have. */
const inFavourOf =
  (relation: (one: Candidate, other: Candidate) => boolean): Rule =>
  (a, b) =>
    relation(a, b) === relation(b, a) ? undefined : relation(a, b);

const eventsExplainTheirEffects: Rule = (a, b) => {
  if (!isFromEvents(a)) return isFromEvents(b) ? false : undefined;
  if (isDeath(b) || b.pattern === 'growth') return false;
  const isSame = a.service === b.service;
  if (isDeath(a)) return a.pattern === 'oom' && isSame && Math.abs(b.untilMs - a.fromMs) < BEFORE_DEATH_MS;
  if (!coincide(a, b) || b.pattern === 'throttled') return false;
  if (b.pattern === 'starved')
    return a.pattern === 'throttled' ? isSame : a.cause?.service === b.cause?.service && a.weight > b.weight;
  // A storm of collections matters to its own service, whoever else it holds up.
  return isSame || b.waker?.service === a.service || (b.service === a.cause?.service && b.pattern !== 'gc');
};

const aRhythmExplainsItsBeats: Rule = (rhythm, other) => {
  if (other.pattern === 'recurring') return false;
  if (rhythm.pattern !== 'recurring') return undefined;
  const beats = Math.max(1, (other.untilMs - other.fromMs) / (rhythm.periodMs ?? Infinity));
  const isAlike = other.pattern !== 'burst' || other.weight < (2.5 * beats * rhythm.weight) / (rhythm.count ?? 1);
  const isItsOwn = other.name === rhythm.name || other.waker?.name === rhythm.name;
  const isItsService = [other.service, other.waker?.service].includes(rhythm.service);
  return isAlike && isItsOwn && isItsService && sharedMs(rhythm, other) > 0;
};

const aPileupStandsAlone: Rule = (a, b) => (a.pattern === 'pileup' || b.pattern === 'pileup' ? false : undefined);

const aCollectorStopsItsProcess: Rule = (a, b) =>
  (a.pattern === 'gc' && b.pattern === 'stall' && a.service === b.service && isWithin(b, a)) || undefined;

/** More work makes a service's threads queue for its locks, and in Python and Ruby for the interpreter's own. */
const workMakesThreadsQueue = inFavourOf(
  (work, wait) =>
    work.kind === 'oncpu' &&
    work.service === wait.service &&
    isWithin(wait, work) &&
    ((wait.reason === WAIT.lock && (wait.waker?.name ?? wait.name) === wait.name) ||
      (wait.waker?.service === wait.service && (wait.name === work.name || HAS_GLOBAL_LOCK.test(work.name)))),
);

const oneFunctionIsOneFinding: Rule = (a, b) => {
  const isLesser =
    a.kind === b.kind ? a.weight > b.weight : b.kind === 'mem' || (a.kind === 'oncpu' && b.weight < a.weight / 4);
  return (a.service === b.service && a.name === b.name && isWithin(b, a) && isLesser) || undefined;
};

const otherTimesAreOtherIncidents: Rule = (a, b) => (coincide(a, b) ? undefined : false);

/** Within one service, a stall accounts only for the work of the thread that held it up. */
const aStallNamesItsWaker = inFavourOf(
  (waiter, other) =>
    (waiter.waker ?? waiter.cause)?.service === other.service &&
    (waiter.service !== other.service ||
      other.pattern === 'stall' ||
      [waiter.waker?.name, waiter.cause?.name].includes(other.name)),
);

const otherServicesAreOtherIncidents: Rule = (a, b) => (a.service === b.service ? undefined : false);

const aLeakExplainsOnlyPageFaults: Rule = (a, b) =>
  a.kind === 'memleak' || b.kind === 'memleak' ? b.kind === 'mem' : undefined;

/** Many calls to another service also take some CPU time, which is the lesser part of them. */
const callsOutweighTheirCpuTime = inFavourOf(
  (wait, work) => wait.reason === WAIT.network && wait.waker?.service !== wait.service && wait.weight > 3 * work.weight,
);

/** CPU time is the cause of waits that nobody in the service ended, and either is the cause of page faults. */
const EFFECTS_FIRST = ['mem', 'io', 'offcpu', 'alloc', 'tasks', 'oncpu'];
const kindsHaveAnOrder = inFavourOf((a, b) => EFFECTS_FIRST.indexOf(a.kind) > EFFECTS_FIRST.indexOf(b.kind));

/** When two services wait for a database, the one that is kept from a lock suffers, and the other may well hold that lock. */
const theLockedOutSuffer = inFavourOf(
  ({ wakerWaitedForLock, waker, service }) => wakerWaitedForLock === true && waker?.service !== service,
);

/** The first that applies decides. If none does, the heavier explains the lighter. */
const RULES: Rule[] = [
  eventsExplainTheirEffects,
  aRhythmExplainsItsBeats,
  aPileupStandsAlone,
  aCollectorStopsItsProcess,
  workMakesThreadsQueue,
  oneFunctionIsOneFinding,
  otherTimesAreOtherIncidents,
  aStallNamesItsWaker,
  otherServicesAreOtherIncidents,
  aLeakExplainsOnlyPageFaults,
  callsOutweighTheirCpuTime,
  kindsHaveAnOrder,
  theLockedOutSuffer,
];

const explains = (a: Candidate, b: Candidate): boolean =>
  RULES.reduce<boolean | undefined>((answer, rule) => answer ?? rule(a, b), undefined) ?? a.weight > b.weight;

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
