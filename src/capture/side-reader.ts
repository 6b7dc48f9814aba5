import { ascendingOrder } from '../base/ascending-order.js';
import { readU64 } from '../base/byte-cursor.js';
import { joinHalves } from '../base/typed-arrays.js';
import { COUNT, COUNT_KEY, MEASURES, NAME_BYTES, readText, SAMPLE_FLAG, TICK_NS, WALK_ENDS } from '../linux/records.js';
import type { FrameTable } from '../profile/frame-table.js';
import { LOST, TIMER } from '../profile/frames.js';
import type { KindName } from '../profile/kinds.js';
import type { Sample, Stack } from '../profile/sample.js';
import type { CodeFile } from '../symbolize/code-file.js';
import { RAW, STATE } from '../symbolize/frame-cache.js';
import { causeOf, type Symbolizer } from '../symbolize/symbolizer.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import { CpuWaitCounter } from './cpu-waits.js';
import { Lives } from './lives.js';
import { Rechecks } from './rechecks.js';
import { type SideSamples, TICK } from './sample-ring.js';
import type { Segments } from './segments.js';
import type { Side } from './sides.js';
import { StackBuilder, type StoredStacks } from './stack-builder.js';
import { TimeLog } from './time-log.js';
import { wakerOf } from './waker-causes.js';

const NANOSECONDS = 1 / 1000;
const FIRST_LOSS = WALK_ENDS.indexOf('stacks_full');
const [CPU, WAKER] = [MEASURES.indexOf('cpu'), MEASURES.indexOf('waker')];
const MAX_CRASH_FRAMES = 64;
const NO_FRAMES = new Int32Array(0);

/** The kinds that each of the kernel's measures goes into, and its unit in theirs. */
const USES: Record<(typeof MEASURES)[number], { kinds: KindName[]; scale: number }> = {
  cpu: { kinds: ['oncpu'], scale: NANOSECONDS },
  sleep: { kinds: ['offcpu'], scale: NANOSECONDS },
  io: { kinds: ['offcpu', 'io'], scale: NANOSECONDS },
  runqueue: { kinds: ['offcpu'], scale: NANOSECONDS },
  fault: { kinds: ['mem'], scale: 1 },
  allocation: { kinds: ['memleak'], scale: 1 },
  heap: { kinds: ['alloc'], scale: 1 },
  waker: { kinds: [], scale: 0 },
};

const weightAt = (counts: Buffer, at: number) =>
  readU64(counts, at + COUNT.weight) + readU64(counts, at + COUNT.stretched_weight);
const weightOfTick = (ticks: Int32Array, at: number) =>
  joinHalves(ticks[at + TICK.weightLow], ticks[at + TICK.weightHigh]);

/**
 * A thread's stacks have much in common, so they are stored in fewer bytes one after another. Each thread's ticks stay in
 * the order of time.
 */
function ticksByThread({ ticks }: SideSamples): Uint32Array {
  const threadIds = new Uint32Array(ticks.length / TICK.words);
  for (let at = 0; at < ticks.length; at += TICK.words) threadIds[at / TICK.words] = ticks.values[at + TICK.threadId];
  return ascendingOrder(threadIds);
}

/** Turns a side's on-CPU ticks and its counts into samples, once their frames have names. */
export class SideReader {
  /** A waker's kernel stack is taken whatever the settings say. */
  keepsKernelStacks = true;
  readonly lives = new Lives();
  readonly cpuWaits = new CpuWaitCounter();
  private readonly rechecks = new Rechecks();
  private readonly stack = new StackBuilder();

  constructor(
    private readonly processes: ProcessTable,
    private readonly symbolizer: Symbolizer,
    private readonly stored: StoredStacks,
    readonly onSample: (sample: Sample) => void,
  ) {}

  /** The table that the samples' frames are in. */
  get frames(): FrameTable {
    return this.symbolizer.cache.frames;
  }

  /** Tells the symbolizer which frames a side needs. */
  load(side: Side, samples: SideSamples): void {
    samples.segments.forEachSampledEntry(
      (entry, process) => process?.isExcluded || this.symbolizer.need(entry, process),
    );
    this.stored.load(side);
  }

