// Which method each function of a precompiled assembly is, by docs/design/coreclr/botr/readytorun-format.md and
// src/coreclr/vm/nativeformatreader.h in dotnet/runtime.
import { ByteCursor } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { Metadata, type MethodName, TABLE } from './metadata.js';

const PE = { header: 0x3c, functions: 160, runtimeDirectory: 248, metadata: 8, nativeHeader: 64 };
const SECTION = { methods: 103, instances: 109, coldParts: 120 };
const [MAX_SECTIONS, MAX_SECTION_BYTES, MAX_FUNCTIONS, MAX_TYPE_NESTING] = [64, 16 << 20, 1 << 20, 64];
const METHOD_FLAG = { arguments: 4, slot: 8, member: 0x10, constrained: 0x20, owner: 0x40, otherModule: 0x80 };
const ELEMENT = { valueType: 0x11, class: 0x12, array: 0x14, instance: 0x15, function: 0x1b, otherModule: 0x3f };
/** Elements that a type follows, a number, or both. */
const [BEFORE_TYPE, BEFORE_NUMBER] = [
  [0x0f, 0x10, 0x1d, 0x1f, 0x20, 0x3d, 0x3f, 0x45],
  [0x11, 0x12, 0x13, 0x1e, 0x1f, 0x20, 0x3b, 0x3f],
];
const ROWS_PER_BLOCK = 16;

export interface Image {
  metadata: Metadata;
  section(type: number): Buffer;
}

/** Each function has its method's row, or less than 0 for the place of an instantiation's signature. A funclet has 0. */
export type Entries = Int32Array;

export function imageAt(memory: ByteSource, base: number): Image {
  const u32 = (offset: number) => memory.read(base + offset, 4).readUInt32LE();
  const runtime = u32(u32(PE.header) + PE.runtimeDirectory);
  const header = u32(runtime + PE.nativeHeader);
  return {
    metadata: new Metadata(memory, base + u32(runtime + PE.metadata)),
    section(type) {
      for (let index = 0, at = header + 16; index < Math.min(u32(header + 12), MAX_SECTIONS); index++, at += 12) {
        if (u32(at) === type) return memory.read(base + u32(at + 4), Math.min(u32(at + 8), MAX_SECTION_BYTES));
      }
      return Buffer.alloc(0);
    },
  };
}

/** Reads each page that the walker needs. They are the file's own, so the process shares them with others. */
export function touchUnwindTables(memory: ByteSource, base: number): void {
  const directory = memory.read(base + memory.read(base + PE.header, 4).readUInt32LE() + PE.functions, 8);
  const table = memory.read(base + directory.readUInt32LE(0), Math.min(directory.readUInt32LE(4), MAX_SECTION_BYTES));
  const [entryBytes, pages] = [process.arch === 'x64' ? 12 : 8, new Set<number>()];
  for (let end = entryBytes; end <= table.length && pages.size < MAX_SECTION_BYTES >> 12; end += entryBytes)
    pages.add(table.readUInt32LE(end - 4) >>> 12);
  for (const page of pages) memory.read(base + 4096 * page, 4097);
}

/** The low bits of its first byte say how many follow. */
function nativeNumber(cursor: ByteCursor, isSigned = false): number {
  const first = cursor.u8();
  const more = 31 - Math.clz32(~first & (first + 1));
  if (more > 3) return isSigned ? cursor.i32() : cursor.u32();
  const at = cursor.skip(more) - 1;
  return Math.floor(cursor.bytes[isSigned ? 'readIntLE' : 'readUIntLE'](at, more + 1) / 2 ** (more + 1));
}

/** Reads a compressed number, as signatures have them by ECMA-335, II.23.2. */
function compressed(cursor: ByteCursor): number {
  const first = cursor.u8();
  if (first < 0x80) return first;
  const more = first < 0xc0 ? 1 : 3;
  return (first & (more === 1 ? 0x3f : 0x1f)) * 256 ** more + cursor.bytes.readUIntBE(cursor.skip(more), more);
}

/** Returns the coded index of a class or a structure in this assembly's tables, or else 0. */
function readType(cursor: ByteCursor, depth = 0): number {
  if (depth > MAX_TYPE_NESTING) throw new FormatError(`a type is nested over ${MAX_TYPE_NESTING} deep`);
  const element = cursor.u8();
  const skipTypes = (count: number) => {
    for (let left = count; left > 0; left--) readType(cursor, depth + 1);
  };
  if (element === ELEMENT.instance) {
    const generic = readType(cursor, depth + 1);
    skipTypes(compressed(cursor));
    return generic;
  }
  if (element === ELEMENT.function) {
    cursor.u8();
    skipTypes(compressed(cursor) + 1);
  } else if (element === ELEMENT.array) {
    skipTypes(1);
    const lists = compressed(cursor) ? 2 : 0;
    for (let list = 0; list < lists; list++) for (let left = compressed(cursor); left > 0; left--) compressed(cursor);
  }
  const number = BEFORE_NUMBER.includes(element) ? compressed(cursor) : 0;
  if (BEFORE_TYPE.includes(element)) skipTypes(1);
  return element === ELEMENT.class || element === ELEMENT.valueType ? number : 0;
}

