import { ByteCursor, readU64 } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { type ElfFile, MAX_SECTION_BYTES } from './elf-file.js';
import { pointerAt } from './relocations.js';

// Layouts are those of `pcHeader`, `moduledata` and `_func` in Go's runtime/symtab.go and runtime/runtime2.go.
const MAGIC_1_18 = 0xfffffff0;
const MAGIC_1_20 = 0xfffffff1;
const HEADER = {
  functionCount: 8,
  textStart: 24,
  names: 32,
  units: 40,
  files: 48,
  pcTables: 56,
  functions: 64,
  bytes: 72,
};
const MODULE = { functionCount: 136, text: 176 };
const FUNC = { name: 4, pcsp: 16, files: 20, lines: 24, tableCount: 28, unit: 32, bytes: 44 };
/** What differs between the two formats: in a function, in the module, and in an inlined call. */
const IN_1_18 = { flags: 37, dataCount: 39, tables: 40, data: 304, callName: 12, callAddress: 16, callBytes: 20 };
const IN_1_20 = { flags: 41, dataCount: 43, tables: 44, data: 320, callName: 4, callAddress: 8, callBytes: 16 };
/** Where a function and an inlined call have the line of their declaration, from Go 1.20. */
const START_LINE = { inFunction: 36, inCall: 12 };
const [INLINING_TABLE, INLINING_DATA] = [2, 3];
const FLAG_TOP_FRAME = 1;
const FLAG_SP_WRITE = 2;

const MAX_FUNCTIONS = 2_000_000;

export interface GoFunction {
  start: number;
  end: number;
  nameOffset: number;
  /** Where its `_func` is in the file. */
  recordOffset: number;
  /** Where its stack pointer deltas are in the pc tables, or 0. */
  pcsp: number;
  /** Go's own traceback ends here. */
  isTopFrame: boolean;
  /** It moves the stack pointer in a way that the deltas do not describe. */
  writesSp: boolean;
}

function isHeader(bytes: Buffer): boolean {
  if (bytes.length < HEADER.bytes) return false;
  const magic = bytes.readUInt32LE(0);
  return (magic === MAGIC_1_18 || magic === MAGIC_1_20) && bytes.readUInt16LE(4) === 0 && bytes[7] === 8;
}

function findHeader(elf: ElfFile): number | undefined {
  const own = elf.section('.gopclntab') ?? elf.section('.data.rel.ro.gopclntab');
  if (own) return isHeader(elf.source.read(own.offset, HEADER.bytes)) ? own.offset : undefined;
  // Before Go 1.26, an external linker folds the table of a position-independent program into this section.
  const merged = elf.section('.data.rel.ro');
  if (!merged) return undefined;
  const bytes = elf.contentsOf(merged);
  const tail = Buffer.of(0xff, 0xff, 0xff, 0, 0, elf.machine === 'x64' ? 1 : 4, 8);
  for (let at = bytes.indexOf(tail, 1); at > 0; at = bytes.indexOf(tail, at + 1)) {
    if (isHeader(bytes.subarray(at - 1, at - 1 + HEADER.bytes))) return merged.offset + at - 1;
  }
  return undefined;
}

/** The function table of a program built by Go 1.18 or later, which stripping leaves in place. */
export class GoFunctions {
  readonly count: number;
  /** Each function's offset from the start of Go's code, and then the end of the last. */
  private readonly entries: Uint32Array;
  private readonly records: Uint32Array;
  private readonly textStart: number;
  private readonly namesOffset: number;
  private readonly pcTablesOffset: number;
  private readonly functionsOffset: number;
  private readonly format: typeof IN_1_20;
  private readonly header: Buffer;
  private dataAddress?: number;

  static of(elf: ElfFile): GoFunctions | undefined {
    const offset = elf.isGo ? findHeader(elf) : undefined;
    return offset === undefined ? undefined : new GoFunctions(elf, offset);
  }

  private constructor(
    private readonly elf: ElfFile,
    private readonly offset: number,
  ) {
    const header = elf.source.read(offset, HEADER.bytes);
    this.header = header;
    this.count = readU64(header, HEADER.functionCount);
    if (this.count > MAX_FUNCTIONS) throw new FormatError(`Go functions are over the limit of ${MAX_FUNCTIONS}`);
    this.namesOffset = offset + readU64(header, HEADER.names);
    this.pcTablesOffset = offset + readU64(header, HEADER.pcTables);
    this.functionsOffset = offset + readU64(header, HEADER.functions);
    this.format = header.readUInt32LE(0) === MAGIC_1_18 ? IN_1_18 : IN_1_20;

    // Go 1.26 leaves the header's field empty. With cgo, Go's code does not start where `.text` does.
    const module = elf.section('.go.module');
    const headerAddress = elf.addressOfOffset(offset) ?? Number.NaN;
    this.textStart = pointerAt(elf, module ? module.address + MODULE.text : headerAddress + HEADER.textStart);
    if (this.textStart === 0) throw new FormatError("the start of Go's code is not recorded");

    const table = elf.source.read(this.functionsOffset, this.count * 8 + 4);
    this.entries = new Uint32Array(this.count + 1);
    this.records = new Uint32Array(this.count);
    for (let index = 0; index <= this.count; index++) {
      this.entries[index] = table.readUInt32LE(index * 8);
      if (index < this.count) this.records[index] = table.readUInt32LE(index * 8 + 4);
      if (this.entries[index] < this.entries[index - 1]) throw new FormatError("Go's functions are out of order");
    }
  }

