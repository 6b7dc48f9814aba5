// A unit's table of lines, by section 6.2 of DWARF 5. libdw would merge the table's sequences by address, and so mix those
// of the functions that the linker has discarded, which start at 0, into those of live code.
import { posix } from 'node:path';
import { ByteCursor, readU64, stringAt } from '../../../base/byte-cursor.js';
import { FormatError } from '../../../base/errors.js';
import { lastAtOrBelow } from '../../../base/typed-arrays.js';
import { MAX_STRING_BYTES } from '../../elf/elf-file.js';
import type { CodeRange } from '../native-code.js';

/** The linker gives the code that it has discarded one of the lowest addresses. */
export const LOWEST_ADDRESS = 16;
const MAX_FILES = 1 << 20;
/** At most this many rows are kept for one range. */
const MAX_ROWS = 1 << 22;

// These are from <dwarf.h>.
const OPCODE = { extended: 0, copy: 1, advancePc: 2, advanceLine: 3, setFile: 4, constAddPc: 8, fixedAdvancePc: 9 };
const EXTENDED = { endSequence: 1, setAddress: 2 };
const CONTENT = { path: 1, folder: 2 };
const FORM = { string: 0x08, block: 0x09, strp: 0x0e, udata: 0x0f, lineStrp: 0x1f };
/** The forms `data1`, `data2`, `data4`, `data8` and `data16`. */
const DATA_BYTES: Record<number, number | undefined> = { 11: 1, 5: 2, 6: 4, 7: 8, 30: 16 };

/** The contents of `.debug_line`, `.debug_line_str` and `.debug_str`. */
export type LineSections = Record<'lines' | 'lineStrings' | 'strings', Buffer>;

/** A file or a folder. Its path is read only if it is needed. */
interface Entry {
  bytes: Buffer;
  at: number;
  folder: number;
}

/** The code from the last row's end up to `until`. A stretch that the table leaves out has the line 0. */
export interface LineRow {
  until: number;
  file: number;
  line: number;
}

const pathOf = (entry?: Entry): string =>
  entry ? stringAt(entry.bytes.subarray(entry.at, entry.at + MAX_STRING_BYTES), 0) : '';

const NOT_NORMAL = /^\.|\/[./]/;
const under = (folder: string, path: string): string =>
  !folder || !path || path.startsWith('/') ? path || folder : `${folder}/${path}`;

function skipString(cursor: ByteCursor): number {
  const start = cursor.position;
  while (cursor.u8() !== 0);
  return start;
}

/** Before DWARF 5, an empty name ends a list, and the first entry is left out. */
function readOldEntries(cursor: ByteCursor, areFiles: boolean): (Entry | undefined)[] {
  const entries: (Entry | undefined)[] = [undefined];
  for (let at = skipString(cursor); cursor.position > at + 1; at = skipString(cursor)) {
    const [folder = 0] = areFiles ? [cursor.uleb(), cursor.uleb(), cursor.uleb()] : [];
    if (entries.push({ bytes: cursor.bytes, at, folder }) > MAX_FILES) throw tooManyFiles();
  }
  return entries;
}

const tooManyFiles = () => new FormatError(`a table of lines has over ${MAX_FILES} files`);

function readEntries(cursor: ByteCursor, sections: LineSections, readOffset: () => number): Entry[] {
  const readValue = (form: number): number => {
    if (form === FORM.string) return skipString(cursor);
    if (form === FORM.strp || form === FORM.lineStrp) return readOffset();
    if (form === FORM.udata) return cursor.uleb();
    const length = form === FORM.block ? cursor.uleb() : DATA_BYTES[form];
    if (!length) throw new FormatError(`a table of lines has the form ${form}`);
    return cursor.bytes.readUIntLE(cursor.skip(length), Math.min(length, 4));
  };
  const columns = Array.from({ length: cursor.u8() }, () => ({ content: cursor.uleb(), form: cursor.uleb() }));
  const count = cursor.uleb();
  if (count > Math.min(MAX_FILES, cursor.end - cursor.position)) throw tooManyFiles();
  return Array.from({ length: count }, () => {
    const entry = { bytes: cursor.bytes, at: cursor.bytes.length, folder: 0 };
    for (let index = 0; index < columns.length; index++) {
      const { content, form } = columns[index];
      const value = readValue(form);
      if (content === CONTENT.folder) entry.folder = value;
      if (content !== CONTENT.path) continue;
      entry.at = value;
      if (form !== FORM.string) entry.bytes = form === FORM.strp ? sections.strings : sections.lineStrings;
    }
    return entry;
  });
}

export class LineTable {
  private readonly program: CodeRange;
  private readonly instructionBytes: number;
  private readonly lineBase: number;
  private readonly lineRange: number;
  /** The number of operands of each standard opcode. The opcodes above these are the special ones. */
  private readonly operandCounts: number[];
  private readonly folders: (Entry | undefined)[];
  private readonly files: (Entry | undefined)[];
  private readonly names = new Map<number, string | undefined>();

