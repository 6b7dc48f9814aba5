import { readI32 } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { type ElfFile, MAX_SECTION_BYTES } from './elf-file.js';

export interface ElfSymbol {
  address: number;
  size: number;
}

/** Where a `.symtab` or `.dynsym` and its names lie in the file. */
export interface SymbolTable {
  offset: number;
  count: number;
  namesOffset: number;
  namesBytes: number;
}

// These are from <elf.h>.
const SYMBOL_64 = { bytes: 24, info: 4, section: 6, address: 8, size: 16 };
const SYMBOL_32 = { bytes: 16, info: 12, section: 14, address: 4, size: 8 };
const SHT_SYMTAB = 2;
const SHT_DYNSYM = 11;
const SHN_LORESERVE = 0xff00;
const STT_FUNC = 2;
const DT_HASH = 4;
const DT_STRTAB = 5;
const DT_SYMTAB = 6;
const DT_STRSZ = 10;
const DT_GNU_HASH = 0x6ffffef5;

const MAX_SYMBOLS = 4_000_000;
const MAX_NAMES_BYTES = 1 << 30;
const MAX_HASH_BUCKETS = 1 << 20;
const MAX_NAME_MATCHES = 1 << 16;
const MAX_SHORT_NAME_BYTES = 64;
const SYMBOLS_PER_READ = 2048;
const NAME_BYTES_PER_READ = 64 << 10;

const symbolLayoutOf = (elf: ElfFile) => (elf.is32Bit ? SYMBOL_32 : SYMBOL_64);

function tableOfType(elf: ElfFile, type: number): SymbolTable | undefined {
  const section = elf.sections.find((candidate) => candidate.type === type);
  const names = section && elf.sections[section.link];
  if (!section || !names) return undefined;
  const count = Math.floor(section.size / symbolLayoutOf(elf).bytes);
  return { offset: section.offset, count, namesOffset: names.offset, namesBytes: names.size };
}

/** The dynamic section gives no symbol count, but its hash tables imply one. */
function dynamicSymbolCount(elf: ElfFile): number {
  const classic = elf.bytesAt(elf.dynamicValues(DT_HASH)[0], 8);
  if (classic.length === 8) return classic.readUInt32LE(4);
  const [address] = elf.dynamicValues(DT_GNU_HASH);
  const header = elf.bytesAt(address, 16);
  if (header.length < 16) return 0;
  const bucketsAddress = address + 16 + header.readUInt32LE(8) * elf.wordBytes;
  const buckets = elf.bytesAt(bucketsAddress, Math.min(header.readUInt32LE(0), MAX_HASH_BUCKETS) * 4);
  let last = 0;
  for (let at = 0; at + 4 <= buckets.length; at += 4) last = Math.max(last, buckets.readUInt32LE(at));
  const chain = elf.bytesAt(bucketsAddress + buckets.length + (last - header.readUInt32LE(4)) * 4, 4096);
  for (let at = 0; at < chain.length && !(chain[at] & 1); at += 4) last++;
  return last + 1;
}

/** `.dynsym`, found as the loader finds it when there are no section headers. */
export function dynamicSymbolTable(elf: ElfFile): SymbolTable | undefined {
  if (elf.sections.length > 0) return tableOfType(elf, SHT_DYNSYM);
  const offset = elf.offsetOfAddress(elf.dynamicValues(DT_SYMTAB)[0]);
  const namesOffset = elf.offsetOfAddress(elf.dynamicValues(DT_STRTAB)[0]);
  if (offset === undefined || namesOffset === undefined) return undefined;
  return { offset, count: dynamicSymbolCount(elf), namesOffset, namesBytes: elf.dynamicValues(DT_STRSZ)[0] ?? 0 };
}

export function fullSymbolTable(elf: ElfFile): SymbolTable | undefined {
  return tableOfType(elf, SHT_SYMTAB);
}

/** Visits each symbol that a section of this file defines. `info` is its binding times 16 plus its type. */
export function forEachSymbol(
  elf: ElfFile,
  { offset, count }: SymbolTable,
  visit: (nameOffset: number, address: number, size: number, info: number) => void,
): void {
  if (count > MAX_SYMBOLS) throw new FormatError(`${count} symbols are over the limit of ${MAX_SYMBOLS}`);
  const { bytes, info, section: sectionAt, address, size } = symbolLayoutOf(elf);
  for (let first = 0; first < count; first += SYMBOLS_PER_READ) {
    const length = Math.min(SYMBOLS_PER_READ, count - first) * bytes;
    const block = elf.source.read(offset + first * bytes, length);
    for (let at = 0; at < length; at += bytes) {
      const section = block[at + sectionAt] | (block[at + sectionAt + 1] << 8);
      if (section === 0 || section >= SHN_LORESERVE) continue;
      visit(readI32(block, at) >>> 0, elf.wordAt(block, at + address), elf.wordAt(block, at + size), block[at + info]);
    }
  }
}

