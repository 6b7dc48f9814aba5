// The names of a packed tree. The files of one query share most of them, so only those that are new become strings.
import type { ByteCursor } from '../../base/byte-cursor.js';
import { ByteWriter } from '../../base/byte-writer.js';
import { FormatError } from '../../base/errors.js';
import { grown } from '../../base/typed-arrays.js';
import { Uint32Map } from '../../base/uint32-map.js';
import { FOLDED_LIMITS } from '../../formats/folded-reader.js';
import { commonPrefix } from '../../formats/frame-scanner.js';
import type { FrameTable } from '../../profile/frame-table.js';

/** A name is known by two hashes of its bytes. Their seeds are random, so no program can choose names that collide. */
const SEEDS = [0, 1].map(() => (Math.random() * 2 ** 32) | 0);
/** Of the names in a table: each one's id by its first hash, and its second hash by its id. */
const interned = new WeakMap<FrameTable, { ids: Uint32Map; checks: Int32Array }>();

function mixed(hash: number, byte: number, factor: number): number {
  const product = Math.imul(hash ^ byte, factor);
  return product ^ (product >>> 15);
}

/** Three columns: how many bytes each name shares with the one before, how many follow, and those. */
export function packNames(sorted: string[]): { bytes: Buffer }[] {
  const bytes = Buffer.from(sorted.join(''));
  const [view, shares, lengths] = [
    new DataView(bytes.buffer, bytes.byteOffset, bytes.length),
    new ByteWriter(),
    new ByteWriter(),
  ];
  const rests = Buffer.allocUnsafe(bytes.length);
  let [lastStart, start, restBytes] = [0, 0, 0];
  for (const name of sorted) {
    const length = Buffer.byteLength(name);
    const shared = commonPrefix(view, lastStart, view, start, Math.min(start - lastStart, length));
    shares.uleb(shared);
    lengths.uleb(length - shared);
    for (let at = start + shared; at < start + length; at++) rests[restBytes++] = bytes[at];
    lastStart = start;
    start += length;
  }
  return [shares, lengths, { bytes: rests.subarray(0, restBytes) }];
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
    const known = interned.get(frames) ?? { ids: new Uint32Map(), checks: new Int32Array(0) };
    interned.set(frames, known);
    const { numbers, longest } = this;
    const ids = new Int32Array(numbers.length / NAME.fields);
    const [source, name] = [this.rests.bytes, Buffer.allocUnsafe(longest)];
    // Of each beginning of the present name, by its length.
    const [hashes, checks] = SEEDS.map((seed) => new Int32Array(longest + 1).fill(seed, 0, 1));
    for (let index = 0, at = 0; index < ids.length; index++, at += NAME.fields) {
      let length = numbers[at + NAME.shared];
      for (let from = numbers[at + NAME.start]; from < numbers[at + NAME.end]; from++, length++) {
        name[length] = source[from];
        hashes[length + 1] = mixed(hashes[length], source[from], 0x2c1b3c6d);
        checks[length + 1] = mixed(checks[length], source[from], 0x297a2d39);
      }
      const hash = hashes[length] >>> 1;
      let id = known.ids.get(hash);
      if (id === 0 || known.checks[id] !== checks[length]) {
        id = frames.internUnchecked(name.toString('utf8', 0, length));
        if (id >= known.checks.length) known.checks = grown(known.checks, 2 * id + ids.length);
        known.ids.set(hash, id);
        known.checks[id] = checks[length];
      }
      ids[index] = id;
    }
    return ids;
  }
}
