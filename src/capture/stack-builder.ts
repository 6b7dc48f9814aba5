import { readU64 } from '../base/byte-cursor.js';
import { IntList } from '../base/typed-arrays.js';
import { PROCESS_KEY, SEGMENT, SEGMENT_FLAG } from '../linux/records.js';
import { UNNAMED_CAUSES } from '../profile/unnamed-causes.js';
import { type FrameCache, RAW, STATE } from '../symbolize/frame-cache.js';
import type { Symbolizer } from '../symbolize/symbolizer.js';
import type { ProcessTable } from '../targets/process-table.js';
import { type EntryVisitor, Segments } from './segments.js';
import type { Side } from './sides.js';

/** Below this many, lasting segments are kept even when idle: an old kernel reports a wait only when it ends. */
const IDLE_SEGMENTS_KEPT = 4096;
/** This must match `MAX_SEGMENTS` in bpf/walk.h. A longer chain has met a collision of hashes. */
const MAX_CHAIN = 129;

/** The frames of one sample, and what they lack. */
export class StackBuilder {
  readonly ids = new IntList();
  /** The states of its entries, joined by OR, and that of the innermost. */
  states = 0;
  lastState = 0;
  readonly unnamedFrames = new Int32Array(UNNAMED_CAUSES.length);

  reset(): void {
    if (this.hasUnnamed) this.unnamedFrames.fill(0);
    this.ids.length = this.states = this.lastState = 0;
  }

  get hasUnnamed(): boolean {
    return this.states >> STATE.causeShift !== 0;
  }

  /** Adds a segment's frames up to the first whose state has one of these flags, and returns whether one had. */
  add(cache: FrameCache, segments: Segments, segment: number, endFlags = 0): boolean {
    const { values } = segments.words;
    const { cells, width } = cache.table;
    const { ids } = this;
    for (let at = segments.startOf(segment), end = at + segments.lengthOf(segment); at < end; at++) {
      const run = cells[width * values[at] + RAW.run];
      // Most entries are one frame, and lack nothing.
      if (run > 0 && cells[width * values[at] + RAW.state] === STATE.isResolved) {
        ids.push(run);
        this.lastState = STATE.isResolved;
      } else if (this.addEntry(cache, values[at]) & endFlags) return true;
    }
    return false;
  }

  /** Returns the entry's state. */
  addEntry(cache: FrameCache, entry: number): number {
    const state = cache.stateOf(entry);
    const before = this.ids.length;
    cache.appendTo(this.ids, entry);
    this.states |= state;
    if (this.ids.length > before) this.lastState = state;
    if (state >> STATE.causeShift !== 0) this.unnamedFrames[(state >> STATE.causeShift) - 1]++;
    return state;
  }
}

/** The segments that the kernel has stored under their hashes, for the kinds that it counts. */
export class StoredStacks {
  /** The segments of the side that is being drained. */
  private passing = new Segments();
  /** The segments that a wait or an allocation may refer to long after their side. */
  private lasting = new Segments();
  private aggregation = 0;

  constructor(
    private readonly processes: ProcessTable,
    private readonly symbolizer: Symbolizer,
  ) {}

  /** Adds a side's segments, and tells the symbolizer which frames they need. */
  load({ stacks, number }: Side): void {
    const { symbolizer } = this;
    const need: EntryVisitor = (entry, process) => symbolizer.need(entry, process);
    let words: Int32Array | undefined;
    stacks.forEach((hashes, hashAt, bytes, at) => {
      if (at === 0 || !words) words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
      const isKernel = bytes.readUInt32LE(at + SEGMENT.process + PROCESS_KEY.pid) === 0;
      const process = isKernel ? undefined : this.processes.at(bytes, at + SEGMENT.process);
      if (process?.isExcluded) return;
      const hash = readU64(hashes, hashAt);
      const segments = bytes.readUInt32LE(at + SEGMENT.flags) & SEGMENT_FLAG.lasting ? this.lasting : this.passing;
      segments.addStored(symbolizer.cache, hash, words, at / 4, process, number);
      segments.forEachEntry(segments.use(hash, this.aggregation), need);
    });
    this.lasting.forEachUsedSince(this.aggregation - 1, (entry, process) => symbolizer.needAgain(entry, process));
  }

  /** Visits a stack's segments, outermost first, until `visit` returns true. Returns false if any is not known. */
  forEachSegment(hash: number, visit: (segments: Segments, segment: number, isLasting: boolean) => unknown): boolean {
    const segments = this.passing.use(hash, 0) ? this.passing : this.lasting;
    const chain: number[] = [];
    for (let next = hash; next !== 0; next = segments.callersOf(chain[chain.length - 1])) {
      if (chain.push(segments.use(next, this.aggregation)) > MAX_CHAIN || chain[chain.length - 1] === 0) return false;
    }
    chain.findLast((segment) => visit(segments, segment, segments === this.lasting));
    return true;
  }

  /** Returns false if the stack is not known. A wait's kernel stack ends where the scheduler calls its tracepoint. */
  addTo(stack: StackBuilder, hash: number): boolean {
    return this.forEachSegment(hash, (segments, segment, isLasting) =>
      stack.add(this.symbolizer.cache, segments, segment, isLasting ? STATE.endsWait : 0),
    );
  }

  endDrain(): void {
    if (this.passing.hashes > 0) this.passing = new Segments();
  }

  /** Every wait and allocation that still matters is counted in each aggregation, so the idle segments can go. */
  endAggregation(): void {
    if (this.lasting.hashes > IDLE_SEGMENTS_KEPT)
      this.lasting = this.lasting.usedSince(this.aggregation - 1, IDLE_SEGMENTS_KEPT);
    this.aggregation++;
  }

  renumber(copy: (entry: number) => number): void {
    this.lasting.renumber(copy);
  }
}
