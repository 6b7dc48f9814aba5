import { KeyTable } from '../base/hash-tables.js';
import { highHalf, IntList, joinHalves, lowHalf } from '../base/typed-arrays.js';
import { FRAME, SEGMENT } from '../linux/records.js';
import type { FrameCache } from '../symbolize/frame-cache.js';
import type { Process } from '../targets/process-table.js';

/** The words before a segment's entries. `callers` is the hash of the segment before it, or 0 for a stack's first. */
const HEAD = { callersLow: 0, callersHigh: 1, flags: 2, process: 3, length: 4, words: 5 };
const BY_HASH = { low: 0, high: 1, segment: 2, usedInAggregation: 3, columns: 4 };
const FRAME_WORDS = FRAME.bytes / 4;

export type EntryVisitor = (entry: number, process: Process | undefined) => void;

/** A stack as the walker has left it: `length` frames from the index `at` of `words`, innermost first. */
export interface RawStack {
  words: Int32Array;
  at: number;
  length: number;
  /** A kernel stack has none. */
  process: Process | undefined;
  flags: number;
  side: number;
}

/** A stack that has been added, and whose frames are still where they were. */
export interface AddedStack {
  stack: RawStack;
  segment: number;
}

/** Counts the outermost frames that two stacks have in common, and that mean the same in both. */
function sharedCallers(one: RawStack, other: RawStack): number {
  if (one.process !== other.process || one.flags !== other.flags || one.side !== other.side) return 0;
  const { words } = one;
  const end = one.at + FRAME_WORDS * one.length - 1;
  const otherEnd = other.at + FRAME_WORDS * other.length - 1;
  const most = FRAME_WORDS * Math.min(one.length, other.length);
  let same = 0;
  while (same < most && words[end - same] === words[otherEnd - same]) same++;
  return Math.floor(same / FRAME_WORDS);
}

/**
 * Holds runs of frames, outermost first, as entries of the frame cache. A segment is known by its offset, which is never
 * 0.
 */
export class Segments {
  readonly words = new IntList();
  /** The frames of samples, as pairs of an entry and its process's serial. Most that repeat are left out. */
  private readonly sampled = new IntList();
  private readonly processes = new Map<number, Process>();
  private readonly byHash = new KeyTable(2, BY_HASH.columns);

  /** Pages that are never written take no memory, unlike the copies that growing leaves. */
  constructor(expectedBytes = 0) {
    this.words.reserve(expectedBytes / 4);
    this.words.push(0);
  }

  get bytes(): number {
    return 4 * this.words.length;
  }

  get hashes(): number {
    return this.byHash.size - 1;
  }

  /** Adds a sample's stack. The callers that it shares with an earlier one, in the same `words`, are not looked up again. */
  addSampled(cache: FrameCache, stack: RawStack, earlier?: AddedStack): number {
    const { words, at, length, process, flags, side } = stack;
    const segment = this.begin(length, process, flags);
    const { values } = this.words;
    const serial = values[segment + HEAD.process];
    const sampler = (Math.imul(side, 0x9e3779b1) + serial) | 0;
    const shared = earlier ? sharedCallers(stack, earlier.stack) : 0;
    const sharedAt = this.startOf(earlier?.segment ?? 0);
    values.copyWithin(this.startOf(segment), sharedAt, sharedAt + shared);
    for (let index = 0, to = segment + HEAD.words + length - 1; index < length - shared; index++) {
      const entry = cache.entryFor(words, at + index * FRAME_WORDS, process, flags, side);
      values[to - index] = entry;
      if (!cache.isNewFor(entry, sampler)) continue;
      this.sampled.push(entry);
      this.sampled.push(serial);
    }
    return segment;
  }

  /** Visits each entry that `addSampled` has met, at least once for each process that had it. */
  forEachSampledEntry(visit: EntryVisitor): void {
    const { values, length } = this.sampled;
    for (let at = 0; at < length; at += 2) visit(values[at], this.processes.get(values[at + 1]));
  }

