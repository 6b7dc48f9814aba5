import { dataViewOf, StringTable } from '../base/hash-tables.js';
import type { Pending } from '../base/pending.js';
import { IntList } from '../base/typed-arrays.js';
import { FRAME, NAME_BYTES, SAMPLE_FLAG, SAMPLE_RECORD } from '../linux/records.js';
import { RingBuffer } from '../linux/ring-buffer.js';
import type { ProcessCode } from '../symbolize/process-code.js';
import { runtimeFrameAt } from '../symbolize/runtime-code.js';
import type { Symbolizer } from '../symbolize/symbolizer.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import type { DeferredWalks } from './deferred-walks.js';
import type { Kernel } from './kernel.js';
import { type AddedStack, type RawStack, Segments } from './segments.js';

/** A side that holds this much asks for an early swap. */
const CROWDED_BYTES = 4 << 20;

/** A thread's stack shares most of its callers with its last. Threads are told apart for that by the low bits of their ids. */
const THREAD_GROUPS = 256;

/** The words of a sample. `thread` is an index into the side's thread names, and `user` and `kernel` are segments. */
export const TICK = {
  thread: 0,
  threadId: 1,
  end: 2,
  slot: 3,
  weightLow: 4,
  weightHigh: 5,
  events: 6,
  user: 7,
  kernel: 8,
  flags: 9,
  queuedUs: 10,
  throttledUs: 11,
  words: 12,
};

/** The on-CPU samples of one side. */
export class SideSamples {
  readonly ticks = new IntList();
  readonly segments = new Segments(CROWDED_BYTES);
  readonly threads = new StringTable();
  hasCrash = false;
}

/** Takes on-CPU samples out of the kernel's ring as they come, and keeps each frame as its entry in the frame cache. */
export class SampleRing {
  private readonly ring: RingBuffer;
  private readonly view: DataView;
  private timer?: NodeJS.Timeout;
  private isClosed = false;
  /** The sides that are being filled or wait for their drain, by the number of swaps before them. */
  private readonly sides = new Map<number, SideSamples>();
  /** For the reading under way, this holds the last user stack of each group of threads. */
  private readonly lastStacks = new Array<AddedStack | undefined>(THREAD_GROUPS).fill(undefined);

  constructor(
    kernel: Kernel,
    private readonly processes: ProcessTable,
    private readonly processCode: ProcessCode,
    private readonly symbolizer: Symbolizer,
    private readonly deferred: DeferredWalks,
    private readonly listener: { beforeReading(): void; onCrowding(): void },
  ) {
    this.ring = new RingBuffer(kernel.map('samples').fd, kernel.sizes.samples);
    this.view = dataViewOf(this.ring.data);
    this.readLater();
  }

  read(): void {
    this.ring.read(this.add);
  }

  /** Follows the swap that ended a side, and gives all its samples. */
  take(swap: number): SideSamples {
    this.ring.readAllBegun(this.add);
    return this.sideOf(swap - 1);
  }

  /** Gives the rest of their stacks to the samples of a side that came before their files' tables. */
  finishWalks(swap: number, timeout: Pending): Promise<void> {
    return this.deferred.finish(swap - 1, timeout);
  }

  /** Follows a side's drain. */
  release(swap: number): void {
    this.sides.delete(swap - 1);
  }

  renumber(copy: (entry: number) => number): void {
    for (const { segments } of this.sides.values()) segments.renumber(copy);
  }

  /** Reads the ring now, and works out anew when to do so next. A process whose runtime has just been found may need that sooner. */
  readOnSchedule(): void {
    clearTimeout(this.timer);
    if (this.isClosed) return;
    this.listener.beforeReading();
    this.read();
    this.readLater();
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
    this.ring.close();
  }

  private readLater(): void {
    this.timer = setTimeout(() => this.readOnSchedule(), this.processCode.readDueCode()).unref();
  }

  private sideOf(epoch: number): SideSamples {
    let side = this.sides.get(epoch);
    if (!side) {
      side = new SideSamples();
      this.sides.set(epoch, side);
    }
    return side;
  }

