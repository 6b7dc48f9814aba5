// The names of a packed tree. They are sorted, and files that follow each other share most of them, so one file's are
// matched by going down the last one's beside them. Only the others become strings.
import type { ByteCursor } from '../base/byte-cursor.js';
import { ByteWriter } from '../base/byte-writer.js';
import { FormatError } from '../base/errors.js';
import type { FrameTable } from '../profile/frame-table.js';
import { FOLDED_LIMITS } from './folded-reader.js';
import { commonPrefix } from './frame-scanner.js';

const lastInterned = new WeakMap<FrameTable, { names: PackedNames; ids: Int32Array }>();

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

/** Goes down a list of names, with the present one written out. */
class NameWalk {
  readonly bytes: Buffer;
  index = -1;
  length = 0;
  shared = 0;

  constructor(
    private readonly source: Buffer,
    private readonly numbers: Int32Array,
    longest: number,
  ) {
    this.bytes = Buffer.allocUnsafe(longest);
  }

  /** False past the last. */
  next(): boolean {
    const { source, numbers, bytes } = this;
    const at = NAME.fields * ++this.index;
    if (at >= numbers.length) return false;
    let length = numbers[at + NAME.shared];
    this.shared = length;
    for (let from = numbers[at + NAME.start]; from < numbers[at + NAME.end]; from++) bytes[length++] = source[from];
    this.length = length;
    return true;
  }

  /** -1 past its end. */
  byteAt(offset: number): number {
    return offset < this.length ? this.bytes[offset] : -1;
  }
}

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
    const last = lastInterned.get(frames);
    const [ours, theirs] = [this.walk(), (last?.names ?? this).walk()];
    const ids = new Int32Array(this.numbers.length / NAME.fields);
    const lastIds = last?.ids ?? ids;
    let hasTheirs = last !== undefined && theirs.next();
    // How many bytes the two that were last compared have in common. A step down either list keeps most of them.
    let same = 0;
    while (ours.next()) {
      let order = 1;
      while (order > 0 && hasTheirs) {
        same = Math.min(same, ours.shared, theirs.shared);
        while (same < ours.length && ours.bytes[same] === theirs.byteAt(same)) same++;
        order = ours.byteAt(same) - theirs.byteAt(same);
        if (order >= 0) hasTheirs = theirs.next();
      }
      ids[ours.index] =
        order === 0 ? lastIds[theirs.index - 1] : frames.internUnchecked(ours.bytes.toString('utf8', 0, ours.length));
    }
    lastInterned.set(frames, { names: this, ids });
    return ids;
  }

  private walk(): NameWalk {
    return new NameWalk(this.rests.bytes, this.numbers, this.longest);
  }
}
