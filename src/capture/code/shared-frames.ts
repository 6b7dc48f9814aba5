import { keyOfRow } from '../../profile/frame-table.js';
import type { FunctionRow } from '../../profile/frames.js';
import { Frame } from '../../profile/sample.js';

/** A frame, its row and its entry, beside their text. */
const FRAME_BYTES = 256;

/** A function is inlined into many others, which all share one frame for it. */
export class SharedFrames {
  private readonly byKey = new Map<string, Frame>();

  /** Says what frames for these rows would add. Nothing is added until `frameFor` is called. */
  plan(rows: FunctionRow[]): { newBytes: number; frameFor(row: FunctionRow): Frame } {
    const keys = new Map(rows.map((row) => [row, keyOfRow(row)]));
    const added = new Set([...keys.values()].filter((key) => !this.byKey.has(key)));
    return {
      newBytes: [...added].reduce((sum, key) => sum + FRAME_BYTES + 2 * key.length, 0),
      frameFor: (row) => {
        const key = keys.get(row) ?? keyOfRow(row);
        const frame = this.byKey.get(key) ?? new Frame(row, undefined, key);
        this.byKey.set(key, frame);
        return frame;
      },
    };
  }
}
