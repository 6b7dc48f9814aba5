import { readFileSync } from 'node:fs';
import { codeOf } from '../base/errors.js';
import type { BpfLink, BpfProgram } from './bpf-object.js';
import { libc, SYSCALL, SystemError } from './libc.js';

// These are from <linux/perf_event.h>.
const ATTRIBUTES = { bytes: 128, type: 0, size: 4, config: 8, sample_period: 16, flags: 40 } as const;
const PERF_TYPE_SOFTWARE = 1;
const SOFTWARE_EVENTS = { 'cpu-clock': 0, 'page-faults': 2 } as const;
const DISABLED = 1;
const EXCLUDE_IDLE = 1 << 7;
const PERF_FLAG_FD_CLOEXEC = 8;
const PERF_EVENT_IOC_PERIOD = 0x40082404;
const EVERY_PROCESS = -1;
const NO_GROUP = -1;

const perfEventOpen = libc.func(
  'long syscall(long call, void *attributes, long pid, long cpu, long group, long flags)',
);

const ioctl = libc.func('int ioctl(int fd, unsigned long request, void *argument)');

/** A list of CPUs as the kernel prints it, such as `0-3,6`. */
export function parseCpuList(list: string): number[] {
  return list.split(',').flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}

export function onlineCpus(): number[] {
  return parseCpuList(readFileSync('/sys/devices/system/cpu/online', 'latin1').trim());
}

/** Runs a program at a software event, on each online CPU: at every one, until a period is set. */
export class SampledEvent {
  private readonly links = new Map<number, { link: BpfLink; fd: number }>();
  private readonly period = BigUint64Array.of(1n);

  constructor(
    private readonly program: BpfProgram,
    private readonly event: keyof typeof SOFTWARE_EVENTS,
  ) {}

  /** Sets a clock's period, in nanoseconds. Its next tick comes a whole period from now. */
  setPeriod(period: number): void {
    this.period[0] = BigInt(period);
    // This fails only on a CPU that has gone offline.
    for (const { fd } of this.links.values()) ioctl(fd, PERF_EVENT_IOC_PERIOD, this.period);
  }

  /** Starts on the CPUs that do not have the event yet, as they may come and go. */
  followCpus(): void {
    const online = new Set(onlineCpus());
    for (const [cpu, { link }] of this.links) {
      if (online.has(cpu)) continue;
      this.links.delete(cpu);
      void link.close();
    }
    for (const cpu of online) {
      try {
        if (this.links.has(cpu)) continue;
        const fd = this.open(cpu);
        this.links.set(cpu, { link: this.program.attachToPerfEvent(fd), fd });
      } catch (error) {
        if (codeOf(error) !== 'ENODEV') throw error;
      }
    }
  }

  async close(): Promise<void> {
    const links = [...this.links.values()];
    this.links.clear();
    await Promise.all(links.map(({ link }) => link.close()));
  }

  private open(cpu: number): number {
    const attributes = Buffer.alloc(ATTRIBUTES.bytes);
    attributes.writeUInt32LE(PERF_TYPE_SOFTWARE, ATTRIBUTES.type);
    attributes.writeUInt32LE(ATTRIBUTES.bytes, ATTRIBUTES.size);
    attributes.writeUInt32LE(SOFTWARE_EVENTS[this.event], ATTRIBUTES.config);
    attributes.writeBigUInt64LE(this.period[0], ATTRIBUTES.sample_period);
    attributes.writeUInt32LE(DISABLED | EXCLUDE_IDLE, ATTRIBUTES.flags);
    const fd = perfEventOpen(SYSCALL.perf_event_open, attributes, EVERY_PROCESS, cpu, NO_GROUP, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) throw new SystemError(`cannot open a ${this.event} perf event on CPU ${cpu}`);
    return fd;
  }
}