  constructor(
    private readonly sections: LineSections,
    offset: number,
    private readonly compiledIn: string,
  ) {
    const cursor = new ByteCursor(sections.lines, offset);
    const shortLength = cursor.u32();
    const is64Bit = shortLength === 0xffffffff;
    const readOffset = () => (is64Bit ? cursor.u64() : cursor.u32());
    const length = is64Bit ? cursor.u64() : shortLength;
    cursor.end = Math.min(cursor.end, cursor.position + length);
    const version = cursor.u16();
    if (version < 2 || version > 5) throw new FormatError(`a table of lines has the version ${version}`);
    cursor.skip(version >= 5 ? 2 : 0);
    this.program = { start: readOffset() + cursor.position, end: cursor.end };
    this.instructionBytes = cursor.u8();
    cursor.skip(version >= 4 ? 2 : 1);
    this.lineBase = (cursor.u8() << 24) >> 24;
    this.lineRange = cursor.u8() || 1;
    this.operandCounts = Array.from({ length: cursor.u8() }, (_, opcode) => opcode && cursor.u8());
    [this.folders, this.files] = [false, true].map((areFiles) =>
      version >= 5 ? readEntries(cursor, sections, readOffset) : readOldEntries(cursor, areFiles),
    );
  }

  fileName(index: number | undefined): string | undefined {
    if (index === undefined) return undefined;
    if (!this.names.has(index)) {
      const file = this.files[index];
      // In DWARF 5, the first folder is the unit's own.
      const base = pathOf(this.folders[0]) || this.compiledIn;
      const name = pathOf(file);
      const path = under(under(base, file?.folder ? pathOf(this.folders[file.folder]) : ''), name);
      this.names.set(index, name ? (NOT_NORMAL.test(path) ? posix.normalize(path) : path) : undefined);
    }
    return this.names.get(index);
  }

  /** Gives the rows of each of some ascending, disjoint ranges. Where two sequences overlap, the first one counts. */
  rowsIn(ranges: CodeRange[]): LineRow[][] {
    const starts = ranges.map(({ start }) => start);
    const found = ranges.map((): (LineRow & { from: number })[] => []);
    let bytesLeft = ranges.reduce((sum, { start, end }) => sum + end - start, 0);
    const gap = { start: 0, end: 0 };
    const visit = (from: number, until: number, file: number, line: number) => {
      const before = lastAtOrBelow(starts, from);
      gap.start = before < 0 ? 0 : ranges[before].end;
      gap.end = before + 1 < starts.length ? starts[before + 1] : Infinity;
      for (let index = Math.max(0, before); index < ranges.length && starts[index] < until; index++) {
        const row = { from, until: Math.min(until, ranges[index].end), file, line };
        if (from >= row.until || found[index].length >= MAX_ROWS) continue;
        found[index].push(row);
        bytesLeft -= row.until - Math.max(from, starts[index]);
      }
      return bytesLeft > 0;
    };
    this.forEachRow(gap, visit);
    return found.map((rows, index) => {
      const whole: LineRow[] = [];
      let position = starts[index];
      const { end } = ranges[index];
      for (const row of [
        ...rows.sort((one, other) => one.from - other.from),
        { from: end, until: end, file: -1, line: 0 },
      ]) {
        if (row.from > position) whole.push({ until: row.from, file: -1, line: 0 });
        if (row.until > Math.max(position, row.from)) whole.push(row);
        position = Math.max(position, row.until);
      }
      return whole;
    });
  }

  /**
   * Runs the table's program, and visits each stretch of live code until `visit` returns false. Most stretches are of no
   * interest, so those within `gap` are passed over, and `visit` may move that.
   */
  private forEachRow(
    gap: CodeRange,
    visit: (from: number, until: number, file: number, line: number) => boolean,
  ): void {
    const { instructionBytes, lineBase, lineRange, operandCounts } = this;
    const cursor = new ByteCursor(this.sections.lines, this.program.start, this.program.end);
    const { bytes, end } = cursor;
    const firstSpecial = operandCounts.length;
    let address = 0;
    let file = 1;
    let line = 1;
    let isLive = false;
    // These describe the last row of the sequence. Its address is -1 before the first.
    let lastAddress = -1;
    let lastFile = 0;
    let lastLine = 0;
    while (cursor.position < end) {
      const opcode = bytes[cursor.position++];
      if (opcode >= firstSpecial) {
        address += instructionBytes * (((opcode - firstSpecial) / lineRange) | 0);
        line += lineBase + ((opcode - firstSpecial) % lineRange);
      } else if (opcode === OPCODE.extended) {
        const length = cursor.uleb();
        const at = cursor.skip(length);
        if (bytes[at] === EXTENDED.setAddress && length === 9) {
          address = readU64(bytes, at + 1);
          isLive = address >= LOWEST_ADDRESS && (isLive || lastAddress < 0);
        }
        if (bytes[at] !== EXTENDED.endSequence) continue;
      } else if (opcode !== OPCODE.copy) {
        if (opcode === OPCODE.advanceLine) line += cursor.sleb();
        else if (opcode === OPCODE.setFile) file = cursor.uleb();
        else if (opcode === OPCODE.advancePc) address += instructionBytes * cursor.uleb();
        else if (opcode === OPCODE.constAddPc) address += instructionBytes * (((255 - firstSpecial) / lineRange) | 0);
        else if (opcode === OPCODE.fixedAdvancePc) address += cursor.u16();
        else for (let left = operandCounts[opcode]; left > 0; left--) cursor.uleb();
        continue;
      }
      const isWanted =
        isLive && lastAddress >= 0 && address > lastAddress && (lastAddress < gap.start || address > gap.end);
      if (isWanted && !visit(lastAddress, address, lastFile, lastLine)) return;
      lastAddress = address;
      lastFile = file;
      lastLine = line;
      if (opcode !== OPCODE.extended) continue;
      lastAddress = -1;
      address = 0;
      file = line = 1;
      isLive = false;
    }
  }
}
