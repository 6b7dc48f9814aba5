// The names of a packed tree. The files of one query share most of them, so only those that are new become strings.

import type { ByteCursor } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { dataViewOf, StringTable } from '../../base/hash-tables.js';
import { printable } from '../../base/text.js';
import { FOLDED_LIMITS } from '../../formats/folded-reader.js';
import { type FrameTable, rowOfOrigin } from '../../profile/frame-table.js';

/** The keys that a table has been given, and the id of each there. */
const interned = new WeakMap<FrameTable, { keys: StringTable; ids: number[] }>();

/** A key is a function's text; or, each after a tab, the parts of its origin and its name. */
function functionOfKey(frames: FrameTable, key: string): number {
  const nameAt = key.lastIndexOf('\t') + 1;
  if (key[0] !== '\t') return frames.intern(printable(key));
  return frames.internRow(rowOfOrigin(key.slice(1, nameAt - 1), printable(key.slice(nameAt))));
}

/** The numbers of one name: what it shares with the one before, and where the rest starts and ends. */
const NAME = { shared: 0, start: 1, end: 2, fields: 3 };

export class PackedNames {
  private readonly numbers: Int32Array;
  private longest = 0;

  /** In version 1 there are no `shares`, and each name follows its length. */
  constructor(
    count: number,
    lengths: ByteCursor,
    private readonly rests: ByteCursor,
    shares?: ByteCursor,
  ) {
    this.numbers = new Int32Array(NAME.fields * count);
    for (let at = 0, length = 0, total = 0; at < this.numbers.length; at += NAME.fields) {
      const shared = shares ? shares.uleb() : 0;
      if (shared > length) throw new FormatError('one of its names shares more than the one before has');
      const start = rests.skip(lengths.uleb());
      length = shared + rests.position - start;
      total += length;
      if (total > FOLDED_LIMITS.nameBytes) throw new FormatError('its names are longer than 256 MiB');
      this.longest = Math.max(this.longest, length);
      this.numbers[at + NAME.shared] = shared;
      this.numbers[at + NAME.start] = start;
      this.numbers[at + NAME.end] = rests.position;
    }
  }

  /** Each name's id in the table. */
  internInto(frames: FrameTable): Int32Array {
    const known = interned.get(frames) ?? { keys: new StringTable(), ids: [0] };
    interned.set(frames, known);
    const { numbers, longest } = this;
    const ids = new Int32Array(numbers.length / NAME.fields);
    const [source, name] = [this.rests.bytes, Buffer.allocUnsafe(longest)];
    const view = dataViewOf(name);
    for (let index = 0, at = 0; index < ids.length; index++, at += NAME.fields) {
      let length = numbers[at + NAME.shared];
      for (let from = numbers[at + NAME.start]; from < numbers[at + NAME.end]; from++) name[length++] = source[from];
      const key = known.keys.internBytes(view, 0, length);
      known.ids[key] ??= functionOfKey(frames, name.toString('utf8', 0, length));
      ids[index] = known.ids[key];
    }
    return ids;
  }
}