  private defer(record: Buffer, tick: number, process: Process): void {
    const [epoch, flags] = [record.readUInt32LE(SAMPLE_RECORD.epoch), record.readUInt32LE(SAMPLE_RECORD.flags)];
    const { ticks, segments } = this.sideOf(epoch);
    this.deferred.addSample(record, (frames, end) => {
      const words = new Int32Array(frames.buffer, frames.byteOffset, frames.length / 4);
      const stack = { words, at: 0, length: frames.length / FRAME.bytes, process, flags, side: epoch + 1 };
      ticks.values[tick + TICK.user] = segments.addSampled(this.symbolizer.cache, stack);
      ticks.values[tick + TICK.end] = end;
    });
  }

  private addUserStack(segments: Segments, stack: RawStack, threadId: number): number {
    const group = threadId & (THREAD_GROUPS - 1);
    const segment = segments.addSampled(this.symbolizer.cache, stack, this.lastStacks[group]);
    this.lastStacks[group] = { stack, segment };
    return segment;
  }

  private readonly add = (at: number, length: number, index: number): void => {
    const { data, words } = this.ring;
    const { cache } = this.symbolizer;
    if (index === 0) this.lastStacks.fill(undefined);
    const field = (offset: number) => words[(at + offset) >> 2];
    const epoch = field(SAMPLE_RECORD.epoch);
    const flags = field(SAMPLE_RECORD.flags);
    const process = this.processes.at(data, at + SAMPLE_RECORD.process);
    if (flags & (SAMPLE_FLAG.is_page | SAMPLE_FLAG.is_walk)) {
      this.deferred.addSaved(data.subarray(at, at + length), process);
      return;
    }
    if (flags & SAMPLE_FLAG.is_code) {
      this.processCode.codeOf(process)?.prefetch(runtimeFrameAt(data, at + SAMPLE_RECORD.bytes));
      return;
    }
    const { ticks, segments, threads } = this.sideOf(epoch);
    if (flags & SAMPLE_FLAG.is_fatal) this.sideOf(epoch).hasCrash = true;
    const firstNew = cache.table.size;
    const bytesBefore = segments.bytes;
    let nameBytes = 0;
    while (nameBytes < NAME_BYTES && data[at + SAMPLE_RECORD.thread + nameBytes] !== 0) nameBytes++;

    const tick = ticks.extend(TICK.words);
    const { values } = ticks;
    values[tick + TICK.thread] = threads.internBytes(this.view, at + SAMPLE_RECORD.thread, nameBytes);
    values[tick + TICK.threadId] = field(SAMPLE_RECORD.thread_id);
    values[tick + TICK.end] = field(SAMPLE_RECORD.end);
    values[tick + TICK.slot] = field(SAMPLE_RECORD.slot);
    values[tick + TICK.weightLow] = field(SAMPLE_RECORD.weight);
    values[tick + TICK.weightHigh] = field(SAMPLE_RECORD.weight + 4);
    values[tick + TICK.events] = field(SAMPLE_RECORD.events);
    values[tick + TICK.flags] = flags;
    values[tick + TICK.queuedUs] = field(SAMPLE_RECORD.queued_us);
    values[tick + TICK.throttledUs] = field(SAMPLE_RECORD.throttled_us);
    const side = epoch + 1;
    const userAt = (at + SAMPLE_RECORD.bytes) >> 2;
    const user = { words, at: userAt, length: field(SAMPLE_RECORD.user_frames), process, flags, side };
    const kernelAt = userAt + ((user.length * FRAME.bytes) >> 2);
    const kernel = {
      words,
      at: kernelAt,
      length: field(SAMPLE_RECORD.kernel_frames),
      process: undefined,
      flags: 0,
      side,
    };
    values[tick + TICK.user] = this.addUserStack(segments, user, field(SAMPLE_RECORD.thread_id));
    values[tick + TICK.kernel] = kernel.length && segments.addSampled(cache, kernel);
    if (flags & SAMPLE_FLAG.is_deferred) this.defer(data.subarray(at, at + length), tick, process);
    if (cache.table.size > firstNew) this.symbolizer.prefetch(firstNew, process);
    if (bytesBefore < CROWDED_BYTES && segments.bytes >= CROWDED_BYTES) this.listener.onCrowding();
  };
}
