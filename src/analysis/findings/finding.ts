import { JVM_CLASSES, JVM_HEAP, rowOfText, UNKNOWN, WAIT } from '../../profile/frames.js';
import { hasIdleWaits, type KindName } from '../../profile/kinds.js';
import { localTimeIn } from '../../profile/local-time.js';
import type { Span } from '../../profile/profile.js';
import { formatCount, formatRate, formatValue, rateOf, unitOf } from '../../profile/units.js';

/** A function's frame, and its line that matters most. */
export interface Site {
  name: string;
  file?: string;
  line?: number;
}

export interface Finding extends Span {
  kind: KindName;
  pattern:
    | 'burst'
    | 'step'
    | 'stall'
    | 'growth'
    | 'pileup'
    | 'recurring'
    | 'gc'
    | 'throttled'
    | 'starved'
    | 'crash'
    | 'oom';
  /** It had not ended when the range did. */
  isOngoing: boolean;
  service: string;
  /** The text of the function's frame. It is empty where none applies. */
  name: string;
  /** The weight beyond the usual, in the kind's unit. */
  weight: number;
  /** What would have been usual in that time. */
  usual: number;
  file?: string;
  line?: number;
  /** Who ended the waits. For a cause such as `[timer]`, the service and the name are both that. */
  waker?: { service: string; name: string };
  /** The waker spent most of the stall waiting for a lock, as a database does for a row that another has locked. */
  wakerWaitedForLock?: boolean;
  /**
   * For `starved`, it is who had the CPUs, and for `gc` who allocated most. For a stall it is what its waker did meanwhile,
   * or with no waker another service that was busy for just as long.
   */
  cause?: { service: string; name: string };
  /** For the growth of a JVM's heap, these allocated most. Nothing tells whether their objects are the ones that stay. */
  candidates?: Site[];
  /** What most of a stall's waits were for, such as `[lock]`. */
  reason?: string;
  /** The number of deaths, of bursts, of waits or of tasks. */
  count?: number;
  periodMs?: number;
  signal?: string;
  /** The first process that died, and the frames of its thread that crashed, outermost first. */
  pid?: number;
  stack?: string[];
  summary: string;
}

export const isDeath = ({ pattern }: Pick<Finding, 'pattern'>): boolean => pattern === 'crash' || pattern === 'oom';

/** A death is shown by this much of the time before it. */
const LAST_MOMENTS_MS = 10_000;

/** Gives the time whose profile shows a finding. */
export function evidenceSpanOf(finding: Pick<Finding, 'pattern' | keyof Span>): Span {
  const { fromMs, untilMs } = finding;
  const secondMs = 1000 * Math.ceil(fromMs / 1000);
  return isDeath(finding) ? { fromMs: secondMs - LAST_MOMENTS_MS, untilMs: secondMs } : { fromMs, untilMs };
}

const tenthsOf = (timeMs: number): string =>
  timeMs % 1000 >= 100 && timeMs % 100 === 0 ? `.${(timeMs % 1000) / 100}` : '';

function durationOf(ms: number): string {
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  return ms < 7200_000 ? `${Math.round(ms / 60_000)} minutes` : `${Math.round(ms / 3600_000)} hours`;
}

const REASON_WORDS: Record<string, string> = {
  [WAIT.lock]: ' for a lock',
  [WAIT.network]: ' for the network',
  [WAIT.disk]: ' for a disk',
};

/** A function that is only a file and an offset tells a reader nothing. */
const isNamed = (name: string): boolean => name !== '' && !name.includes('+0x') && name !== UNKNOWN;

const inFunction = (name: string): string => (isNamed(name) ? `, in ${name}` : '');

const placeOf = ({ name, file, line }: Site): string => (line ? `${rowOfText(name).name} at ${file}:${line}` : name);

const KEPT_IN = new Map([
  [JVM_HEAP, 'on its Java heap, after collections'],
  [JVM_CLASSES, 'in loaded classes'],
]);

