import { readU64 } from '../base/byte-cursor.js';
import { COUNT, COUNT_KEY, MEASURES, NAME_BYTES, readText, WALK_ENDS } from '../linux/records.js';
import type { KindName } from '../profile/kinds.js';
import type { Runner, Sample } from '../profile/sample.js';
import type { ProcessTable } from '../targets/process-table.js';
import { Rechecks } from './rechecks.js';
import type { Side } from './sides.js';
import type { StackTable } from './stack-table.js';
import { TimeLog } from './time-log.js';
import { TIMER, wakerOf } from './waker-causes.js';

const NANOSECONDS = 1 / 1000;
const FIRST_LOSS = WALK_ENDS.indexOf('stacks_full');
const WAKER = MEASURES.indexOf('waker');

/** The kinds that each of the kernel's measures goes into, and its unit in theirs. */
const USES: Record<(typeof MEASURES)[number], { kinds: KindName[]; scale: number }> = {
  cpu: { kinds: ['oncpu'], scale: NANOSECONDS },
  sleep: { kinds: ['offcpu'], scale: NANOSECONDS },
  io: { kinds: ['offcpu', 'io'], scale: NANOSECONDS },
  runqueue: { kinds: ['offcpu'], scale: NANOSECONDS },
  fault: { kinds: ['mem'], scale: 1 },
  allocation: { kinds: ['memleak'], scale: 1 },
  waker: { kinds: [], scale: 0 },
};

const weightAt = (counts: Buffer, at: number) =>
  readU64(counts, at + COUNT.weight) + readU64(counts, at + COUNT.stretched_weight);

/** Turns what the kernel counted into samples. */
export class CountReader {
  /** A waker's is taken whatever the settings say. */
  keepsKernelStacks = true;
  private readonly rechecks = new Rechecks();

  constructor(
    private readonly processes: ProcessTable,
    private readonly stacks: StackTable,
    readonly onSample: (sample: Sample) => void,
  ) {}

  /** Hands over a side's counts, and as lost whatever they lack of what was measured. */
  readSide(side: Side): void {
    const times = new TimeLog(side.times, side.originMs);
    const wakerWithId = times.hasWaits ? this.wakersIn(side) : undefined;
    const left = side.measured.map((totals) => ({ ...totals }));
    side.counts.forEach((keys, keyAt, values, at) => {
      const [weight, events] = [weightAt(values, at), readU64(values, at + COUNT.events)];
      const totals = left[keys.readUInt16LE(keyAt + COUNT_KEY.measure)];
      totals.weight -= weight;
      totals.events -= events;
      const waits =
        wakerWithId && times.waitsOf(values, at).map((wait) => ({ ...wait, waker: wakerWithId(wait.waker) }));
      const when = { moments: times.momentsOf(values, at), longWaits: waits?.length ? waits : undefined };
      this.read(keys, keyAt, weight, events, this.onSample, when);
    });
    for (const [measure, { weight, events }] of left.entries()) {
      const { kinds, scale } = USES[MEASURES[measure]];
      if (weight > 0)
        for (const kind of kinds) this.onSample({ kind, lost: 'counts_full', weight: weight * scale, events });
    }
  }

  /** For each module whose lines are yet to be read, the greatest share of any measure that lacks them. */
  provisionalSharesOf({ counts, measured }: Side): Map<string | undefined, number> {
    const byModule = new Map<string | undefined, number[]>();
    counts.forEach((keys, keyAt, values, at) => {
      const [hash, measure] = [
        readU64(keys, keyAt + COUNT_KEY.user_stack),
        keys.readUInt16LE(keyAt + COUNT_KEY.measure),
      ];
      if (!this.stacks.isProvisional(hash)) return;
      for (const module of this.stacks.provisionalModules(hash)) {
        const shares = byModule.get(module) ?? measured.map(() => 0);
        shares[measure] += weightAt(values, at) / (measured[measure].weight || 1);
        byModule.set(module, shares);
      }
    });
    return new Map([...byModule].map(([module, shares]) => [module, Math.max(...shares)]));
  }

  /** For the `struct count_key` at this offset. `onSample` may take the samples in place of the usual listener. */
  read(
    bytes: Buffer,
    at: number,
    weight: number,
    events: number,
    onSample = this.onSample,
    when?: Pick<Sample, 'moments' | 'longWaits'>,
  ): void {
    const measure = MEASURES[bytes.readUInt16LE(at + COUNT_KEY.measure)];
    const { kinds, scale } = USES[measure];
    const runner = kinds.length > 0 ? this.runnerAt(bytes, at) : undefined;
    if (!runner) return;
    const { process, thread, user, kernel, cut, lost } = runner;
    const longWaits = when?.longWaits && this.rechecks.joined(when.longWaits, user);
    for (const kind of kinds) {
      onSample({
        kind,
        process,
        thread,
        user,
        kernel,
        cut,
        lost,
        threadId: bytes.readUInt32LE(at + COUNT_KEY.thread_id),
        moments: when?.moments,
        longWaits,
        isInRunqueue: !lost && measure === 'runqueue',
        isProvisional:
          this.stacks.hasProvisional && this.stacks.isProvisional(readU64(bytes, at + COUNT_KEY.user_stack)),
        weight: weight * scale,
        events,
      });
    }
  }

  /** Nothing for an excluded process. */
  private runnerAt(bytes: Buffer, at: number): Runner | undefined {
    const process = this.processes.at(bytes, at + COUNT_KEY.process);
    if (process.isExcluded) return undefined;
    const end = bytes.readUInt16LE(at + COUNT_KEY.end);
    const userHash = readU64(bytes, at + COUNT_KEY.user_stack);
    const kernelHash = readU64(bytes, at + COUNT_KEY.kernel_stack);
    const user = this.stacks.get(userHash);
    const kernel = this.stacks.get(kernelHash);
    const thread = readText(bytes, at + COUNT_KEY.thread, NAME_BYTES);
    const isForgotten = (userHash !== 0 && !user) || (kernelHash !== 0 && !kernel);
    const lost = end >= FIRST_LOSS ? WALK_ENDS[end] : isForgotten ? 'stack_forgotten' : undefined;
    if (lost) return { process, thread, user: undefined, kernel: undefined, cut: undefined, lost };
    return { process, thread, user, kernel, cut: end === 0 ? undefined : WALK_ENDS[end], lost };
  }

  private wakersIn({ counts }: Side): (id: number) => Runner {
    const wakers = new Map([[0, TIMER]]);
    counts.forEach((keys, keyAt, values, at) => {
      if (keys.readUInt16LE(keyAt + COUNT_KEY.measure) !== WAKER) return;
      const isTarget = readU64(keys, keyAt + COUNT_KEY.process) !== 0;
      const running = (isTarget && this.runnerAt(keys, keyAt)) || {
        kernel: this.stacks.get(readU64(keys, keyAt + COUNT_KEY.kernel_stack)),
      };
      wakers.set(values.readUInt32LE(at + COUNT.id), wakerOf(running, this.keepsKernelStacks));
    });
    return (id) => wakers.get(id) ?? wakerOf(undefined, false);
  }
}
