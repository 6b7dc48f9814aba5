import { readU64 } from '../base/byte-cursor.js';
import { log } from '../base/log.js';
import { MapEntries } from '../linux/bpf-map.js';
import { runningProgramsEnded } from '../linux/grace-period.js';
import { DROPS, MEASURES, TOTAL, u32, u64 } from '../linux/records.js';
import { RingBuffer } from '../linux/ring-buffer.js';
import type { Kernel } from './kernel.js';

const DROP_MESSAGES: Record<(typeof DROPS)[number], string> = {
  processes_full: 'events are under [lost], as the table of processes was full or busy; raise general.max_processes',
  threads_full: 'waits are under [lost], as the table of threads was full or busy; raise general.max_threads',
  allocations_full: 'allocations are missing from memleak, as too many are live; raise memleak.sample_bytes',
  mapping_changes_full: 'calls of mmap and munmap came too fast to follow, so memleak starts afresh on those mappings',
  times_full: 'events came too fast to log, so they keep their weight but have an earlier time, or no waker',
};

interface Totals {
  weight: number;
  events: number;
}

/** What one side held. */
export interface Side {
  /** The number of the swap that ended it, from 1. */
  number: number;
  stacks: MapEntries;
  counts: MapEntries;
  /** Each measure's total, whether or not it found room in the counts. */
  measured: Totals[];
  /** The records of its log of times, which count from `originMs`. */
  times: Buffer;
  originMs: number;
}

/** The two sides, A and B: the probes fill one while the other is drained. */
export class Sides {
  swaps = 0;
  private readonly dropsSeen = DROPS.map(() => 0);
  private logs?: RingBuffer[];
  private readonly originsMs = [0, 0];

  constructor(private readonly kernel: Kernel) {
    this.setOrigin(0);
  }

  /** Points the probes at the other side, waits until none is still writing to this one, and empties it. */
  async swap(): Promise<Side> {
    const { kernel } = this;
    const side = this.swaps % 2;
    this.setOrigin(1 - side);
    kernel.configure({ epoch: ++this.swaps });
    await runningProgramsEnded();
    const [stacks, counts] = ['stacks', 'counts'].map((name) =>
      kernel.hasCountingMaps ? kernel.map(`${name}_${'ab'[side]}`).take() : new MapEntries(0, 0),
    );
    if (kernel.hasCountingMaps)
      this.logs ??= (['times_a', 'times_b'] as const).map(
        (name) => new RingBuffer(kernel.map(name).fd, kernel.sizes[name]),
      );
    const measured = MEASURES.map((_, measure) => this.measured(side, measure));
    for (const measure of MEASURES.keys()) {
      kernel.map('measured').set(u32(side * MEASURES.length + measure), Buffer.alloc(TOTAL.bytes * kernel.cpus));
    }
    kernel.map('entries').set(u32(side), u64(0));
    this.reportDrops();
    return {
      number: this.swaps,
      stacks,
      counts,
      measured,
      times: this.logs?.[side].take() ?? Buffer.alloc(0),
      originMs: this.originsMs[side],
    };
  }

  close(): void {
    for (const ring of this.logs ?? []) ring.close();
  }

  /** The probes have only the monotonic clock, and the wall clock may have been set since the side was last filled. */
  private setOrigin(side: number): void {
    const [nowNs, nowMs] = [process.hrtime.bigint(), Date.now()];
    this.originsMs[side] = nowMs - (nowMs % 1000);
    this.kernel.configure({ [side === 0 ? 'origin_a_ns' : 'origin_b_ns']: nowNs - BigInt(nowMs % 1000) * 1_000_000n });
  }

  private measured(side: number, measure: number): Totals {
    const perCpu = this.kernel.map('measured').get(u32(side * MEASURES.length + measure), this.kernel.cpus);
    const totals = { weight: 0, events: 0 };
    for (let at = 0; perCpu && at < perCpu.length; at += TOTAL.bytes) {
      totals.weight += readU64(perCpu, at + TOTAL.weight);
      totals.events += readU64(perCpu, at + TOTAL.events);
    }
    return totals;
  }

  private reportDrops(): void {
    for (const [index, cause] of DROPS.entries()) {
      const count = readU64(this.kernel.map('drops').get(u32(index)) ?? u64(0));
      if (count > this.dropsSeen[index])
        log.warn(`${DROP_MESSAGES[cause]} (count: ${count - this.dropsSeen[index]})`, cause);
      this.dropsSeen[index] = count;
    }
  }
}
