import { readU64, stringAt } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { decompressInto } from '../../linux/compression.js';

export type Machine = 'x64' | 'arm64';

export interface Segment {
  type: number;
  isExecutable: boolean;
  offset: number;
  address: number;
  fileSize: number;
  memorySize: number;
  alignment: number;
}

export interface Section {
  name: string;
  type: number;
  flags: number;
  address: number;
  offset: number;
  size: number;
  link: number;
}

// Names, values and record layouts are those of <elf.h>.
const HEADER_BYTES = 64;
const EM_386 = 3;
const LAYOUT_64 = {
  header: { entry: 24, segments: 32, sections: 40, segmentCount: 56, sectionCount: 60, names: 62 },
  segment: { bytes: 56, flags: 4, offset: 8, address: 16, fileSize: 32, memorySize: 40, alignment: 48 },
  section: { bytes: 64, flags: 8, address: 16, offset: 24, size: 32, link: 40 },
};
const LAYOUT_32: typeof LAYOUT_64 = {
  header: { entry: 24, segments: 28, sections: 32, segmentCount: 44, sectionCount: 48, names: 50 },
  segment: { bytes: 32, flags: 24, offset: 4, address: 8, fileSize: 16, memorySize: 20, alignment: 28 },
  section: { bytes: 40, flags: 8, address: 12, offset: 16, size: 20, link: 24 },
};
export const COMPRESSION_HEADER_BYTES = 24;
const MACHINES: Record<number, Machine | undefined> = { 62: 'x64', 183: 'arm64' };
const PT_LOAD = 1;
const PT_DYNAMIC = 2;
const PT_INTERP = 3;
const PT_NOTE = 4;
const SHT_NOTE = 7;
const SHT_NOBITS = 8;
const SHF_COMPRESSED = 0x800;
const NT_GNU_BUILD_ID = 3;
const DT_NEEDED = 1;
const DT_STRTAB = 5;
const DT_RPATH = 15;
const DT_RUNPATH = 29;

const MAX_SEGMENTS = 256;
const MAX_SECTIONS = 4096;
const MAX_NOTES = 16;
const MAX_SMALL_TABLE_BYTES = 64 << 10;
const MAX_SECTION_NAME_BYTES = 64;
export const MAX_STRING_BYTES = 4096;
const MAX_BUILD_ID_BYTES = 64;
/** The most of one file that is held in memory at once. */
export const MAX_SECTION_BYTES = 128 << 20;

export function addressAt(segments: Segment[], fileOffset: number): number | undefined {
  for (const { offset, address, fileSize } of segments) {
    if (fileOffset >= offset && fileOffset < offset + fileSize) return fileOffset - offset + address;
  }
  return undefined;
}

export const isCompressed = ({ flags }: Section): boolean => (flags & SHF_COMPRESSED) !== 0;

/** A little-endian ELF file. Only its headers are read until more is asked for. */
export class ElfFile {
  readonly machine: Machine;
  /** It is for i386, and runs on `machine`. */
  readonly is32Bit: boolean;
  readonly entry: number;
  readonly segments: Segment[] = [];
  private readonly loads: Segment[];
  private readonly header: Buffer;
  private knownSections?: Section[];

  /** Only the symbols and the unwind data of a 32-bit file can be read, so one is refused unless it is asked for. */
  constructor(
    readonly source: ByteSource,
    { accepts32Bit = false } = {},
  ) {
    const header = Buffer.alloc(HEADER_BYTES, source.read(0, HEADER_BYTES));
    if (header.toString('latin1', 0, 4) !== '\x7fELF') throw new FormatError('not an ELF file');
    this.is32Bit = accepts32Bit && header[4] === 1 && header.readUInt16LE(18) === EM_386;
    const machine = this.is32Bit ? 'x64' : header[4] === 2 && MACHINES[header.readUInt16LE(18)];
    if (header[5] !== 1 || !machine) throw new FormatError('not an ELF file for x86-64 or arm64');
    const { header: fields, segment } = this.layout;
    this.header = header;
    this.machine = machine;
    this.entry = this.wordAt(header, fields.entry);

    const count = header.readUInt16LE(fields.segmentCount);
    if (count > MAX_SEGMENTS) throw new FormatError(`${count} segments are over the limit of ${MAX_SEGMENTS}`);
    const table = source.read(this.wordAt(header, fields.segments), count * segment.bytes);
    for (let at = 0; at < table.length; at += segment.bytes) {
      this.segments.push({
        type: table.readUInt32LE(at),
        isExecutable: (table[at + segment.flags] & 1) !== 0,
        offset: this.wordAt(table, at + segment.offset),
        address: this.wordAt(table, at + segment.address),
        fileSize: this.wordAt(table, at + segment.fileSize),
        memorySize: this.wordAt(table, at + segment.memorySize),
        alignment: this.wordAt(table, at + segment.alignment),
      });
    }
    this.loads = this.segments.filter(({ type }) => type === PT_LOAD);
  }

