import { readU64 } from '../../base/byte-cursor.js';
import { log } from '../../base/log.js';
import { runningProgramsEnded } from '../../linux/grace-period.js';
import { COUNT, COUNT_KEY, DROPS, MEASURES, u32, u64 } from '../../linux/records.js';
import type { CountReader } from '../naming/count-reader.js';
import type { StackTable } from '../naming/stack-table.js';
import type { Kernel } from './kernel.js';

const DROP_MESSAGES: Record<(typeof DROPS)[number], string> = {
  processes_full: 'events are missing, as the table of processes was full or busy; a restart sizes it to the host anew',
  threads_full: 'waits are missing, as there are more threads than at the start; restart to make room',
  allocations_full: 'allocations are missing from memleak, as too many are live; raise memleak.sample_bytes',
};

interface Totals {
  weight: number;
  events: number;
}

/** The two sides, A and B: the probes fill one while the other is drained. */
export class Sides {
  private epoch = 0;
  private readonly dropsSeen = DROPS.map(() => 0);

  constructor(
    private readonly kernel: Pick<Kernel, 'map' | 'configure' | 'cpus'>,
    private readonly stacks: StackTable,
    private readonly counts: CountReader,
  ) {}

  /** Points the probes at the other side. Once this resolves, none is still writing to the idle one. */
  swap(): Promise<void> {
    this.kernel.configure({ epoch: ++this.epoch });
    return runningProgramsEnded();
  }

  /** Empties the idle side. */
  drain(): void {
    const side = (this.epoch + 1) % 2;
    const drained = MEASURES.map((): Totals => ({ weight: 0, events: 0 }));
    this.stacks.load(this.kernel.map(`stacks_${'ab'[side]}`));
    this.kernel.map(`counts_${'ab'[side]}`).drain((keys, keyAt, values, valueAt) => {
      const weight = readU64(values, valueAt + COUNT.weight);
      const events = readU64(values, valueAt + COUNT.events);
      const totals = drained[keys.readUInt32LE(keyAt + COUNT_KEY.measure)];
      totals.weight += weight;
      totals.events += events;
      this.counts.read(keys, keyAt, weight, events);
    });

    for (const [measure, { weight, events }] of drained.entries()) {
      const measured = this.measured(side, measure);
      if (measured.weight > weight) this.counts.readLoss(measure, measured.weight - weight, measured.events - events);
      this.kernel
        .map('measured')
        .set(u32(side * MEASURES.length + measure), Buffer.alloc(COUNT.bytes * this.kernel.cpus));
    }
    this.kernel.map('entries').set(u32(side), u64(0));
    this.reportDrops();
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
