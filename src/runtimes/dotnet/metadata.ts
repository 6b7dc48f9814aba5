// The names in an assembly's metadata, by ECMA-335, partition II, sections 22 and 24. It reads only the rows asked for.
import { stringAt } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';

export const METADATA_MAGIC = 'BSJB';
const [MAX_STREAMS, MAX_NAME_BYTES, MAX_NESTING] = [16, 1024, 16];
export const TABLE = { typeReference: 1, type: 2, methodPointer: 5, method: 6, member: 10, assembly: 32, nested: 41 };

/** The tables that each kind of coded index may point into. 63 is one that does not exist. */
const CODED: Record<string, number[]> = {
  T: [2, 1, 27],
  C: [4, 8, 23],
  A: [6, 4, 1, 2, 8, 9, 10, 0, 14, 23, 20, 17, 26, 27, 32, 35, 38, 39, 40, 42, 44, 43],
  F: [4, 8],
  D: [2, 6, 32],
  P: [2, 1, 26, 6, 27],
  H: [20, 23],
  M: [6, 10],
  W: [4, 6],
  I: [38, 35, 39],
  K: [63, 63, 6, 10, 63],
  R: [0, 26, 35, 1],
};
/** Each table's columns: a width, an index into a heap (s, g, b), a coded index, or `#` and a table. */
const COLUMNS =
  `2 s g g g,R s s,4 s s T #4 #6,#4,2 s b,#6,4 2 2 s b #8,#8,2 2 s,#2 T,P s b,2 C b,A K b,F b,2 D b,2 4 #2,4 #4,b,
  #2 #20,#20,2 s T,#2 #23,#23,2 s b,2 #6 H,#2 M M,s,b,2 W s #26,4 #4,4 4,4,4 2 2 2 2 4 b s s,4,4 4 4,2 2 2 2 4 b s s b,4 #35,
  4 4 4 #35,4 s b,4 4 s s I,4 4 s I,#2 #2`
    .split(',')
    .map((columns) => columns.trim().split(' '));
const HEAP_BITS: Record<string, number> = { s: 1, g: 2, b: 4 };
const HAS_EXTRA_WORD = 0x40;

export interface MethodName {
  /** The outermost has its namespace. */
  types: string[];
  method: string;
}

export class Metadata {
  private readonly strings: { start: number; size: number };
  private readonly counts = new Uint32Array(64);
  private readonly tables: { start: number; widths: number[]; rowBytes: number }[] = [];

  constructor(
    private readonly memory: ByteSource,
    root: number,
  ) {
    const streams = this.streamsAt(root);
    const [strings, tables] = [streams.get('#Strings'), streams.get('#~') ?? streams.get('#-')];
    if (!strings || !tables) throw new FormatError('metadata lacks its tables or its strings');
    this.strings = strings;
    const header = memory.read(tables.start, 24);
    let start = tables.start + header.length;
    for (let table = 0; table < this.counts.length; table++) {
      if (!((header[8 + (table >> 3)] >> (table & 7)) & 1)) continue;
      this.counts[table] = memory.read(start, 4).readUInt32LE();
      start += 4;
    }
    if (header[6] & HAS_EXTRA_WORD) start += 4;
    for (const [table, columns] of COLUMNS.entries()) {
      const widths = columns.map((column) => this.widthOf(column, header[6]));
      const rowBytes = widths.reduce((sum, width) => sum + width);
      this.tables.push({ start, widths, rowBytes });
      start += rowBytes * this.counts[table];
    }
  }

  assemblyNameAddress(): number {
    return this.strings.start + this.cell(TABLE.assembly, 1, 7);
  }

  assemblyName(): string {
    return this.text(TABLE.assembly, 1, 7);
  }

  method(row: number): MethodName {
    // A type's methods are a run of rows, or in metadata that was emitted a run of pointers to them.
    let place = this.counts[TABLE.methodPointer] ? 1 : row;
    while (this.counts[TABLE.methodPointer] && this.cell(TABLE.methodPointer, place, 0) !== row) place++;
    const type = this.lastRowAtOrBelow(TABLE.type, 5, place);
    return { types: this.type(TABLE.type, type), method: this.text(TABLE.method, row, 3) };
  }

  /** Gives the name of a method in another assembly. */
  memberName(row: number): string {
    return this.text(TABLE.member, row, 1);
  }

  /** Gives the name of a type from its definition or from a reference to it. */
  type(table: number, row: number, depth = 0): string[] {
    if (depth > MAX_NESTING) throw new FormatError(`a type is nested over ${MAX_NESTING} deep`);
    const [name, outer] = [this.text(table, row, 1), this.outerOf(table, row)];
    if (outer) return [...this.type(table, outer, depth + 1), name];
    return [[this.text(table, row, 2), name].filter(Boolean).join('.')];
  }

  private outerOf(table: number, row: number): number {
    if (table === TABLE.typeReference) {
      const scope = this.cell(table, row, 0);
      return CODED.R[scope & 3] === table ? scope >>> 2 : 0;
    }
    const found = this.lastRowAtOrBelow(TABLE.nested, 0, row);
    return found && this.cell(TABLE.nested, found, 0) === row ? this.cell(TABLE.nested, found, 1) : 0;
  }

  private streamsAt(root: number): Map<string, { start: number; size: number }> {
    const head = this.memory.read(root, 16);
    if (head.toString('latin1', 0, 4) !== METADATA_MAGIC) throw new FormatError(`no metadata is at ${root}`);
    const streams = new Map<string, { start: number; size: number }>();
    let at = root + head.length + head.readUInt32LE(12) + 4;
    for (let left = Math.min(this.memory.read(at - 2, 2).readUInt16LE(), MAX_STREAMS); left > 0; left--) {
      const header = this.memory.read(at, 40);
      const name = stringAt(header, 8);
      streams.set(name, { start: root + header.readUInt32LE(0), size: header.readUInt32LE(4) });
      at += 8 + 4 * Math.ceil((name.length + 1) / 4);
    }
    return streams;
  }

  private widthOf(column: string, heapSizes: number): number {
    if (Number(column)) return Number(column);
    if (column in HEAP_BITS) return heapSizes & HEAP_BITS[column] ? 4 : 2;
    const tables = CODED[column] ?? [Number(column.slice(1))];
    const most = 2 ** (16 - Math.ceil(Math.log2(tables.length)));
    return tables.some((table) => this.counts[table] >= most) ? 4 : 2;
  }

  /** Rows count from 1. */
  private cell(table: number, row: number, column: number): number {
    if (row < 1 || row > this.counts[table]) throw new FormatError(`metadata table ${table} has no row ${row}`);
    const { start, widths, rowBytes } = this.tables[table];
    const before = widths.slice(0, column).reduce((sum, width) => sum + width, 0);
    return this.memory.read(start + (row - 1) * rowBytes + before, widths[column]).readUIntLE(0, widths[column]);
  }

  private text(table: number, row: number, column: number): string {
    const offset = this.cell(table, row, column);
    const length = Math.min(this.strings.size - offset, MAX_NAME_BYTES);
    return stringAt(this.memory.read(this.strings.start + offset, length), 0);
  }

  private lastRowAtOrBelow(table: number, column: number, value: number): number {
    let [low, high] = [0, this.counts[table]];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.cell(table, middle, column) <= value) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