  forEachRange(visit: (start: number, end: number, index: number) => void): void {
    const { entries, textStart } = this;
    for (let index = 0; index < this.count; index++)
      visit(textStart + entries[index], textStart + entries[index + 1], index);
  }

  at(index: number): GoFunction {
    const recordOffset = this.functionsOffset + this.records[index];
    const record = this.elf.source.read(recordOffset, FUNC.bytes);
    return {
      recordOffset,
      start: this.textStart + this.entries[index],
      end: this.textStart + this.entries[index + 1],
      nameOffset: record.readUInt32LE(FUNC.name),
      pcsp: record.readUInt32LE(FUNC.pcsp),
      isTopFrame: (record[this.format.flags] & FLAG_TOP_FRAME) !== 0,
      writesSp: (record[this.format.flags] & FLAG_SP_WRITE) !== 0,
    };
  }

  containing(address: number): GoFunction | undefined {
    const index = lastAtOrBelow(this.entries, address - this.textStart);
    return index >= 0 && index < this.count ? this.at(index) : undefined;
  }

  /** Where its tables of files, lines and inlined calls are, and what the numbers in two of those mean. */
  detailOf({ recordOffset, start }: GoFunction) {
    const { elf, format, header, offset } = this;
    const wordAt = (at: number) => elf.source.read(at, 4).readInt32LE(0);
    const startLineAt = (at: number) => (format === IN_1_20 ? wordAt(at) : 0);
    const tableCount = wordAt(recordOffset + FUNC.tableCount);
    const hasData = elf.source.read(recordOffset + format.dataCount, 1)[0] > INLINING_DATA;
    const callsAt =
      hasData && tableCount > INLINING_TABLE
        ? wordAt(recordOffset + format.tables + 4 * (tableCount + INLINING_DATA))
        : -1;
    const filesAt = offset + readU64(header, HEADER.units) + 4 * wordAt(recordOffset + FUNC.unit);
    return {
      startLine: startLineAt(recordOffset + START_LINE.inFunction),
      files: wordAt(recordOffset + FUNC.files),
      lines: wordAt(recordOffset + FUNC.lines),
      calls: callsAt < 0 ? 0 : wordAt(recordOffset + format.tables + 4 * INLINING_TABLE),
      fileAt(index: number): string | undefined {
        const nameAt = index < 0 ? -1 : wordAt(filesAt + 4 * index);
        return nameAt < 0 ? undefined : elf.stringAtOffset(offset + readU64(header, HEADER.files) + nameAt);
      },
      /** Gives an inlined function, with an address whose line is that of its call. */
      callAt: (index: number): { name: string; startLine: number; address: number } => {
        this.dataAddress ??= pointerAt(elf, this.findModule() + format.data);
        const call = elf.offsetOfAddress(this.dataAddress + callsAt + index * format.callBytes) ?? -Infinity;
        return {
          name: this.nameOf({ nameOffset: wordAt(call + format.callName) }),
          startLine: startLineAt(call + START_LINE.inCall),
          address: start + wordAt(call + format.callAddress),
        };
      },
    };
  }

  nameOf({ nameOffset }: Pick<GoFunction, 'nameOffset'>): string {
    return this.elf.stringAtOffset(this.namesOffset + nameOffset);
  }

  readPcTables(): Buffer {
    const length = this.functionsOffset - this.pcTablesOffset;
    if (length > MAX_SECTION_BYTES) throw new FormatError(`Go's pc tables are over ${MAX_SECTION_BYTES} bytes`);
    return this.elf.source.read(this.pcTablesOffset, length);
  }

  /** Visits each run of a function's code with its value in one of the pc tables. */
  forEachValue(
    pcTables: Buffer,
    func: GoFunction,
    table: number,
    visit: (start: number, end: number, value: number) => void,
  ): void {
    const quantum = this.elf.machine === 'x64' ? 1 : 4;
    const cursor = new ByteCursor(pcTables, table);
    for (let address = func.start, value = -1; table > 0 && address < func.end; ) {
      const zigzag = cursor.uleb();
      if (zigzag === 0 && address > func.start) return;
      value = (value + ((zigzag >>> 1) ^ -(zigzag & 1))) | 0;
      const end = Math.min(address + cursor.uleb() * quantum, func.end);
      if (end === address) return;
      visit(address, end, value);
      address = end;
    }
  }

  /**
   * Finds the module's record, which has no section of its own before Go 1.26. It holds the length of the table of
   * functions twice.
   */
  private findModule(): number {
    const { elf } = this;
    const [own, data] = [elf.section('.go.module'), elf.section('.noptrdata')];
    if (own) return own.address;
    const bytes = data ? elf.contentsOf(data) : Buffer.alloc(0);
    const lengths = Buffer.from(new BigUint64Array(2).fill(BigInt(this.count + 1)).buffer);
    for (let at = bytes.indexOf(lengths); data && at >= 0; at = bytes.indexOf(lengths, at + 1)) {
      const address = data.address + at - MODULE.functionCount;
      if (pointerAt(elf, address) === elf.addressOfOffset(this.offset)) return address;
    }
    throw new FormatError("Go's description of its module is missing");
  }
}
