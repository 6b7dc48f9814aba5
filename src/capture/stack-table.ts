import { readU64 } from '../base/byte-cursor.js';
import { Pending } from '../base/pending.js';
import type { MapEntries } from '../linux/bpf-map.js';
import { PROCESS_KEY, SEGMENT, SEGMENT_FLAG } from '../linux/records.js';
import { framesIn, type Stack } from '../profile/sample.js';
import type { UnnamedCause } from '../profile/unnamed-causes.js';
import { endsWait, type RawSegment, type SegmentNames } from '../symbolize/segment-names.js';
import type { ProcessTable } from '../targets/process-table.js';

/** Below this many, lasting stacks are kept even when idle: an old kernel reports a wait only when it ends. */
const IDLE_STACKS_KEPT = 4096;
/** A frame that lacks its name for one of these reasons may have it at a later drain. */
const PASSING: (UnnamedCause | undefined)[] = [
  'not_read_yet',
  'slow_target',
  'open_files',
  'memory_budget',
  'reader_failed',
];

interface Segment extends Stack {
  callers?: Segment;
  callersHash: number;
  isLasting: boolean;
  /** One of its own frames is. */
  isProvisional: boolean;
  usedInAggregation: number;
}

type Unnamed = [Segment, RawSegment];

/** Turns the segments that the kernel stored into named stacks, and finds them by hash. */
export class StackTable {
  /** Those of the side being drained. */
  private readonly passing = new Map<number, Segment>();
  /** Those that a wait or an allocation may refer to long after, and those of them that may yet get better names. */
  private readonly lasting = new Map<number, Segment>();
  private unfinished = new Map<Segment, RawSegment>();
  /** Those of either sort that this drain has named without their lines. */
  private provisional: Unnamed[] = [];
  private aggregation = 0;

  constructor(
    private readonly processes: ProcessTable,
    private readonly names: SegmentNames,
  ) {}

  get hasProvisional(): boolean {
    return this.provisional.length > 0;
  }

  /** Adds a side's stacks. It waits for the names that are being read, until `patience` is over. */
  async load(stacks: MapEntries, patience: Pending): Promise<void> {
    const loaded: Segment[] = [];
    const waiting = new Map<Pending, Unnamed[]>();
    const retried = [...this.unfinished].filter(([{ usedInAggregation }]) => usedInAggregation >= this.aggregation - 1);
    this.unfinished = new Map();
    this.names.beginDrain();
    const name = (segment: Segment, raw: RawSegment) => {
      const found = this.names.framesOf(raw, patience.isOver);
      if (!(found instanceof Pending)) this.fill(segment, raw, found);
      else if (!waiting.get(found)?.push([segment, raw])) waiting.set(found, [[segment, raw]]);
    };

    for (const [segment, raw] of retried) name(segment, raw);
    stacks.forEach((hashes, hashAt, bytes, at) => {
      const isKernel = bytes.readUInt32LE(at + SEGMENT.process + PROCESS_KEY.pid) === 0;
      const process = isKernel ? undefined : this.processes.at(bytes, at + SEGMENT.process);
      if (process?.isExcluded) return;
      const segment: Segment = {
        callers: undefined,
        callersHash: readU64(bytes, at + SEGMENT.callers),
        frames: [],
        isLasting: (bytes.readUInt32LE(at + SEGMENT.flags) & SEGMENT_FLAG.lasting) !== 0,
        isProvisional: false,
        usedInAggregation: this.aggregation,
      };
      (segment.isLasting ? this.lasting : this.passing).set(readU64(hashes, hashAt), segment);
      loaded.push(segment);
      name(segment, { process, bytes, at });
    });
    while (waiting.size > 0) {
      await Promise.race([patience.over, ...[...waiting.keys()].map(({ over }) => over)]);
      for (const [pending, unnamed] of [...waiting].filter(([{ isOver }]) => isOver || patience.isOver)) {
        waiting.delete(pending);
        for (const [segment, raw] of unnamed) name(segment, raw);
      }
    }

    for (const segment of loaded) {
      const callers = this.lasting.get(segment.callersHash);
      if (endsWait(callers?.frames.at(-1))) segment.frames = [];
      segment.callers = callers ?? this.passing.get(segment.callersHash);
    }
  }

  /** Names the provisional stacks again, now that more lines have been read. */
  refine(): void {
    for (const [segment, raw] of this.provisional.splice(0)) {
      const found = this.names.framesOf(raw, true);
      if (!(found instanceof Pending)) this.fill(segment, raw, found);
    }
  }

  isProvisional(hash: number): boolean {
    let segment = this.passing.get(hash) ?? this.lasting.get(hash);
    while (segment && !segment.isProvisional) segment = segment.callers;
    return segment !== undefined;
  }

  /** The modules in a stack whose lines are yet to be read. */
  provisionalModules(hash: number): Set<string | undefined> {
    const frames = framesIn(this.get(hash));
    return new Set(frames.filter(({ isProvisional }) => isProvisional).map(({ row }) => row.module));
  }

  /** Undefined if the stack, or any of its callers, is not known. */
  get(hash: number): Stack | undefined {
    const stack = this.passing.get(hash) ?? this.lasting.get(hash);
    if (!stack) return undefined;
    let outermost = stack;
    for (stack.usedInAggregation = this.aggregation; outermost.callers; outermost = outermost.callers) {
      outermost.callers.usedInAggregation = this.aggregation;
    }
    return outermost.callersHash === 0 ? stack : undefined;
  }

  endDrain(): void {
    this.passing.clear();
    this.provisional = [];
    this.names.endDrain();
  }

  /** Every wait and allocation that still matters is booked in each aggregation, so the idle stacks can go. */
  endAggregation(): void {
    for (const [hash, { usedInAggregation }] of this.lasting) {
      if (this.lasting.size <= IDLE_STACKS_KEPT) break;
      if (usedInAggregation < this.aggregation - 1) this.lasting.delete(hash);
    }
    this.aggregation++;
  }

  private fill(segment: Segment, raw: RawSegment, frames: Segment['frames']): void {
    const { process, bytes, at } = raw;
    segment.frames = frames;
    segment.isProvisional = frames.some(({ isProvisional }) => isProvisional);
    if (segment.isProvisional) this.provisional.push([segment, raw]);
    if (!segment.isLasting) return;
    if (!segment.isProvisional && !frames.some(({ cause }) => PASSING.includes(cause))) this.unfinished.delete(segment);
    else
      this.unfinished.set(segment, {
        process,
        bytes: Buffer.alloc(SEGMENT.bytes, bytes.subarray(at, at + SEGMENT.bytes)),
        at: 0,
      });
  }
}
