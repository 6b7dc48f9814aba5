import { rowOfText } from '../../profile/frames.js';
import type { KindName } from '../../profile/kinds.js';
import { localClock } from '../../profile/local-time.js';
import type { Span } from '../../profile/profile.js';
import { formatRate, formatValue, rateOf, unitOf } from '../../profile/units.js';

export interface Finding extends Span {
  kind: KindName;
  pattern: 'burst' | 'step' | 'stall' | 'growth';
  /** It had not ended when the range did. */
  isOngoing: boolean;
  service: string;
  /** The function's frame. */
  name: string;
  /** Beyond the usual, in the kind's unit. */
  weight: number;
  /** What would have been usual in that time. */
  usual: number;
  file?: string;
  line?: number;
  /** For a cause such as `[timer]`, both are that. */
  waker?: { service: string; name: string };
  summary: string;
}

const clockOf = (timeMs: number): string =>
  localClock(timeMs) + (timeMs % 1000 >= 100 && timeMs % 100 === 0 ? `.${(timeMs % 1000) / 100}` : '');

function durationOf(ms: number): string {
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  return ms < 7200_000 ? `${Math.round(ms / 60_000)} minutes` : `${Math.round(ms / 3600_000)} hours`;
}

export function summaryOf(finding: Omit<Finding, 'summary'>): string {
  const { kind, pattern, fromMs, untilMs, isOngoing, service, name, weight, usual, file, line, waker } = finding;
  const lengthMs = untilMs - fromMs;
  const when = isOngoing ? `Since ${clockOf(fromMs)}` : `At ${clockOf(fromMs)}, for ${durationOf(lengthMs)}`;
  const where = line ? `${rowOfText(name).name} at ${file}:${line}` : name;
  const amount = formatValue(weight, unitOf(kind));
  const [now, before] = [weight + usual, usual].map((each) => formatRate(kind, rateOf(kind, each, lengthMs)));
  const rates =
    usual > weight / 100 ? `${now} against the usual ${before}` : `${now}, where there is usually next to nothing`;
  const what = {
    growth: `${service} ${isOngoing ? 'has kept' : 'kept'} ${amount} more, growing steadily by ${formatValue((weight * 60_000) / lengthMs, 'bytes')} a minute, allocated in ${where}`,
    stall: `${service} waited ${amount} more than usual in ${where}: ${rates}`,
    other: `${service} ${kind === 'mem' ? `touched ${amount} more new memory` : `used ${amount} more CPU`} than usual in ${where}: ${rates}`,
  };
  const woken =
    waker &&
    (waker.name === waker.service
      ? ` It was woken by ${waker.name}.`
      : ` It was woken by ${waker.service}, in ${waker.name}.`);
  return `${when}, ${what[pattern === 'growth' || pattern === 'stall' ? pattern : 'other']}.${woken ?? ''}`;
}

/** The flags of `top`, which are also the viewer's parameters, that show it. */
export function viewOfFinding({
  kind,
  fromMs,
  untilMs,
  service,
  line,
  waker,
}: Finding): Record<string, string | true | undefined> {
  const iso = (timeMs: number) => new Date(timeMs).toISOString().replace('.000Z', 'Z');
  return {
    ...{ type: kind, from: iso(fromMs), until: iso(untilMs), service, frames: 'own' },
    lines: line ? true : undefined,
    'hide-idle': kind === 'offcpu' || undefined,
    wakers: waker && true,
  };
}
