import { readU64 } from '../../base/byte-cursor.js';
import { COUNT_KEY, MEASURES, NAME_BYTES, readText, WALK_ENDS } from '../../linux/records.js';
import type { KindName } from '../../profile/kinds.js';
import type { Sample } from '../../profile/sample.js';
import type { ProcessTable } from '../process-table.js';
import type { StackTable } from './stack-table.js';

const NANOSECONDS = 1 / 1000;
const FIRST_LOSS = WALK_ENDS.indexOf('stacks_full');

/** The kinds that each of the kernel's measures goes into, and its unit in theirs. */
const USES: Record<(typeof MEASURES)[number], { kinds: KindName[]; scale: number }> = {
  cpu: { kinds: ['oncpu'], scale: NANOSECONDS },
  sleep: { kinds: ['offcpu'], scale: NANOSECONDS },
  io: { kinds: ['offcpu', 'io'], scale: NANOSECONDS },
  runqueue: { kinds: ['offcpu'], scale: NANOSECONDS },
  fault: { kinds: ['mem'], scale: 1 },
  allocation: { kinds: ['memleak'], scale: 1 },
};

/** Turns what the kernel counted into samples. */
export class CountReader {
  constructor(
    private readonly processes: ProcessTable,
    private readonly stacks: StackTable,
    readonly onSample: (sample: Sample) => void,
  ) {}

  /** For the `struct count_key` at this offset. `onSample` may take the samples in place of the usual listener. */
  read(bytes: Buffer, at: number, weight: number, events: number, onSample = this.onSample): void {
    const process = this.processes.at(bytes, at + COUNT_KEY.process);
    if (process.isExcluded) return;
    const measure = bytes.readUInt32LE(at + COUNT_KEY.measure);
    const end = bytes.readUInt32LE(at + COUNT_KEY.end);
    const userHash = readU64(bytes, at + COUNT_KEY.user_stack);
    const kernelHash = readU64(bytes, at + COUNT_KEY.kernel_stack);
    const user = this.stacks.get(userHash);
    const kernel = this.stacks.get(kernelHash);
    const thread = readText(bytes, at + COUNT_KEY.thread, NAME_BYTES);
    const isForgotten = (userHash !== 0 && !user) || (kernelHash !== 0 && !kernel);
    const lost = end >= FIRST_LOSS ? WALK_ENDS[end] : isForgotten ? 'stack_forgotten' : undefined;

    const { kinds, scale } = USES[MEASURES[measure]];
    for (const kind of kinds) {
      onSample({
        kind,
        process,
        thread,
        user: lost ? undefined : user,
        kernel: lost ? undefined : kernel,
        cut: lost || end === 0 ? undefined : WALK_ENDS[end],
        lost,
        isInRunqueue: !lost && MEASURES[measure] === 'runqueue',
        weight: weight * scale,
        events,
      });
    }
  }

  /** For weight that was measured, but that found no room in the counts. */
  readLoss(measure: number, weight: number, events: number): void {
    const { kinds, scale } = USES[MEASURES[measure]];
    for (const kind of kinds) this.onSample({ kind, lost: 'counts_full', weight: weight * scale, events });
  }
}