  get wordBytes(): number {
    return this.is32Bit ? 4 : 8;
  }

  wordAt(bytes: Buffer, at: number): number {
    return this.is32Bit ? bytes.readUInt32LE(at) : readU64(bytes, at);
  }

  /** The list is empty when the section headers are stripped or damaged, since a program runs without them. */
  get sections(): Section[] {
    this.knownSections ??= unlessMalformed(() => this.readSections()) ?? [];
    return this.knownSections;
  }

  /** Gives the build id in hexadecimal. */
  get buildId(): string | undefined {
    const inSegments = this.segments.filter(({ type }) => type === PT_NOTE).slice(0, MAX_NOTES);
    for (const { offset, fileSize, alignment } of inSegments) {
      const id = unlessMalformed(() => this.buildIdIn(offset, fileSize, alignment === 8 ? 8 : 4));
      if (id) return id;
    }
    const note = this.section('.note.gnu.build-id');
    return note?.type === SHT_NOTE ? unlessMalformed(() => this.buildIdIn(note.offset, note.size, 4)) : undefined;
  }

  get interpreter(): string | undefined {
    const segment = this.segments.find(({ type }) => type === PT_INTERP);
    return segment && unlessMalformed(() => this.stringAtOffset(segment.offset));
  }

  /** UPX drops the section headers, and puts its own header after the segments' headers. */
  get isPackedByUpx(): boolean {
    return this.sections.length === 0 && this.source.read(0, Math.min(this.source.size, 1024)).includes('UPX!');
  }

  get isGo(): boolean {
    return ['.go.buildinfo', '.gopclntab', '.note.go.buildid'].some((name) => this.section(name));
  }

  /** The loaded segments that hold code. */
  get codeSegments(): Segment[] {
    return this.loads.filter(({ isExecutable }) => isExecutable);
  }

  /** The section of this name, if its bytes are in the file. */
  section(name: string): Section | undefined {
    return this.sections.find((section) => section.name === name && section.type !== SHT_NOBITS);
  }

  /** A section's bytes, inflated if they are compressed. */
  contentsOf({ name, flags, offset, size }: Section, maxBytes = MAX_SECTION_BYTES): Buffer {
    if (size > maxBytes) throw new FormatError(`${name} has ${size} bytes, over the limit of ${maxBytes}`);
    const bytes = this.source.read(offset, size);
    if (!(flags & SHF_COMPRESSED)) return bytes;
    const inflatedBytes = size < COMPRESSION_HEADER_BYTES ? Infinity : readU64(bytes, 8);
    if (inflatedBytes > maxBytes) throw new FormatError(`${name} inflates to over the limit of ${maxBytes} bytes`);
    const inflated = Buffer.alloc(inflatedBytes);
    decompressInto(bytes[0], bytes.subarray(COMPRESSION_HEADER_BYTES), inflated);
    return inflated;
  }

  addressOfOffset(fileOffset: number): number | undefined {
    return addressAt(this.loads, fileOffset);
  }

  offsetOfAddress(address: number): number | undefined {
    const segment = this.loadAt(address);
    return segment && address - segment.address + segment.offset;
  }

  /** What the file loads at this address: `maxBytes`, or fewer where its segment ends, or none. */
  bytesAt(address: number, maxBytes: number): Buffer {
    const segment = this.loadAt(address);
    if (!segment) return Buffer.alloc(0);
    const skipped = address - segment.address;
    return this.source.read(segment.offset + skipped, Math.min(maxBytes, segment.fileSize - skipped));
  }

