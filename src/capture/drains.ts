import pLimit from 'p-limit';
import { withDeadline } from '../base/deadline.js';
import { Pending } from '../base/pending.js';
import type { Sample } from '../profile/sample.js';
import type { CodeFiles } from '../symbolize/code-files.js';
import { LineSchedule, type ModuleChoice } from '../symbolize/line-schedule.js';
import type { ProcessCode } from '../symbolize/process-code.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import { CountReader } from './count-reader.js';
import type { Snapshot } from './probes/probe.js';
import type { Side, Sides } from './sides.js';
import type { StackTable } from './stack-table.js';

/** Of the sides that wait for names. Past it, they wait no longer. */
const MAX_WAITING_BYTES = 32 << 20;

export interface SampleSink {
  add(sample: Sample): void;
  /** No later sample refers to the stacks of the earlier ones. */
  endDrain(): void;
}

export interface Drain {
  side: Side;
  /** The processes that were gone before the swap, so that all their samples are in this side. */
  gone: Process[];
  /** How long to wait for names that are being read. */
  patienceMs: number;
  /** The same for lines and inlined functions. */
  linePatienceMs: number;
  /** For the last of an aggregation. */
  snapshots?: Snapshot[];
}

/** Reads the lines of the functions that a drain has met without them. */
export interface LineReading {
  /** For a recording, which has no later drain. */
  isEager: boolean;
  isWanted(): boolean;
  read(isChosen: ModuleChoice): Promise<void>;
}

/** Names the sides that have been taken, one after another. No swap waits for this. */
export class Drains {
  private readonly inTurn = pLimit(1);
  readonly counts: CountReader;
  private readonly lineSchedule = new LineSchedule();
  /** With the bytes of each side. */
  private readonly waiting = new Map<Pending, number>();

  constructor(
    private readonly sides: Pick<Sides, 'swaps'>,
    private readonly processes: ProcessTable,
    private readonly files: CodeFiles,
    private readonly processCode: ProcessCode,
    private readonly stacks: StackTable,
    private readonly lines: LineReading,
    private readonly sink: SampleSink,
  ) {
    this.counts = new CountReader(processes, stacks, (sample) => sink.add(sample));
  }

  /** Calls `onEnd` after the side's last sample, and before any of the next. */
  add<T>(drain: Drain, onEnd: () => T): Promise<T> {
    const patience = new Pending();
    const timer = setTimeout(patience.end, drain.patienceMs);
    this.waiting.set(patience, drain.side.stacks.bytes + drain.side.counts.bytes);
    if (this.waiting.size > 1 && [...this.waiting.values()].reduce((sum, bytes) => sum + bytes) > MAX_WAITING_BYTES) {
      this.hurry();
    }
    return this.inTurn(async () => {
      try {
        await this.name(drain, patience);
        return onEnd();
      } finally {
        clearTimeout(timer);
        this.waiting.delete(patience);
      }
    });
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

  private linesToRead({ side, snapshots = [] }: Drain): ModuleChoice | undefined {
    if (!this.lines.isWanted()) return undefined;
    if (this.lines.isEager || snapshots.length > 0) return () => true;
    return this.lineSchedule.choose(performance.now(), this.counts.provisionalSharesOf(side));
  }

  private async name(drain: Drain, patience: Pending): Promise<void> {
    const { side, gone, snapshots } = drain;
    await Promise.race([this.processes.settled(), patience.over]);
    await this.stacks.load(side.stacks, patience);
    const isChosen = this.linesToRead(drain);
    if (isChosen) {
      await withDeadline(Promise.race([this.lines.read(isChosen), patience.over]), drain.linePatienceMs);
      this.stacks.refine();
    }
    this.counts.readSide(side);
    for (const snapshot of snapshots ?? []) snapshot(this.counts);
    this.stacks.endDrain();
    this.sink.endDrain();
    if (snapshots) this.stacks.endAggregation();
    for (const process of gone) {
      this.processCode.remove(process);
      this.processes.remove(process);
    }
    this.files.sweep(side.number, this.sides.swaps);
  }
}