/** Says who ended a stall, took the CPUs or allocated. */
function othersIn({ pattern, waker, wakerWaitedForLock, cause, candidates }: Omit<Finding, 'summary'>): string {
  if (candidates?.length) return ` The candidates, which allocate most, are ${candidates.map(placeOf).join(', ')}.`;
  if (pattern === 'starved' && cause) return ` ${cause.service} had the CPUs${inFunction(cause.name)}.`;
  if (pattern === 'gc' && cause) return ` Most was allocated in ${cause.name}.`;
  if (!waker)
    return cause ? ` For just as long, ${cause.service} used more CPU than usual${inFunction(cause.name)}.` : '';
  const woken = ` It was woken by ${waker.service}${waker.name === waker.service ? '' : inFunction(waker.name)}.`;
  if (wakerWaitedForLock) return `${woken} That thread had itself been waiting for a lock.`;
  const addsSomething = cause && isNamed(cause.name) && cause.name !== waker.name;
  return addsSomething ? `${woken} That thread had spent the time in ${cause.name}.` : woken;
}

/** `range` is the one that was searched. */
export function summaryOf(finding: Omit<Finding, 'summary'>, range: Span): string {
  const clockOf = (timeMs: number) => localTimeIn(range, timeMs) + tenthsOf(timeMs);
  const { kind, pattern, fromMs, untilMs, isOngoing, service, name, weight, usual } = finding;
  const { count = 1, periodMs = 0, signal } = finding;
  const lengthMs = untilMs - fromMs;
  const lasting = isDeath(finding) ? '' : `, for ${durationOf(lengthMs)}`;
  const when = isOngoing ? `Since ${clockOf(fromMs)}` : `At ${clockOf(fromMs)}${lasting}`;
  const where = placeOf(finding);
  const amount = formatValue(weight, unitOf(kind));
  const rateKind = pattern === 'throttled' || pattern === 'starved' ? 'offcpu' : kind;
  const [now, before] = [weight + usual, usual].map((each) => formatRate(rateKind, rateOf(kind, each, lengthMs)));
  const rates =
    usual > weight / 100 ? `${now} against the usual ${before}` : `${now}, where there is usually next to nothing`;
  const more = `${service} ${kind === 'mem' ? `touched ${amount} more new memory` : kind === 'alloc' ? `allocated ${amount} more` : `used ${amount} more CPU`} than usual`;
  const again = count > 1 ? `, and ${count - 1} more of its processes did so by ${clockOf(untilMs)}` : '';
  const place = (preposition: string) => (isNamed(name) ? `${preposition} ${where}` : '');
  const what: Record<Finding['pattern'], string> = {
    burst: `${more} in ${where}: ${rates}`,
    step: `${more} in ${where}: ${rates}`,
    gc: `${more} on collecting garbage: ${rates}`,
    growth: `${service} ${isOngoing ? 'has kept' : 'kept'} ${amount} more, growing steadily by ${formatValue((weight * 60_000) / lengthMs, 'bytes')} a minute, ${KEPT_IN.get(name) ?? `allocated in ${where}`}`,
    stall: `${service} waited ${amount} more than usual${REASON_WORDS[finding.reason ?? ''] ?? ''} in ${where}${count > 1 ? `, ${formatCount(count)} times` : ''}: ${rates}`,
    pileup: `${service} has ${formatCount(count)} more tasks suspended in ${where}, and their number ${isOngoing ? 'grows' : 'grew'} steadily`,
    recurring: `${service} used ${formatValue(weight / count, 'microseconds')} of CPU at once every ${durationOf(periodMs)} in ${where}, ${formatCount(count)} times`,
    throttled: `${service} was held back for ${amount} by its CPU quota${place(' in')}: ${now}`,
    starved: `${service} waited ${amount} more than usual for a CPU${place(' in')}: ${rates}`,
    crash: `${service} died of ${signal}${place(' in')}${again}`,
    oom: `${service} ran out of memory and was killed${place(', after running in')}${again}`,
  };
  return `${when}, ${what[pattern]}.${othersIn(finding)}`;
}

/** The flags of `top`, which are also the viewer's parameters, that show it. */
export function viewOfFinding(finding: Finding): Record<string, string | true | undefined> {
  const { kind, pattern, line, waker, cause } = finding;
  const { fromMs, untilMs } = evidenceSpanOf(finding);
  const service = (pattern === 'starved' && cause?.service) || finding.service;
  const iso = (timeMs: number) => new Date(timeMs).toISOString().replace('.000Z', 'Z');
  return {
    ...{ type: kind, from: iso(fromMs), until: iso(untilMs), service, frames: 'own' },
    lines: line ? true : undefined,
    'hide-idle': hasIdleWaits(kind) || undefined,
    wakers: waker && true,
  };
}

/** The function to light in that view. For a service that was starved, the view is of the one that had the CPUs. */
export const functionInViewOf = ({ pattern, name, cause }: Finding): string =>
  pattern === 'starved' && cause ? cause.name : name;
