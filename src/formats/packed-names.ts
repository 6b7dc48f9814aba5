// The names of a packed tree, each after its length. They are sorted, and files that follow each other share most of
// them, so one file's are matched by going down the last one's beside them. Only the others become strings.
import type { ByteCursor } from '../base/byte-cursor.js';
import type { CallTree } from '../profile/call-tree.js';
import { type FrameTable, printableKey } from '../profile/frame-table.js';
import { commonPrefix } from './frame-scanner.js';

const lastInterned = new WeakMap<FrameTable, { names: PackedNames; ids: Int32Array }>();

export class PackedNames {
  private readonly bytes: Buffer;
  private readonly view: DataView;
  private readonly starts: Int32Array;
  private readonly lengths: Int32Array;

  constructor(
    cursor: ByteCursor,
    readonly count: number,
  ) {
    this.bytes = cursor.bytes;
    this.view = new DataView(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length);
    this.starts = new Int32Array(count);
    this.lengths = new Int32Array(count);
    for (let index = 0; index < count; index++) {
      const length = cursor.uleb();
      this.starts[index] = cursor.skip(length);
      this.lengths[index] = length;
    }
  }

  /** Each name's id in the tree. */
  internInto(tree: CallTree): Int32Array {
    const { names: last, ids: lastIds } = lastInterned.get(tree.frames) ?? { names: this, ids: new Int32Array() };
    const ids = new Int32Array(this.count);
    for (let index = 0, at = 0; index < ids.length; index++) {
      let order = -1;
      for (; at < lastIds.length; at++) {
        order = this.compare(index, last, at);
        if (order <= 0) break;
      }
      ids[index] = order === 0 ? lastIds[at++] : tree.intern(this.textOf(index));
    }
    lastInterned.set(tree.frames, { names: this, ids });
    return ids;
  }

  private textOf(index: number): string {
    return printableKey(this.bytes.toString('utf8', this.starts[index], this.starts[index] + this.lengths[index]));
  }

  private compare(index: number, other: PackedNames, otherIndex: number): number {
    const start = this.starts[index];
    const otherStart = other.starts[otherIndex];
    const length = Math.min(this.lengths[index], other.lengths[otherIndex]);
    const same = commonPrefix(this.view, start, other.view, otherStart, length);
    if (same === length) return this.lengths[index] - other.lengths[otherIndex];
    return this.bytes[start + same] - other.bytes[otherStart + same];
  }
}
