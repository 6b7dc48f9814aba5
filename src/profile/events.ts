// What happened to services that their stacks do not show.

import type { FunctionRow, ProcessLabels } from './frames.js';

/** A deploy is a start with another executable file than the service last had. Any process may crash or be killed. */
export const EVENT_NAMES = ['start', 'deploy', 'end', 'crash', 'oom'] as const;

/** What a service is said to have done. */
export const EVENT_VERBS = {
  start: 'started',
  deploy: 'was deployed',
  end: 'ended',
  crash: 'crashed',
  oom: 'was killed for memory',
};

export interface ServiceEvent {
  event: (typeof EVENT_NAMES)[number];
  timeMs: number;
  process: ProcessLabels;
  /** The signal that ended the process, if one did, such as `SIGSEGV`. */
  signal?: string;
  /** The innermost frames of the thread that crashed, outermost first. */
  stack?: (FunctionRow & { line: number })[];
}

/** The milliseconds for which a service's threads were ready to run and had no CPU, in bins of time from `fromMs` on. */
export interface CpuWaits {
  /** They are those of one of the processes. */
  process: ProcessLabels;
  fromMs: number;
  binMs: number;
  /** Other threads had the CPUs. */
  queued: number[];
  /** A quota held the threads back. */
  throttled: number[];
}

export interface Events {
  lives: ServiceEvent[];
  cpuWaits: CpuWaits[];
}

export function addEvents(sum: Events, more: Events): Events {
  for (const event of more.lives) sum.lives.push(event);
  for (const waits of more.cpuWaits) sum.cpuWaits.push(waits);
  return sum;
}

export const noEvents = (): Events => ({ lives: [], cpuWaits: [] });

const ROLL_UP_BIN_MS = 60_000;
const MAX_ROLL_UP_EVENTS = 5000;

/**
 * Gives the events as a roll-up keeps them. Waits are by the minute, and of too many events the newest stay, deaths before
 * all others.
 */
export function coarseEvents({ lives, cpuWaits }: Events): Events {
  const byService = new Map<string, CpuWaits>();
  for (const waits of cpuWaits.toSorted((one, other) => one.fromMs - other.fromMs)) {
    const { process, fromMs, binMs } = waits;
    const key = [process.service, process.pod].join('\0');
    const first = {
      process,
      fromMs: fromMs - (fromMs % ROLL_UP_BIN_MS),
      binMs: ROLL_UP_BIN_MS,
      queued: [],
      throttled: [],
    };
    const sum: CpuWaits = byService.get(key) ?? first;
    byService.set(key, sum);
    for (const cause of ['queued', 'throttled'] as const) {
      for (const [index, ms] of waits[cause].entries()) {
        const bin = Math.floor((fromMs + index * binMs - sum.fromMs) / ROLL_UP_BIN_MS);
        while (ms > 0 && sum[cause].length <= bin) sum[cause].push(0);
        if (ms > 0) sum[cause][bin] += ms;
      }
    }
  }
  const isDeath = ({ event }: ServiceEvent) => Number(event === 'crash' || event === 'oom');
  const kept = lives.toSorted((one, other) => isDeath(other) - isDeath(one) || other.timeMs - one.timeMs);
  return { lives: kept.slice(0, MAX_ROLL_UP_EVENTS), cpuWaits: [...byService.values()] };
}