  /** Hands over a side's samples, and as lost whatever they lack of what was measured. */
  readSide(side: Side, samples: SideSamples): void {
    const left = side.measured.map((totals) => ({ ...totals }));
    const [ticks, order] = [samples.ticks.values, ticksByThread(samples)];
    for (let index = 0, { length } = order; index < length; index++) {
      const at = TICK.words * order[index];
      left[CPU].weight -= weightOfTick(ticks, at);
      left[CPU].events -= ticks[at + TICK.events];
      this.readTick(samples, at, side.originMs);
    }
    const times = new TimeLog(side.times, side.originMs);
    const wakerWithId = times.hasWaits ? this.wakersIn(side) : undefined;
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
      const lost = measure === CPU ? 'stacks_full' : 'counts_full';
      if (weight > 0)
        for (const kind of kinds) this.onSample({ kind, frames: NO_FRAMES, lost, weight: weight * scale, events });
    }
  }

  /** For each file whose lines are yet to be read, the greatest share of any measure that lacks them. */
  sharesLackingLines({ counts, measured }: Side, { ticks, segments }: SideSamples): Map<CodeFile, number> {
    const byFile = new Map<CodeFile, number[]>();
    const files = new Set<CodeFile>();
    const endStack = (measure: number, weight: number) => {
      if (files.size === 0) return;
      for (const file of files) {
        const shares = byFile.get(file) ?? measured.map(() => 0);
        shares[measure] += weight / (measured[measure].weight || 1);
        byFile.set(file, shares);
      }
      files.clear();
    };
    for (let at = 0; at < ticks.length; at += TICK.words) {
      this.addFilesLackingLines(files, segments, ticks.values[at + TICK.user]);
      // A crash has only this one stack, so its lines cannot wait.
      endStack(CPU, ticks.values[at + TICK.flags] & SAMPLE_FLAG.is_fatal ? Infinity : weightOfTick(ticks.values, at));
    }
    counts.forEach((keys, keyAt, values, at) => {
      this.stored.forEachSegment(readU64(keys, keyAt + COUNT_KEY.user_stack), (own, segment) =>
        this.addFilesLackingLines(files, own, segment),
      );
      endStack(keys.readUInt16LE(keyAt + COUNT_KEY.measure), weightAt(values, at));
    });
    return new Map([...byFile].map(([file, shares]) => [file, Math.max(...shares)]));
  }

  /**
   * Hands over the samples of the `struct count_key` at this offset. `onSample` may take the samples in place of the usual
   * listener.
   */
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
    const stack = kinds.length > 0 ? this.stackAt(bytes, at) : undefined;
    if (!stack) return;
    const longWaits = when?.longWaits && this.rechecks.joined(when.longWaits, stack.frames, this.frames);
    for (const kind of kinds) {
      const sample = this.sampleOf(kind, stack, weight * scale, events, when?.moments);
      sample.longWaits = longWaits;
      sample.isInRunqueue = !stack.lost && measure === 'runqueue';
      onSample(sample);
    }
  }

  /** Gives the entry of a `struct frame` in a file, and has it named with the side's own. */
  needFrame(frame: Int32Array, process: Process): number {
    const entry = this.symbolizer.cache.entryFor(frame, 0, process, 0, 0);
    this.symbolizer.need(entry, process);
    return entry;
  }

  /** Gives a sample with no weight yet. The entries come innermost first, and `isRepeat` may leave one out by its frames. */
  sampleOfEntries(
    kind: KindName,
    process: Process,
    entries: number[],
    isRepeat?: (run: Int32Array, callee: Int32Array, lacksLines: boolean) => boolean,
  ): Sample {
    const { cache } = this.symbolizer;
    const runs = entries.map((entry) => {
      this.stack.reset();
      this.stack.addEntry(cache, entry);
      return this.stack.ids.view().slice();
    });
    this.stack.reset();
    for (let depth = entries.length - 1; depth >= 0; depth--) {
      const lacksLines = (cache.stateOf(entries[depth]) & STATE.lacksLines) !== 0;
      if (depth === 0 || !isRepeat?.(runs[depth], runs[depth - 1], lacksLines))
        this.stack.addEntry(cache, entries[depth]);
    }
    return this.sampleOf(kind, this.builtStack(process, '', 0), 0, 0, undefined);
  }

  private addFilesLackingLines(files: Set<CodeFile>, segments: Segments, segment: number): void {
    const { cells, width } = this.symbolizer.cache.table;
    const { values } = segments.words;
    for (let at = segments.startOf(segment), end = at + segments.lengthOf(segment); at < end; at++) {
      const file = cells[width * values[at] + RAW.state] & STATE.lacksLines && this.symbolizer.fileOf(values[at]);
      if (file) files.add(file);
    }
  }

  private readTick({ ticks, segments, threads }: SideSamples, at: number, originMs: number): void {
    const { values } = ticks;
    const { cache } = this.symbolizer;
    const process = segments.processOf(values[at + TICK.user]);
    if (process?.isExcluded) return;
    this.stack.reset();
    this.stack.add(cache, segments, values[at + TICK.user]);
    if (values[at + TICK.kernel] !== 0) this.stack.add(cache, segments, values[at + TICK.kernel]);
    const thread = values[at + TICK.thread] === 0 ? '' : threads.textOf(values[at + TICK.thread]);
    const stack = this.builtStack(process, thread, values[at + TICK.end]);
    if (values[at + TICK.flags] & SAMPLE_FLAG.is_fatal) {
      const rowOf = (id: number) => ({ ...this.frames.rowOf(id), line: this.frames.lineOf(id) });
      if (process) this.lives.crashed(process, Array.from(stack.frames.subarray(-MAX_CRASH_FRAMES), rowOf));
      return;
    }
    const moments = [originMs + (values[at + TICK.slot] * TICK_NS) / 1e6, 1];
    if (process && !process.isOurs) {
      process.samples++;
      const threadId = values[at + TICK.threadId];
      this.cpuWaits.add(process, threadId, moments[0], values[at + TICK.queuedUs], values[at + TICK.throttledUs]);
    }
    const sample = this.sampleOf(
      'oncpu',
      stack,
      weightOfTick(values, at) * NANOSECONDS,
      values[at + TICK.events],
      moments,
    );
    sample.threadId = values[at + TICK.threadId];
    this.onSample(sample);
  }

  /**
   * Makes a sample of the stack that was built last. Every sample has every field, so that the code that reads them sees
   * one shape.
   */
  private sampleOf(
    kind: KindName,
    { process, thread, frames, cut, lost }: Stack,
    weight: number,
    events: number,
    moments: number[] | undefined,
  ): Sample {
    const { stack } = this;
    return {
      kind,
      process,
      thread,
      frames,
      cut,
      lost,
      weight,
      events,
      moments,
      threadId: 0,
      longWaits: undefined,
      isInRunqueue: false,
      lacksLines: (stack.states & STATE.lacksLines) !== 0,
      unnamedFrames: stack.hasUnnamed ? stack.unnamedFrames : undefined,
      unnamed: causeOf(stack.lastState),
    };
  }

  private builtStack(process: Process | undefined, thread: string, end: number, isKnown = true): Stack {
    const lost = end >= FIRST_LOSS ? WALK_ENDS[end] : isKnown ? undefined : 'stack_forgotten';
    if (lost) this.stack.reset();
    return {
      process,
      thread,
      frames: this.stack.ids.view(),
      cut: lost || end === 0 ? undefined : WALK_ENDS[end],
      lost,
    };
  }

  /** Gives nothing for an excluded process. */
  private stackAt(bytes: Buffer, at: number): Stack | undefined {
    const process = this.processes.at(bytes, at + COUNT_KEY.process);
    if (process.isExcluded) return undefined;
    this.stack.reset();
    const isKnown =
      this.stored.addTo(this.stack, readU64(bytes, at + COUNT_KEY.user_stack)) &&
      this.stored.addTo(this.stack, readU64(bytes, at + COUNT_KEY.kernel_stack));
    const thread = readText(bytes, at + COUNT_KEY.thread, NAME_BYTES);
    return this.builtStack(process, thread, bytes.readUInt16LE(at + COUNT_KEY.end), isKnown);
  }

  private wakersIn({ counts }: Side): (id: number) => Stack | string {
    const wakers = new Map<number, Stack | string>([[0, TIMER]]);
    counts.forEach((keys, keyAt, values, at) => {
      if (keys.readUInt16LE(keyAt + COUNT_KEY.measure) !== WAKER) return;
      let running = readU64(keys, keyAt + COUNT_KEY.process) !== 0 ? this.stackAt(keys, keyAt) : undefined;
      if (!running) {
        this.stack.reset();
        this.stored.addTo(this.stack, readU64(keys, keyAt + COUNT_KEY.kernel_stack));
        running = { frames: this.stack.ids.view() };
      }
      wakers.set(values.readUInt32LE(at + COUNT.id), wakerOf(running, this.frames, this.keepsKernelStacks));
    });
    return (id) => wakers.get(id) ?? LOST;
  }
}
