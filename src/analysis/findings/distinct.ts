// One incident shows in several kinds, functions and services. This keeps the finding that is nearest to its cause.
import { WAIT } from '../../profile/frames.js';
import { KINDS } from '../../profile/kinds.js';
import type { Span } from '../../profile/profile.js';
import { type Candidate, sharedMs } from './detect.js';
import { isDeath } from './finding.js';

const MIB = 2 ** 20;
/** What a service did in this time before it was killed for memory belongs to that incident. */
const BEFORE_DEATH_MS = 10_000;
const SAME_MOMENT_MS = 2000;
const HAS_GLOBAL_LOCK = /_\[(p|rb)\]$/;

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
    const beats = Math.max(1, (other.untilMs - other.fromMs) / (rhythm.periodMs ?? Infinity));
    const isAlike = other.pattern !== 'burst' || other.weight < (2.5 * beats * rhythm.weight) / (rhythm.count ?? 1);
    const isItsOwn = other.pattern !== 'recurring' && (other.name === rhythm.name || other.waker?.name === rhythm.name);
    return (
      rhythm === a && isAlike && isItsOwn && sharedMs(a, b) > 0 && [b.service, b.waker?.service].includes(a.service)
    );
  }
  if (a.pattern === 'pileup' || b.pattern === 'pileup') return false;
  const isWithin = sharedMs(a, b) >= 0.8 * (b.untilMs - b.fromMs);
  // A collector stops the other threads of its process.
  if (a.pattern === 'gc' && b.pattern === 'stall' && a.service === b.service && isWithin) return true;
  // More work makes a service's threads queue for its locks, and in Python and Ruby for the interpreter's own.
  const isQueueing = (work: Candidate, wait: Candidate) =>
    work.kind === 'oncpu' &&
    work.service === wait.service &&
    ((wait.reason === WAIT.lock && (wait.waker?.name ?? wait.name) === wait.name) ||
      (wait.waker?.service === wait.service && (wait.name === work.name || HAS_GLOBAL_LOCK.test(work.name))));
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
  const isLockedOut = ({ wakerWaitedForLock, waker, service }: Candidate) =>
    wakerWaitedForLock === true && waker?.service !== service;
  return isLockedOut(a) === isLockedOut(b) ? a.weight > b.weight : isLockedOut(a);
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
