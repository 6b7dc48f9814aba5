import { readU64 } from '../base/byte-cursor.js';
import { COUNT, TICK_NS, TIME_ENTRY, TIME_TYPE } from '../linux/records.js';
import { forEachRecord } from '../linux/ring-buffer.js';

const TICK_MS = TICK_NS / 1e6;
/** An old kernel reports a wait only when it ends, which may be days after it began. */
const EARLIEST_SECOND = -3600;
const NONE: number[] = [];

/** A long wait as the kernel logged it. `waker` is the id of a count, or 0 for a timer. */
export interface LoggedWait {
  fromMs: number;
  untilMs: number;
  threadId: number;
  wakerThreadId: number;
  waker: number;
}

/** One side's log of when its counts grew; see bpf/times.h. */
export class TimeLog {
  hasWaits = false;
  /** The offsets of each count's entries, by the count's id. */
  private readonly entries = new Map<number, number[]>();

  constructor(
    private readonly records: Buffer,
    private readonly originMs: number,
  ) {
    forEachRecord(records, (at) => {
      const id = records.readUInt32LE(at + TIME_ENTRY.id);
      if (!this.entries.get(id)?.push(at)) this.entries.set(id, [at]);
      this.hasWaits ||= this.typeAt(at) === TIME_TYPE.wake;
    });
  }

  /** Gives the moments of the `struct count` at this offset, as pairs of a slot's start and the weight in it. */
  momentsOf(counts: Buffer, countAt: number): number[] {
    const { records, originMs } = this;
    const entries = this.entries.get(counts.readUInt32LE(countAt + COUNT.id)) ?? NONE;
    const weight = readU64(counts, countAt + COUNT.weight);
    const moments: number[] = [];
    let [slot, placed, hasStretches] = [counts.readUInt16LE(countAt + COUNT.first_slot), 0, false];
    for (const at of entries) {
      hasStretches ||= this.typeAt(at) === TIME_TYPE.stretch;
      if (this.typeAt(at) !== TIME_TYPE.slot) continue;
      // Two CPUs may log one count's entries out of order.
      const before = Math.min(weight, readU64(records, at + TIME_ENTRY.weight_before));
      if (before > placed) moments.push(originMs + slot * TICK_MS, before - placed);
      placed = Math.max(placed, before);
      slot = Math.max(slot, records.readUInt16LE(at + TIME_ENTRY.slot));
    }
    if (weight > placed) moments.push(originMs + slot * TICK_MS, weight - placed);
    return hasStretches ? this.withStretches(moments, entries) : moments;
  }

  waitsOf(counts: Buffer, countAt: number): LoggedWait[] {
    const { records, originMs } = this;
    const entries = this.entries.get(counts.readUInt32LE(countAt + COUNT.id)) ?? NONE;
    return entries
      .filter((at) => this.typeAt(at) === TIME_TYPE.wake)
      .map((at) => ({
        fromMs: originMs + Math.round(1000 * this.secondsAt(at + TIME_ENTRY.from_ns)),
        untilMs: originMs + Math.round(1000 * this.secondsAt(at + TIME_ENTRY.until_ns)),
        threadId: records.readUInt32LE(at + TIME_ENTRY.thread_id),
        wakerThreadId: records.readUInt32LE(at + TIME_ENTRY.waker_thread_id),
        waker: records.readUInt32LE(at + TIME_ENTRY.waker),
      }));
  }

  /** A thousand threads may share one stack, so each wait costs the same, however many seconds it spans. */
  private withStretches(moments: number[], entries: number[]): number[] {
    const stretches = entries.filter((at) => this.typeAt(at) === TIME_TYPE.stretch);
    const edges: number[] = [];
    for (const at of stretches)
      edges.push(this.secondsAt(at + TIME_ENTRY.from_ns), this.secondsAt(at + TIME_ENTRY.until_ns));
    const secondOf = (timeMs: number) => (timeMs - this.originMs) / 1000;
    const all = [...edges, ...moments.filter((_, at) => at % 2 === 0).map(secondOf)];
    const first = Math.max(EARLIEST_SECOND, Math.floor(all.reduce((a, b) => Math.min(a, b))));
    const count = Math.max(first, Math.floor(all.reduce((a, b) => Math.max(a, b)))) - first + 1;
    // A wait is one that goes on for ever from its start, less one that does so from its end.
    const [parts, changes] = [new Float64Array(count), new Int32Array(count + 1)];
    edges.forEach((edge, index) => {
      const sign = index % 2 === 0 ? 1 : -1;
      const second = Math.max(first, Math.floor(edge));
      parts[second - first] += sign * (second + 1 - edge) * 1e9;
      changes[second - first + 1] += sign;
    });
    for (let at = 0; at < moments.length; at += 2) parts[Math.floor(secondOf(moments[at])) - first] += moments[at + 1];
    const merged: number[] = [];
    for (let index = 0, waiting = 0; index < count; index++) {
      waiting += changes[index];
      const weight = Math.round(parts[index] + waiting * 1e9);
      if (weight > 0) merged.push(this.originMs + 1000 * (first + index), weight);
    }
    return merged;
  }

  private typeAt(at: number): number {
    return this.records.readUInt16LE(at + TIME_ENTRY.type);
  }

  private secondsAt(at: number): number {
    return (this.records.readUInt32LE(at) + this.records.readInt32LE(at + 4) * 2 ** 32) / 1e9;
  }
}
