import pLimit from 'p-limit';
import { Pending } from '../base/pending.js';
import type { FrameTable } from '../profile/frame-table.js';
import type { Sample } from '../profile/sample.js';
import type { CodeFiles } from '../symbolize/code-files.js';
import type { ProcessCode } from '../symbolize/process-code.js';
import type { Symbolizer } from '../symbolize/symbolizer.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import type { Snapshot } from './probes/probe.js';
import type { SampleRing, SideSamples } from './sample-ring.js';
import { SideReader } from './side-reader.js';
import type { Side, Sides } from './sides.js';
import { StoredStacks } from './stack-builder.js';

/** Once the sides that wait for names take this much, they wait no longer. */
const MAX_WAITING_BYTES = 32 << 20;
/** A crash's stack comes only once, so its names and lines are waited for at least this long. */
const CRASH_TIMEOUT_MS = 20_000;

export interface SampleSink {
  /** It is true only between two aggregations. */
  readonly wantsNewWindow: boolean;
  /** From now on, the samples' frames are in this table. */
  beginWindow(frames: FrameTable): void;
  add(sample: Sample): void;
}

export interface Drain {
  side: Side;
  samples: SideSamples;
  /** The processes that were gone before the swap, so that all their samples are in this side. */
  gone: Process[];
  /** When that was, since the boot. */
  untilNs: number;
  /** How long to wait for names that are being read. */
  timeoutMs: number;
  /** How long to wait for lines and inlined functions. */
  lineTimeoutMs: number;
  /** A recording has no later drain, so it reads every file's lines. */
  readsAllLines: boolean;
  /** Only the last drain of an aggregation has these. */
  snapshots?: Snapshot[];
}

/** Names the sides that have been taken, one after another. No swap waits for this. */
export class Drains {
  readonly reader: SideReader;
  private readonly stored: StoredStacks;
  private readonly inTurn = pLimit(1);
  /** The timeout of each side that waits, and the bytes that the side holds. */
  private readonly waiting = new Map<Pending, number>();

  constructor(
    private readonly sides: Pick<Sides, 'swaps'>,
    private readonly ring: SampleRing,
    private readonly processes: ProcessTable,
    private readonly files: CodeFiles,
    private readonly processCode: ProcessCode,
    private readonly symbolizer: Symbolizer,
    private readonly sink: SampleSink,
  ) {
    this.stored = new StoredStacks(processes, symbolizer);
    this.reader = new SideReader(processes, symbolizer, this.stored, (sample) => sink.add(sample));
    sink.beginWindow(symbolizer.cache.frames);
  }

  /** Calls `onEnd` after the side's last sample, and before any of the next. */
  add<T>(given: Drain, onEnd: () => T): Promise<T> {
    const timeoutMs = Math.max(given.timeoutMs, CRASH_TIMEOUT_MS);
    const drain = given.samples.hasCrash ? { ...given, timeoutMs, lineTimeoutMs: timeoutMs } : given;
    const timeout = new Pending();
    const timer = setTimeout(timeout.end, drain.timeoutMs);
    this.waiting.set(timeout, drain.side.stacks.bytes + drain.side.counts.bytes + drain.samples.segments.bytes);
    if (this.waiting.size > 1 && [...this.waiting.values()].reduce((sum, bytes) => sum + bytes) > MAX_WAITING_BYTES) {
      this.hurry();
    }
    return this.inTurn(async () => {
      try {
        this.beginWindowIfWanted();
        await this.name(drain, timeout);
        return onEnd();
      } finally {
        clearTimeout(timer);
        this.waiting.delete(timeout);
        this.ring.release(drain.side.number);
      }
    });
  }

  /** Begins a window that the sink wants without waiting for the next drain, so that the last one's memory can go. */
  tidy(): Promise<void> {
    return this.inTurn(() => this.beginWindowIfWanted());
  }

  /** Has the sides that wait make do with the names there are, after this long. */
  hurry(afterMs = 0): void {
    for (const { end } of this.waiting.keys()) {
      if (afterMs === 0) end();
      else setTimeout(end, afterMs).unref();
    }
  }

  async close(): Promise<void> {
    this.hurry();
    await this.inTurn(() => {});
  }

  private beginWindowIfWanted(): void {
    if (!this.sink.wantsNewWindow) return;
    this.symbolizer.sweep((copy) => {
      this.stored.renumber(copy);
      this.ring.renumber(copy);
    });
    this.sink.beginWindow(this.symbolizer.cache.frames);
  }

  private async name({ side, samples, gone, snapshots, ...drain }: Drain, timeout: Pending): Promise<void> {
    const { symbolizer, reader } = this;
    await Promise.race([this.processes.settled(), timeout.over]);
    await this.ring.finishWalks(side.number, timeout);
    symbolizer.beginDrain();
    reader.load(side, samples);
    for (const snapshot of snapshots ?? []) snapshot.load?.(reader);
    await symbolizer.settle(timeout);
    if (symbolizer.wantsLines) {
      const shares = drain.readsAllLines || snapshots?.length ? undefined : reader.sharesLackingLines(side, samples);
      await symbolizer.readLines(shares, timeout, drain.lineTimeoutMs, samples.hasCrash);
    }
    reader.readSide(side, samples);
    for (const snapshot of snapshots ?? []) snapshot.read(reader);
    reader.lives.update(this.processes, gone, drain.untilNs);
    symbolizer.endDrain();
    this.stored.endDrain();
    if (snapshots) this.stored.endAggregation();
    for (const process of gone) {
      this.processCode.remove(process);
      this.processes.remove(process);
    }
    this.files.sweep(side.number, this.sides.swaps);
  }
}
