// When each stack of a packed tree occurred, and its long waits. docs/store.md has the layouts.
import type { ByteCursor } from '../../base/byte-cursor.js';
import { ByteWriter } from '../../base/byte-writer.js';
import { columnsOf, joinedColumns } from '../../base/columns.js';
import { FormatError } from '../../base/errors.js';
import type { CallTree } from '../../profile/call-tree.js';
import { TIME, Times } from '../../profile/times.js';
import { WAKE, type Wakes } from '../../profile/wakes.js';
import type { PackedTree } from './packed-tree.js';

const MAX_ROWS = 32e6;
/** The year 9999. */
const MAX_TIME_MS = 253402300799999;
/** An amount is kept to this share of the heaviest, or exactly if all are multiples of something larger. */
const FINEST_SHARE = 2 ** -20;

/** Writes thread ids as their rank of first appearance, each new one followed by the id itself. */
class ThreadColumn {
  readonly writer = new ByteWriter();
  private readonly ranks = new Map<number, number>();

  write(thread: number): void {
    const rank = this.ranks.get(thread);
    this.writer.uleb(rank ?? 0);
    if (rank) return;
    this.writer.uleb(thread);
    this.ranks.set(thread, this.ranks.size + 1);
  }
}

function threadReader(cursor: ByteCursor): () => number {
  const threads = [0];
  return () => threads[cursor.uleb() || threads.push(cursor.uleb()) - 1] ?? 0;
}

/** The rows in order of their nodes, and where each node's begin. */
function byNode(times: Times, size: number): { rows: Int32Array; starts: Int32Array } {
  const starts = new Int32Array(size + 2);
  for (let row = 0; row < times.count; row++) starts[times.get(row, TIME.node) + 2]++;
  for (let node = 2; node < starts.length; node++) starts[node] += starts[node - 1];
  const rows = new Int32Array(times.count);
  for (let row = 0; row < times.count; row++) rows[starts[times.get(row, TIME.node) + 1]++] = row;
  return { rows, starts };
}

export function packTimes(tree: CallTree, times: Times): Buffer {
  const [heads, slots, amounts, threads] = [new ByteWriter(), new ByteWriter(), new ByteWriter(), new ThreadColumn()];
  let [firstMs, lightest, heaviest] = [times.count > 0 ? Infinity : 0, Infinity, 0];
  for (let row = 0; row < times.count; row++) {
    firstMs = Math.min(firstMs, times.get(row, TIME.atMs));
    lightest = Math.min(lightest, times.get(row, TIME.weight));
    heaviest = Math.max(heaviest, times.get(row, TIME.weight));
  }
  let isInSteps = true;
  for (let row = 0; isInSteps && row < times.count; row++) {
    // A sampling period is no whole number, so each sample in a weight may be off by one.
    const steps = Math.round(times.get(row, TIME.weight) / lightest);
    isInSteps = Math.abs(times.get(row, TIME.weight) - steps * lightest) <= Math.min(steps, 50);
  }
  const step = Math.max(isInSteps ? lightest : 1, Math.min(100, heaviest * FINEST_SHARE));
  heads.uleb(times.slotMs);
  heads.uleb(firstMs);
  const { rows, starts } = byNode(times, tree.size);
  for (let node = 1; node < tree.size; node++) {
    if (tree.selfOf(node) === 0) continue;
    heads.uleb(starts[node + 1] - starts[node]);
    for (let at = starts[node], lastMs = firstMs; at < starts[node + 1]; at++) {
      slots.zigzag((times.get(rows[at], TIME.atMs) - lastMs) / times.slotMs);
      lastMs = times.get(rows[at], TIME.atMs);
      threads.write(times.get(rows[at], TIME.thread));
      // A stack's only row has all its weight.
      if (starts[node + 1] - starts[node] > 1)
        amounts.uleb(Math.max(1, Math.round(times.get(rows[at], TIME.weight) / step)));
    }
  }
  return joinedColumns([heads, slots, threads.writer, amounts]);
}

/** With the packed tree's own nodes. Each stack's weight is shared out by its amounts, exactly. */
export function unpackTimes(bytes: Buffer, tree: PackedTree): Times {
  const [heads, slots, threadColumn, amounts] = columnsOf(bytes, 4);
  const times = new Times(heads.uleb());
  const firstMs = heads.uleb();
  const nextThread = threadReader(threadColumn);
  tree.forEachWeight((node, weight) => {
    const [first, count] = [times.count, heads.uleb()];
    if (count === 0 || first + count > MAX_ROWS || !(times.slotMs > 0)) throw new FormatError('its times are invalid');
    let [atMs, all] = [firstMs, 0];
    while (times.count < first + count) {
      atMs += slots.zigzag() * times.slotMs;
      if (!(atMs >= 0 && atMs <= MAX_TIME_MS)) throw new FormatError('one of its times is out of range');
      all += count > 1 ? Math.max(1, amounts.uleb()) : 1;
      times.note(atMs, node, nextThread(), all);
    }
    for (let row = first, given = 0; row < times.count; row++) {
      const soFar =
        row === times.count - 1 ? weight : Math.min(weight, Math.round(weight * (times.get(row, TIME.weight) / all)));
      times.set(row, TIME.weight, soFar - given);
      given = soFar;
    }
  });
  return times;
}

/** The waits alone, without their wakers' tree. Times are kept to the microsecond. */
export function packWaits(wakes: Wakes): Buffer {
  const [ends, lengths, nodes, threads] = [new ByteWriter(), new ByteWriter(), new ByteWriter(), new ThreadColumn()];
  for (let row = 0, lastUs = 0; row < wakes.count; row++) {
    const untilUs = Math.round(wakes.get(row, WAKE.untilMs) * 1000);
    ends.zigzag(untilUs - lastUs);
    lengths.uleb(Math.max(0, untilUs - Math.round(wakes.get(row, WAKE.fromMs) * 1000)));
    lastUs = untilUs;
    for (const column of [WAKE.node, WAKE.waker]) nodes.uleb(wakes.get(row, column));
    for (const column of [WAKE.thread, WAKE.wakerThread]) threads.write(wakes.get(row, column));
  }
  return joinedColumns([ends, lengths, nodes, threads.writer]);
}

/** `places` and `wakerPlaces` say where the nodes of the two packed trees went. */
export function unpackWaits(bytes: Buffer, into: Wakes, places: Int32Array, wakerPlaces: Int32Array): Wakes {
  const [ends, lengths, nodes, threadColumn] = columnsOf(bytes, 4);
  const nextThread = threadReader(threadColumn);
  for (let untilUs = 0; !ends.atEnd; ) {
    untilUs += ends.zigzag();
    const [fromUs, node, waker] = [untilUs - lengths.uleb(), places[nodes.uleb()], wakerPlaces[nodes.uleb()]];
    if (!(node >= 0 && waker >= 0 && fromUs >= 0 && into.count < MAX_ROWS))
      throw new FormatError('one of its waits is invalid');
    into.addAll([fromUs / 1000, untilUs / 1000, node, waker, nextThread(), nextThread()]);
  }
  return into;
}
