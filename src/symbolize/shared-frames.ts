import { keyOfRow } from '../profile/frame-table.js';
import type { FunctionRow } from '../profile/frames.js';
import { Frame } from '../profile/sample.js';

/** A frame, its row and its entry, beside their text. */
const FRAME_BYTES = 256;

const bytesFor = (key: string): number => FRAME_BYTES + 2 * key.length;

/** A function is inlined into many others, which all share one frame for it. */
export class SharedFrames {
  private readonly byKey = new Map<string, { frame: Frame; uses: number }>();

  /** Says what frames for these rows would add. Nothing is added until `frameFor` is called. */
  plan(rows: FunctionRow[]): { newBytes: number; frameFor(row: FunctionRow): Frame } {
    const keys = new Map(rows.map((row) => [row, keyOfRow(row)]));
    const added = new Set([...keys.values()].filter((key) => !this.byKey.has(key)));
    return {
      newBytes: [...added].reduce((sum, key) => sum + bytesFor(key), 0),
      frameFor: (row) => {
        const key = keys.get(row) ?? keyOfRow(row);
        const shared = this.byKey.get(key) ?? { frame: new Frame(row, undefined, key), uses: 0 };
        this.byKey.set(key, shared);
        shared.uses++;
        return shared.frame;
      },
    };
  }

  /** Undoes one call of `frameFor`, and returns the bytes that this frees. */
  release({ row }: Frame): number {
    const key = keyOfRow(row);
    const shared = this.byKey.get(key);
    if (!shared || --shared.uses > 0) return 0;
    this.byKey.delete(key);
    return bytesFor(key);
  }
}
