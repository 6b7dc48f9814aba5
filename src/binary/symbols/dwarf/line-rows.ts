import { posix } from 'node:path';
import { readU64 } from '../../../base/byte-cursor.js';
import { ATTRIBUTE, type DwarfFile } from './dwarf-file.js';

/** A unit's table of lines, which libdw keeps in the order of addresses. */
export class LineRows {
  private readonly lines: number = 0;
  private readonly count: number = 0;
  private readonly files: number = 0;
  private readonly compiledIn: string;
  private readonly names = new Map<number, string | undefined>();
  private readonly word = Buffer.alloc(8);
  private readonly spare = Buffer.alloc(8);

  constructor(
    private readonly file: DwarfFile,
    unit: Buffer,
  ) {
    const { word, spare } = this;
    if (file.dw.lines(unit, word, spare) === 0) [this.lines, this.count] = [readU64(word), readU64(spare)];
    if (file.dw.files(unit, word, spare) === 0) this.files = readU64(word);
    this.compiledIn = file.text(unit, ATTRIBUTE.compiledIn) ?? '';
  }

  fileName(index: number | undefined): string | undefined {
    if (index === undefined) return undefined;
    if (!this.names.has(index)) {
      const { compiledIn } = this;
      const name: string | null = this.file.dw.fileName(this.files, index, null, null);
      // libdw has put the unit's folder before some names already, and calls the one that DWARF 4 leaves out `???`.
      const isWhole = name?.startsWith('/') || name?.startsWith(`${compiledIn}/`);
      this.names.set(index, name && name !== '???' ? posix.join(isWhole ? '' : compiledIn, name) : undefined);
    }
    return this.names.get(index);
  }

  /** Visits the stretches that make up a range of addresses, by their ends. Some have no line. */
  forEachIn(start: number, end: number, visit: (until: number, file: string | undefined, line: number) => void): void {
    const { dw } = this.file;
    const { word, spare } = this;
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.addressOf(middle) <= start) low = middle + 1;
      else high = middle;
    }
    for (let [next, at] = [low, start]; at < end; next++) {
      const until = next < this.count ? Math.min(end, this.addressOf(next)) : end;
      if (until <= at) continue;
      const row = next > 0 && dw.line(this.lines, next - 1);
      const isCode = row && dw.lineEnds(row, word) === 0 && word[0] === 0;
      const file = isCode && dw.lineFile(row, spare, word) === 0 ? this.fileName(readU64(word)) : undefined;
      visit(until, file, file && dw.lineNumber(row, word) === 0 ? word.readInt32LE(0) : 0);
      at = until;
    }
  }

  private addressOf(index: number): number {
    this.file.dw.lineAddress(this.file.dw.line(this.lines, index), this.word);
    return readU64(this.word);
  }
}
