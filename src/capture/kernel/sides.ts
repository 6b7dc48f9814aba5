import { readU64 } from '../../base/byte-cursor.js';
import { log } from '../../base/log.js';
import type { MapEntries } from '../../linux/bpf-map.js';
import { runningProgramsEnded } from '../../linux/grace-period.js';
import { COUNT, COUNT_KEY, DROPS, MEASURES, u32, u64 } from '../../linux/records.js';
import type { CountReader } from '../naming/count-reader.js';
import type { Kernel } from './kernel.js';

const DROP_MESSAGES: Record<(typeof DROPS)[number], string> = {
  processes_full: 'events are under [lost], as the table of processes was full or busy; raise general.max_processes',
  threads_full: 'waits are under [lost], as the table of threads was full or busy; raise general.max_threads',
  allocations_full: 'allocations are missing from memleak, as too many are live; raise memleak.sample_bytes',
  mapping_changes_full: 'calls of mmap and munmap came too fast to follow, so memleak starts afresh on those mappings',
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
  /** By measure: everything measured, whether or not it found room in the counts. */
  measured: Totals[];
}

/** Hands over a side's counts, and as lost whatever they lack of what was measured. */
export function readCounts({ counts, measured }: Side, reader: CountReader): void {
  const left = measured.map((totals) => ({ ...totals }));
  counts.forEach((keys, keyAt, values, valueAt) => {
    const weight = readU64(values, valueAt + COUNT.weight);
    const events = readU64(values, valueAt + COUNT.events);
    const totals = left[keys.readUInt32LE(keyAt + COUNT_KEY.measure)];
    totals.weight -= weight;
    totals.events -= events;
    reader.read(keys, keyAt, weight, events);
  });
  for (const [measure, { weight, events }] of left.entries()) if (weight > 0) reader.readLoss(measure, weight, events);
}

/** The two sides, A and B: the probes fill one while the other is drained. */
export class Sides {
  swaps = 0;
  private readonly dropsSeen = DROPS.map(() => 0);

  constructor(private readonly kernel: Pick<Kernel, 'map' | 'configure' | 'cpus'>) {}

  /** Points the probes at the other side, waits until none is still writing to this one, and empties it. */
  async swap(): Promise<Side> {
    const { kernel } = this;
    const side = this.swaps % 2;
    kernel.configure({ epoch: ++this.swaps });
    await runningProgramsEnded();
    const [stacks, counts] = ['stacks', 'counts'].map((name) => kernel.map(`${name}_${'ab'[side]}`).take());
    const measured = MEASURES.map((_, measure) => this.measured(side, measure));
    for (const measure of MEASURES.keys()) {
      kernel.map('measured').set(u32(side * MEASURES.length + measure), Buffer.alloc(COUNT.bytes * kernel.cpus));
    }
    kernel.map('entries').set(u32(side), u64(0));
    this.reportDrops();
    return { number: this.swaps, stacks, counts, measured };
  }

  private measured(side: number, measure: number): Totals {
    const perCpu = this.kernel.map('measured').get(u32(side * MEASURES.length + measure), this.kernel.cpus);
    const totals = { weight: 0, events: 0 };
    for (let at = 0; perCpu && at < perCpu.length; at += COUNT.bytes) {
      totals.weight += readU64(perCpu, at + COUNT.weight);
      totals.events += readU64(perCpu, at + COUNT.events);
    }
    return totals;
  }

  private reportDrops(): void {
    for (const [index, cause] of DROPS.entries()) {
      const count = readU64(this.kernel.map('drops').get(u32(index)) ?? u64(0));
      if (count > this.dropsSeen[index]) log.warn(`${count - this.dropsSeen[index]} ${DROP_MESSAGES[cause]}`, cause);
      this.dropsSeen[index] = count;
    }
  }
}
