// The names of a packed tree. They are sorted, and files that follow each other share most of them, so one file's are
// matched by going down the last one's beside them. Only the others become strings.
import type { ByteCursor } from '../base/byte-cursor.js';
import { ByteWriter } from '../base/byte-writer.js';
import { FormatError } from '../base/errors.js';
import { type FrameTable, printableKey } from '../profile/frame-table.js';
import { FOLDED_LIMITS } from './folded-reader.js';
import { commonPrefix } from './frame-scanner.js';

const lastInterned = new WeakMap<FrameTable, { names: PackedNames; ids: Int32Array }>();

const viewOf = ({ buffer, byteOffset, length }: Buffer) => new DataView(buffer, byteOffset, length);

/** Three columns: how many bytes each name shares with the one before, how many follow, and those. */
export function packNames(sorted: string[]): { bytes: Buffer }[] {
  const bytes = Buffer.from(sorted.join(''));
  const [view, shares, lengths] = [viewOf(bytes), new ByteWriter(), new ByteWriter()];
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

export class PackedNames {
  private readonly view: DataView;

  /** `shares` may be less than what a name has in common with the one before. */
  private constructor(
    private readonly bytes: Buffer,
    private readonly starts: Int32Array,
    private readonly lengths: Int32Array,
    private readonly shares: Int32Array,
  ) {
    this.view = viewOf(bytes);
  }

  /** Of version 1, where each is whole, after its length. */
  static whole(cursor: ByteCursor, count: number): PackedNames {
    const [starts, lengths] = [new Int32Array(count), new Int32Array(count)];
    for (let index = 0; index < count; index++) {
      const length = cursor.uleb();
      starts[index] = cursor.skip(length);
      lengths[index] = length;
    }
    return new PackedNames(cursor.bytes, starts, lengths, new Int32Array(count));
  }

  static inColumns([shareColumn, lengthColumn, rests]: ByteCursor[], count: number): PackedNames {
    const [starts, lengths, shares] = [new Int32Array(count), new Int32Array(count), new Int32Array(count)];
    let total = 0;
    for (let index = 0, lastLength = 0; index < count; index++) {
      const shared = shareColumn.uleb();
      const length = shared + lengthColumn.uleb();
      if (shared > lastLength || total + length > FOLDED_LIMITS.nameBytes)
        throw new FormatError(`its name ${index} is invalid`);
      starts[index] = total;
      shares[index] = shared;
      lengths[index] = lastLength = length;
      total += length;
    }
    const [bytes, source] = [Buffer.allocUnsafe(total), rests.bytes];
    for (let index = 0, lastStart = 0; index < count; lastStart = starts[index++]) {
      bytes.copyWithin(starts[index], lastStart, lastStart + shares[index]);
      let at = starts[index] + shares[index];
      for (let from = rests.skip(lengths[index] - shares[index]); from < rests.position; ) bytes[at++] = source[from++];
    }
    return new PackedNames(bytes, starts, lengths, shares);
  }

  /** Each name's id in the table. */
  internInto(frames: FrameTable): Int32Array {
    const { names: last, ids: lastIds } = lastInterned.get(frames) ?? { names: this, ids: new Int32Array() };
    const ids = new Int32Array(this.starts.length);
    // How many bytes the two that were last compared have in common. A step down either list keeps most of them.
    let same = 0;
    for (let index = 0, at = 0; index < ids.length; index++) {
      let order = 1;
      while (order > 0 && at < lastIds.length) {
        same = this.commonWith(index, last, at, Math.min(same, this.shares[index], last.shares[at]));
        order = this.byteAt(index, same) - last.byteAt(at, same);
        if (order >= 0) at++;
      }
      ids[index] = order === 0 ? lastIds[at - 1] : frames.intern(this.textOf(index));
    }
    lastInterned.set(frames, { names: this, ids });
    return ids;
  }

  private textOf(index: number): string {
    return printableKey(this.bytes.toString('utf8', this.starts[index], this.starts[index] + this.lengths[index]));
  }

  /** -1 past its end. */
  private byteAt(index: number, offset: number): number {
    return offset < this.lengths[index] ? this.bytes[this.starts[index] + offset] : -1;
  }

  private commonWith(index: number, other: PackedNames, otherIndex: number, known: number): number {
    const rest = Math.min(this.lengths[index], other.lengths[otherIndex]) - known;
    return (
      known + commonPrefix(this.view, this.starts[index] + known, other.view, other.starts[otherIndex] + known, rest)
    );
  }
}