  /** Adds the `struct segment` at this index, in place of any that has the same hash. */
  addStored(
    cache: FrameCache,
    hash: number,
    record: Int32Array,
    at: number,
    process: Process | undefined,
    side: number,
  ): number {
    const length = record[at + SEGMENT.length / 4];
    const flags = record[at + SEGMENT.flags / 4];
    const id = this.byHash.intern(lowHalf(hash), highHalf(hash));
    const known = this.byHash.get(id, BY_HASH.segment);
    const isSame = known !== 0 && this.lengthOf(known) === length && this.processOf(known) === process;
    const segment = isSame ? known : this.begin(length, process, flags);
    this.byHash.set(id, BY_HASH.segment, segment);
    const { values } = this.words;
    values[segment + HEAD.callersLow] = record[at + SEGMENT.callers / 4];
    values[segment + HEAD.callersHigh] = record[at + SEGMENT.callers / 4 + 1];
    for (let index = 0, from = at + SEGMENT.frames / 4; index < length; index++)
      values[segment + HEAD.words + index] = cache.entryFor(record, from + index * FRAME_WORDS, process, flags, side);
    return segment;
  }

  /** Gives the segment with this hash, or 0, and notes that it is in use. */
  use(hash: number, aggregation: number): number {
    const id = this.byHash.find(lowHalf(hash), highHalf(hash));
    if (id !== 0) this.byHash.set(id, BY_HASH.usedInAggregation, aggregation);
    return this.byHash.get(id, BY_HASH.segment);
  }

  callersOf(segment: number): number {
    return joinHalves(this.words.values[segment + HEAD.callersLow], this.words.values[segment + HEAD.callersHigh]);
  }

  processOf(segment: number): Process | undefined {
    return this.processes.get(this.words.values[segment + HEAD.process]);
  }

  /** The index in `words` of its first entry. */
  startOf(segment: number): number {
    return segment + HEAD.words;
  }

  lengthOf(segment: number): number {
    return this.words.values[segment + HEAD.length];
  }

  forEachEntry(segment: number, visit: EntryVisitor): void {
    const { values } = this.words;
    const process = this.processOf(segment);
    for (let at = segment + HEAD.words, end = at + this.lengthOf(segment); at < end; at++) visit(values[at], process);
  }

  forEachUsedSince(aggregation: number, visit: EntryVisitor): void {
    for (let id = 1; id < this.byHash.size; id++) {
      if (this.byHash.get(id, BY_HASH.usedInAggregation) >= aggregation)
        this.forEachEntry(this.byHash.get(id, BY_HASH.segment), visit);
    }
  }

  /** Gives a copy with the segments that were used since an aggregation, and the newest others up to this many in all. */
  usedSince(aggregation: number, minSegments: number): Segments {
    const { byHash, words } = this;
    const isUsed = (id: number) => byHash.get(id, BY_HASH.usedInAggregation) >= aggregation;
    let idleToDrop = this.hashes - minSegments;
    const copy = new Segments(this.bytes);
    for (let id = 1; id < byHash.size; id++) {
      if (!isUsed(id) && idleToDrop-- > 0) continue;
      const from = byHash.get(id, BY_HASH.segment);
      const to = copy.begin(this.lengthOf(from), this.processOf(from), 0);
      copy.words.values.set(words.values.subarray(from, from + HEAD.words + this.lengthOf(from)), to);
      const row = copy.byHash.intern(byHash.get(id, BY_HASH.low), byHash.get(id, BY_HASH.high));
      copy.byHash.set(row, BY_HASH.segment, to);
      copy.byHash.set(row, BY_HASH.usedInAggregation, byHash.get(id, BY_HASH.usedInAggregation));
    }
    return copy;
  }

  /** Follows the entries to a new cache. */
  renumber(copy: (entry: number) => number): void {
    const { sampled } = this;
    for (let at = 0; at < sampled.length; at += 2) sampled.values[at] = copy(sampled.values[at]);
    const { values, length } = this.words;
    for (let segment = 1; segment < length; segment += HEAD.words + this.lengthOf(segment))
      for (let at = segment + HEAD.words, end = at + this.lengthOf(segment); at < end; at++)
        values[at] = copy(values[at]);
  }

  private begin(length: number, process: Process | undefined, flags: number): number {
    const segment = this.words.extend(HEAD.words + length);
    const { values } = this.words;
    values[segment + HEAD.callersLow] = values[segment + HEAD.callersHigh] = 0;
    values[segment + HEAD.flags] = flags;
    values[segment + HEAD.process] = process?.serial ?? 0;
    values[segment + HEAD.length] = length;
    if (process) this.processes.set(process.serial, process);
    return segment;
  }
}
