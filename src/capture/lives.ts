// Turns the starts and the ends of the processes that have been sampled into services' events.

import { constants, uptime } from 'node:os';
import { LRUCache } from 'lru-cache';
import type { ServiceEvent } from '../profile/events.js';
import type { Process } from '../targets/process-table.js';

/** A process that lives less long is a command, and not a service. */
const MIN_LIFE_MS = 10_000;
/** Outside units and containers, so is one that has done next to no work, such as `sleep`. */
const MIN_SAMPLES = 5;
/** These must match bpf/exits.bpf.c. */
const CRASH_SIGNALS = ['SIGILL', 'SIGTRAP', 'SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGSEGV', 'SIGSYS'];
/** One aggregation keeps at most this many events for each service, and this many in all. */
const MAX_EVENTS = { service: 16, all: 256 };
const MAX_SERVICES = 4096;
/**
 * The uptime counts hundredths of a second, so the time of the boot seems to move by that much. Following it could put a
 * service's new start before the end of its old process, since the two are noted in different drains.
 */
const BOOT_JITTER_MS = 50;

/** How a process ended. */
export interface Ending {
  /** When the process ended, counted from the boot. */
  timeNs: number;
  /** The status as `wait` gives it. */
  status: number;
  isOutOfMemory: boolean;
}

/** A worker, or a command that a service runs, is no start of that service. */
function leadsService({ place, origin, samples }: Process): boolean {
  if (!origin?.version) return false;
  if (place.unit ?? place.container) return !origin.hasParentsCgroups;
  return samples >= MIN_SAMPLES && !(origin.hasParentsCgroups && origin.hasParentsProgram);
}

const beganNsOf = (process: Process): number => process.origin?.beganNs ?? process.startedNs;

export class Lives {
  private readonly beganNs = uptime() * 1e9;
  /** The processes whose starts have been dealt with. */
  private readonly settled = new WeakSet<Process>();
  private readonly endings = new Map<Process, Ending>();
  private readonly lastStacks = new WeakMap<Process, ServiceEvent['stack']>();
  /** The executable file that each service last started with. */
  private readonly versions = new LRUCache<string, number>({ max: MAX_SERVICES });
  private events: ServiceEvent[] = [];
  private bootMs = 0;

  ended(process: Process, ending: Ending): void {
    this.endings.set(process, ending);
  }

  /** Notes a crash's stack. If several threads fault at once, the first counts. */
  crashed(process: Process, stack: ServiceEvent['stack']): void {
    if (!this.lastStacks.has(process)) this.lastStacks.set(process, stack);
  }

  /** Follows each drain, which has read all samples from before `untilNs`, and comes before any process is forgotten. */
  update(processes: Iterable<Process>, gone: Process[], untilNs: number): void {
    const readMs = Date.now() - 1000 * uptime();
    if (Math.abs(readMs - this.bootMs) > BOOT_JITTER_MS) this.bootMs = readMs;
    const { bootMs } = this;
    const note = (event: ServiceEvent['event'], process: Process, timeNs: number, more?: Partial<ServiceEvent>) => {
      const { labels } = process;
      const isFull =
        this.events.length >= MAX_EVENTS.all ||
        this.events.filter((other) => other.process.service === labels.service).length >= MAX_EVENTS.service;
      if (!isFull) this.events.push({ event, timeMs: Math.round(bootMs + timeNs / 1e6), process: labels, ...more });
    };
    // A process that was first sampled while it ended has left no time of its end.
    const untimed = new Set(gone.filter((process) => !this.endings.has(process)));
    const isService = (process: Process) =>
      leadsService(process) &&
      !untimed.has(process) &&
      (this.endings.get(process)?.timeNs ?? untilNs) - beganNsOf(process) >= MIN_LIFE_MS * 1e6;
    const isWanted = (process: Process) => !process.isExcluded && !process.isOurs && !process.isKernelThread;

    for (const process of processes) {
      if (this.settled.has(process) || process.isReplacedByExec || !isWanted(process) || !isService(process)) continue;
      this.settled.add(process);
      const [{ service }, version = 0] = [process.labels, process.origin?.version];
      const before = this.versions.get(service) ?? version;
      this.versions.set(service, version);
      if (beganNsOf(process) > this.beganNs) note(before === version ? 'start' : 'deploy', process, beganNsOf(process));
    }
    for (const [process, { timeNs, status, isOutOfMemory }] of this.endings) {
      if (timeNs > untilNs) continue;
      const signal = Object.entries(constants.signals).find(([, number]) => number === (status & 0x7f))?.[0];
      const hasCrashed = CRASH_SIGNALS.includes(signal ?? '');
      const stack = hasCrashed ? this.lastStacks.get(process) : undefined;
      if (isWanted(process)) {
        if (isOutOfMemory || hasCrashed) note(isOutOfMemory ? 'oom' : 'crash', process, timeNs, { signal, stack });
        if (isService(process)) note('end', process, timeNs, { signal });
      }
      this.endings.delete(process);
    }
  }

  take(): ServiceEvent[] {
    return this.events.splice(0);
  }
}