  /** The text at a file offset, cut at 4,096 bytes. */
  stringAtOffset(offset: number): string {
    const read = (length: number) => this.source.read(offset, Math.min(length, this.source.size - offset));
    const short = read(256);
    return stringAt(short.includes(0) ? short : read(MAX_STRING_BYTES), 0);
  }

  /** The values of the dynamic section's entries with this tag. */
  dynamicValues(tag: number): number[] {
    const segment = this.segments.find(({ type }) => type === PT_DYNAMIC);
    if (!segment) return [];
    const table = this.source.read(segment.offset, Math.min(segment.fileSize, MAX_SMALL_TABLE_BYTES));
    const values: number[] = [];
    const { wordBytes } = this;
    for (let at = 0; at + 2 * wordBytes <= table.length && this.wordAt(table, at) !== 0; at += 2 * wordBytes) {
      if (this.wordAt(table, at) === tag) values.push(this.wordAt(table, at + wordBytes));
    }
    return values;
  }

  neededLibraries(): string[] {
    return this.dynamicStrings(DT_NEEDED);
  }

  /** The folders that the file names for its libraries, with `$ORIGIN` left as it is. */
  runPaths(): string[] {
    const runPaths = this.dynamicStrings(DT_RUNPATH);
    const lists = runPaths.length > 0 ? runPaths : this.dynamicStrings(DT_RPATH);
    return lists.flatMap((list) => list.split(':')).filter((folder) => folder !== '');
  }

  private dynamicStrings(tag: number): string[] {
    const strings = this.offsetOfAddress(this.dynamicValues(DT_STRTAB)[0]);
    return strings === undefined ? [] : this.dynamicValues(tag).map((offset) => this.stringAtOffset(strings + offset));
  }

  private loadAt(address: number): Segment | undefined {
    return this.loads.find((load) => address >= load.address && address < load.address + load.fileSize);
  }

  private get layout(): typeof LAYOUT_64 {
    return this.is32Bit ? LAYOUT_32 : LAYOUT_64;
  }

  private readSections(): Section[] {
    const { header: fields, section } = this.layout;
    const count = this.header.readUInt16LE(fields.sectionCount);
    const namesAt = this.header.readUInt16LE(fields.names) * section.bytes;
    if (count > MAX_SECTIONS || namesAt >= count * section.bytes) return [];
    const table = this.source.read(this.wordAt(this.header, fields.sections), count * section.bytes);
    const namesBytes = Math.min(this.wordAt(table, namesAt + section.size), MAX_SMALL_TABLE_BYTES);
    const names = this.source.read(this.wordAt(table, namesAt + section.offset), namesBytes);
    return Array.from({ length: count }, (_, index) => {
      const at = index * section.bytes;
      const nameAt = table.readUInt32LE(at);
      return {
        name: stringAt(names.subarray(nameAt, nameAt + MAX_SECTION_NAME_BYTES), 0),
        type: table.readUInt32LE(at + 4),
        flags: table.readUInt32LE(at + section.flags),
        address: this.wordAt(table, at + section.address),
        offset: this.wordAt(table, at + section.offset),
        size: this.wordAt(table, at + section.size),
        link: table.readUInt32LE(at + section.link),
      };
    });
  }

  private buildIdIn(offset: number, size: number, alignment: number): string | undefined {
    const notes = this.source.read(offset, Math.min(size, MAX_SMALL_TABLE_BYTES));
    const aligned = (position: number) => Math.ceil(position / alignment) * alignment;
    for (let at = 0; at + 16 <= notes.length; ) {
      const start = aligned(at + 12 + notes.readUInt32LE(at));
      const end = start + notes.readUInt32LE(at + 4);
      const isBuildId =
        notes.readUInt32LE(at + 8) === NT_GNU_BUILD_ID && notes.toString('latin1', at + 12, at + 16) === 'GNU\0';
      if (isBuildId && end <= notes.length && end - start <= MAX_BUILD_ID_BYTES) {
        return notes.toString('hex', start, end);
      }
      at = aligned(end);
    }
    return undefined;
  }
}
