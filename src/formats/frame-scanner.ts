import { StringTable } from '../base/hash-tables.js';
import { printable } from '../base/text.js';
import type { CallTree } from '../profile/call-tree.js';

const SEMICOLON = 0x3b;
const SEMICOLONS = 0x3b3b3b3b;

/** Finds where a frame ends and which name it is, four bytes at a time. Only a new name becomes a string. */
export class FrameScanner {
  /** Where the frame last scanned ended: at a `;`, or at the limit. */
  end = 0;
  /** The names as the text has them, and the name id of each. */
  private readonly spellings = new StringTable();
  private readonly nameIds = [0];

  /** Two spellings that are not UTF-8 have come out as this one name. */
  mergedName?: string;
  private readonly lossyNames = new Map<string, string>();

  constructor(private readonly tree: CallTree) {}

  /** The size of all distinct names. */
  get nameBytes(): number {
    return this.spellings.startOf(this.spellings.size);
  }

  /** The name id of the frame at `start`, or 0 if it is blank. `view` is over `bytes`. */
  scan(bytes: Buffer, view: DataView, start: number, limit: number): number {
    let at = start;
    for (; at + 4 <= limit; at += 4) {
      const zeroAtSemicolon = view.getInt32(at, true) ^ SEMICOLONS;
      if (((zeroAtSemicolon - 0x01010101) & ~zeroAtSemicolon & 0x80808080) !== 0) break;
    }
    while (at < limit && bytes[at] !== SEMICOLON) at++;
    this.end = at;
    const spelling = this.spellings.internBytes(view, start, at - start);
    if (spelling === this.nameIds.length) {
      // Trimming also takes gala-gopher's "; " separator, and the byte order mark of a file joined to another.
      const name = printable(bytes.toString('utf8', start, at).trim());
      if (name.includes('\ufffd')) this.noteLossy(name, bytes.toString('latin1', start, at).replaceAll(' ', ''));
      this.nameIds.push(name === '' ? 0 : this.tree.intern(name));
    }
    return this.nameIds[spelling];
  }

  private noteLossy(name: string, spelling: string): void {
    if ((this.lossyNames.get(name) ?? spelling) !== spelling) this.mergedName = name;
    this.lossyNames.set(name, spelling);
  }
}
