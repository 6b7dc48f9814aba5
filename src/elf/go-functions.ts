import { ByteCursor, readU64 } from '../base/byte-cursor.js';
import { FormatError } from '../base/errors.js';
import { type ElfFile, MAX_SECTION_BYTES } from './elf-file.js';
import { pointerAt } from './relocations.js';

// Layouts are those of `pcHeader`, `moduledata` and `_func` in Go's runtime/symtab.go and runtime/runtime2.go.
const MAGIC_1_18 = 0xfffffff0;
const MAGIC_1_20 = 0xfffffff1;
const HEADER = { functionCount: 8, textStart: 24, names: 32, pcTables: 56, functions: 64, bytes: 72 };
const MODULE_TEXT = 176;
const FUNC = { name: 4, pcsp: 16, flagsIn118: 37, flagsIn120: 41, bytes: 44 };
const FLAG_TOP_FRAME = 1;
const FLAG_SP_WRITE = 2;

const MAX_FUNCTIONS = 2_000_000;

export interface GoFunction {
  start: number;
  end: number;
  nameOffset: number;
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
  private readonly flagsAt: number;

  static of(elf: ElfFile): GoFunctions | undefined {
    const offset = elf.isGo ? findHeader(elf) : undefined;
    return offset === undefined ? undefined : new GoFunctions(elf, offset);
  }

  private constructor(
    private readonly elf: ElfFile,
    offset: number,
  ) {
    const header = elf.source.read(offset, HEADER.bytes);
    this.count = readU64(header, HEADER.functionCount);
    if (this.count > MAX_FUNCTIONS) throw new FormatError(`Go functions are over the limit of ${MAX_FUNCTIONS}`);
    this.namesOffset = offset + readU64(header, HEADER.names);
    this.pcTablesOffset = offset + readU64(header, HEADER.pcTables);
    this.functionsOffset = offset + readU64(header, HEADER.functions);
    this.flagsAt = header.readUInt32LE(0) === MAGIC_1_18 ? FUNC.flagsIn118 : FUNC.flagsIn120;

    // Go 1.26 leaves the header's field empty. With cgo, Go's code does not start where `.text` does.
    const module = elf.section('.go.module');
    const headerAddress = elf.addressOfOffset(offset) ?? Number.NaN;
    this.textStart = pointerAt(elf, module ? module.address + MODULE_TEXT : headerAddress + HEADER.textStart);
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
    const record = this.elf.source.read(this.functionsOffset + this.records[index], FUNC.bytes);
    return {
      start: this.textStart + this.entries[index],
      end: this.textStart + this.entries[index + 1],
      nameOffset: record.readUInt32LE(FUNC.name),
      pcsp: record.readUInt32LE(FUNC.pcsp),
      isTopFrame: (record[this.flagsAt] & FLAG_TOP_FRAME) !== 0,
      writesSp: (record[this.flagsAt] & FLAG_SP_WRITE) !== 0,
    };
  }

  nameOf({ nameOffset }: GoFunction): string {
    return this.elf.stringAtOffset(this.namesOffset + nameOffset);
  }

  readPcTables(): Buffer {
    const length = this.functionsOffset - this.pcTablesOffset;
    if (length > MAX_SECTION_BYTES) throw new FormatError(`Go's pc tables are over ${MAX_SECTION_BYTES} bytes`);
    return this.elf.source.read(this.pcTablesOffset, length);
  }

  /** Visits each run of a function's code with how far the stack pointer is below its value on entry. */
  forEachSpDelta(pcTables: Buffer, func: GoFunction, visit: (start: number, end: number, delta: number) => void): void {
    const quantum = this.elf.machine === 'x64' ? 1 : 4;
    const cursor = new ByteCursor(pcTables, func.pcsp);
    for (let address = func.start, delta = -1; func.pcsp !== 0 && address < func.end; ) {
      const zigzag = cursor.uleb();
      if (zigzag === 0) return;
      delta = (delta + ((zigzag >>> 1) ^ -(zigzag & 1))) | 0;
      const end = Math.min(address + cursor.uleb() * quantum, func.end);
      if (end === address) return;
      visit(address, end, delta);
      address = end;
    }
  }
}