/** Every place in the string table that spells one of the names. Linkers let a name share another's tail. */
function nameOffsets(elf: ElfFile, table: SymbolTable, names: string[]): Map<number, string> {
  if (table.namesBytes > MAX_NAMES_BYTES) throw new FormatError(`symbol names pass ${MAX_NAMES_BYTES} bytes`);
  const patterns = names.map((name) => Buffer.from(`${name}\0`));
  const overlap = Math.max(...patterns.map(({ length }) => length));
  const found = new Map<number, string>();
  for (let start = 0; start < table.namesBytes && found.size < MAX_NAME_MATCHES; start += NAME_BYTES_PER_READ) {
    const length = Math.min(NAME_BYTES_PER_READ + overlap, table.namesBytes - start);
    const block = elf.source.read(table.namesOffset + start, length);
    patterns.forEach((pattern, index) => {
      for (let at = block.indexOf(pattern); at >= 0; at = block.indexOf(pattern, at + 1)) {
        found.set(start + at, names[index]);
      }
    });
  }
  return found;
}

/** The functions and data of these names that the file defines. `.symtab` is read only for what `.dynsym` lacks. */
export function findSymbols(
  elf: ElfFile,
  names: Iterable<string>,
  { exportedOnly = false } = {},
): Map<string, ElfSymbol> {
  const wanted = [...names];
  const symbols = new Map<string, ElfSymbol>();
  for (const table of [dynamicSymbolTable(elf), exportedOnly ? undefined : fullSymbolTable(elf)]) {
    const missing = wanted.filter((name) => !symbols.has(name));
    if (!table || missing.length === 0) continue;
    const offsets = nameOffsets(elf, table, missing);
    if (offsets.size === 0) continue;
    // Globals follow locals in a table, so the last of a name is the one that other code binds to.
    forEachSymbol(elf, table, (nameOffset, address, size) => {
      const name = offsets.get(nameOffset);
      if (name !== undefined) symbols.set(name, { address, size });
    });
  }
  return symbols;
}

/** The functions whose names match, of those with names up to 64 bytes long. */
export function findFunctions(elf: ElfFile, pattern: RegExp): { name: string; address: number }[] {
  const found: { name: string; address: number }[] = [];
  for (const table of [dynamicSymbolTable(elf), fullSymbolTable(elf)]) {
    if (!table) continue;
    const names = elf.source.read(table.namesOffset, Math.min(table.namesBytes, MAX_SECTION_BYTES));
    forEachSymbol(elf, table, (nameOffset, address, _size, info) => {
      const length =
        info % 16 === STT_FUNC ? names.subarray(nameOffset, nameOffset + MAX_SHORT_NAME_BYTES).indexOf(0) : 0;
      const name = length > 0 ? names.toString('latin1', nameOffset, nameOffset + length) : '';
      if (name && pattern.test(name) && found.length < MAX_NAME_MATCHES) found.push({ name, address });
    });
  }
  return found;
}

/** The exported symbols whose names begin so. */
export function findSymbolsByPrefix(elf: ElfFile, prefix: string): { name: string; address: number }[] {
  const found: { name: string; address: number }[] = [];
  const table = dynamicSymbolTable(elf);
  if (!table) return found;
  const names = elf.source.read(table.namesOffset, Math.min(table.namesBytes, MAX_SECTION_BYTES));
  forEachSymbol(elf, table, (at, address) => {
    if (names[at] !== prefix.charCodeAt(0) || found.length === MAX_NAME_MATCHES) return;
    const [name] = names.toString('latin1', at, at + 4 * MAX_SHORT_NAME_BYTES).split('\0', 1);
    if (name.startsWith(prefix)) found.push({ name, address });
  });
  return found;
}

/** The name of an entry of `.dynsym`. */
export function dynamicSymbolName(elf: ElfFile, index: number, table = dynamicSymbolTable(elf)): string | undefined {
  if (!index || !table || index >= table.count) return undefined;
  return elf.stringAtOffset(
    table.namesOffset + elf.source.read(table.offset + index * symbolLayoutOf(elf).bytes, 4).readUInt32LE(0),
  );
}
