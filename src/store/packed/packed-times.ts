// When each stack of a packed tree occurred, and its long waits. docs/store-format.md has the layouts.

import type { ByteCursor } from '../../base/byte-cursor.js';
import { columnsOf } from '../../base/columns.js';
import { FormatError } from '../../base/errors.js';
import type { Places } from '../../profile/copy-tree.js';
import { MAX_TIME_MS } from '../../profile/local-time.js';
import { TIME, Times } from '../../profile/times.js';
import type { Wakes } from '../../profile/wakes.js';
import type { PackedTree } from './packed-tree.js';

const MAX_ROWS = 32e6;

function threadReader(cursor: ByteCursor): () => number {
  const threads = [0];
  return () => threads[cursor.uleb() || threads.push(cursor.uleb()) - 1] ?? 0;
}

/** Gives the times by the packed tree's own nodes. Each stack's weight is shared out by its amounts, exactly. */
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

/** Takes the size of the waits' own packed tree, and where the nodes of their wakers' went. */
export function unpackWaits(bytes: Buffer, into: Wakes, size: number, wakerPlaces: Places): Wakes {
  const [ends, lengths, nodes, threadColumn] = columnsOf(bytes, 4);
  const nextThread = threadReader(threadColumn);
  for (let untilUs = 0; !ends.atEnd; ) {
    untilUs += ends.zigzag();
    const [fromUs, node, waker] = [untilUs - lengths.uleb(), nodes.uleb(), wakerPlaces(nodes.uleb())];
    if (!(node < size && waker >= 0 && fromUs >= 0 && into.count < MAX_ROWS))
      throw new FormatError('one of its waits is invalid');
    into.addAll([fromUs / 1000, untilUs / 1000, node, waker, nextThread(), nextThread()]);
  }
  return into;
}