function readSignature(cursor: ByteCursor) {
  const flags = compressed(cursor);
  if (flags & METHOD_FLAG.otherModule) compressed(cursor);
  const owner = flags & METHOD_FLAG.owner ? readType(cursor) : 0;
  const row = compressed(cursor);
  for (let left = flags & METHOD_FLAG.arguments ? compressed(cursor) : 0; left > 0; left--) readType(cursor);
  if (flags & METHOD_FLAG.constrained) readType(cursor);
  return { flags, owner, row };
}

const fixedAt = (bytes: Buffer, at: number, width: number): number =>
  bytes.readUIntLE(new ByteCursor(bytes, at).skip(width), width);

/** A sparse array: each block of 16 rows is a binary tree. */
function forEachMethod(bytes: Buffer, visit: (row: number, entry: ByteCursor) => void): void {
  const top = new ByteCursor(bytes);
  const header = top.atEnd ? 0 : nativeNumber(top);
  const [width, count] = [Math.min(4, 1 << (header & 3)), Math.min(header >>> 2, MAX_FUNCTIONS)];
  const descend = (at: number, index: number, bit: number): void => {
    const cursor = new ByteCursor(bytes, at);
    const node = bit && nativeNumber(cursor);
    if (!bit) visit(index + 1, cursor);
    if (node & 1) descend(cursor.position, index, bit >> 1);
    if (node & 2) descend(at + (node >>> 2), index + bit, bit >> 1);
    if (bit && node % 4 === 0 && node >>> 2 < ROWS_PER_BLOCK)
      visit((index & -ROWS_PER_BLOCK) + (node >>> 2) + 1, cursor);
  };
  for (let block = 0; block * ROWS_PER_BLOCK < count; block++)
    descend(
      top.position + fixedAt(bytes, top.position + block * width, width),
      block * ROWS_PER_BLOCK,
      ROWS_PER_BLOCK / 2,
    );
}

/** A hash table whose buckets lie side by side. Each item is a byte of its hash, and the distance to its signature. */
function forEachInstance(bytes: Buffer, visit: (place: number) => void): void {
  if (bytes.length === 0) return;
  const [width, buckets] = [Math.min(4, 1 << (bytes[0] & 3)), 2 ** (bytes[0] >> 2)];
  const items = new ByteCursor(bytes, 1 + fixedAt(bytes, 1, width));
  const end = 1 + fixedAt(bytes, 1 + buckets * width, width);
  for (let left = MAX_FUNCTIONS; items.position < end && left > 0; left--) {
    const from = items.skip(1) + 1;
    visit(from + nativeNumber(items, true));
  }
}

export function entriesOf(image: Image): Entries {
  const found: number[] = [];
  const add = (value: number, entry: ByteCursor) => {
    const id = nativeNumber(entry);
    const index = id >>> (id & 1 ? 2 : 1);
    if (index >= MAX_FUNCTIONS) throw new FormatError(`an assembly has over ${MAX_FUNCTIONS} functions`);
    found[index] ??= value;
  };
  forEachMethod(image.section(SECTION.methods), add);
  const instances = image.section(SECTION.instances);
  let room = MAX_SECTION_BYTES;
  forEachInstance(instances, (place) => {
    if (place < 1 || room < 0) throw new FormatError("an assembly's signatures overlap");
    const cursor = new ByteCursor(instances, place);
    readSignature(cursor);
    room -= cursor.position - place;
    add(-place, cursor);
  });
  return Int32Array.from(found, (value) => value ?? 0);
}

/** Gives nothing where the method's name is in another assembly's tables. */
export function methodOfFunction(image: Image, entries: Entries, index: number): MethodName | undefined {
  const coldParts = image.section(SECTION.coldParts);
  if (coldParts.length >= 4 && index >= coldParts.readUInt32LE()) return undefined;
  const entry = entries.subarray(0, index + 1).findLast((value) => value !== 0);
  if (entry === undefined) return undefined;
  if (entry > 0) return image.metadata.method(entry);
  const { flags, owner, row } = readSignature(new ByteCursor(image.section(SECTION.instances), -entry));
  if (flags & (METHOD_FLAG.otherModule | METHOD_FLAG.slot)) return undefined;
  if (!(flags & METHOD_FLAG.member)) return image.metadata.method(row);
  const table = [TABLE.type, TABLE.typeReference][owner & 3];
  return owner && table
    ? { types: image.metadata.type(table, owner >>> 2), method: image.metadata.memberName(row) }
    : undefined;
}
