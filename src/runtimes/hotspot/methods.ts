import type { ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import type { CodeMapBuilder } from '../../profile/code-map.js';
import type { FunctionRow } from '../../profile/frames.js';
import { javaName, javaTypeName } from '../../profile/java-names.js';
import { CHECK_MASK, mixCheck } from '../runtime.js';
import { type InlinedLine, kotlinLines } from './kotlin-lines.js';
import type { Layout } from './layout.js';

const MAX_NAME_BYTES = 1024;
const HAS_LINE_TABLE = 1;
const LONG_FORM = 0xff;
const MAX_LINES = 65_535;
/** `JVM_CONSTANT_Utf8`, and where the bytes of an `Array<u1>` begin. */
const [TEXT_TAG, ARRAY_BYTES] = [1, 4];
/** Kotlin writes the source map after a class's methods, so it is among this many of the last constants. */
const MAX_SEARCHED_CONSTANTS = 48;
const SOURCE_MAP_START = 'SMAP\n';

/** The JVM writes a character outside the first plane as two surrogates of three bytes each, which UTF-8 forbids. */
function decodeModifiedUtf8(bytes: Buffer): string {
  if (!bytes.includes(0xed)) return bytes.toString();
  return bytes.toString('latin1').replace(/[\xe0-\xef][\x80-\xbf]{2}|[\xc0-\xdf][\x80-\xbf]/g, (sequence) => {
    const [first, second, third] = Buffer.from(sequence, 'latin1');
    const high = ((first & 0x1f) << 6) | (second & 0x3f);
    return String.fromCharCode(third === undefined ? high : (high << 6) | (third & 0x3f));
  });
}

function readSymbol(memory: ByteSource, layout: Layout, address: number, maxBytes = MAX_NAME_BYTES) {
  const head = memory.read(address, 8);
  const length = Math.min(head.readUInt16LE(layout.symbolLength), maxBytes);
  if (length === 0) throw new FormatError('a name in the JVM is empty');
  return { head, text: decodeModifiedUtf8(memory.read(address + layout.symbolBody, length)) };
}

/** Gives the frame that ends an allocation's stack, unless the name at this address is another by now. */
export function readNewObject(
  memory: ByteSource,
  layout: Layout,
  name: number,
  check: number,
): FunctionRow | undefined {
  const { head, text } = readSymbol(memory, layout, name);
  const isSame = (mixCheck(0, head, layout.symbolMask) & CHECK_MASK) === check;
  return isSame ? { kind: 'marker', name: `[new ${javaTypeName(text)}]` } : undefined;
}

export interface Method {
  row: FunctionRow;
  /** What the walker takes of the same names. */
  check: number;
  /** The indexes of the bytecodes at which lines start, ascending, and those lines. */
  starts: number[];
  lines: number[];
  inlinedAt?: (line: number) => InlinedLine | undefined;
}

/** Gives the path of one of a method's lines, below the path of its call. */
export function pathOfLine(code: CodeMapBuilder, parent: number, { row, inlinedAt }: Method, line: number): number {
  const inlined = inlinedAt?.(line);
  const path = code.path(parent, row, inlined?.callLine ?? line);
  return inlined?.callee ? code.path(path, inlined.callee.row, inlined.callee.line) : path;
}

/** The JVM drops a class's source map unless it is being debugged. From 1.8, Kotlin keeps a copy among the constants. */
function findSourceMap(memory: PagedSource, layout: Layout, pool: number): string | undefined {
  const tags = memory.word(pool + layout.poolTags);
  const count = memory.unsigned(tags, 4);
  for (let index = count - 1; index > Math.max(0, count - MAX_SEARCHED_CONSTANTS); index--) {
    if (memory.unsigned(tags + ARRAY_BYTES + index, 1) !== TEXT_TAG) continue;
    const symbol = memory.word(pool + layout.poolEntries + index * 8);
    const start = memory.read(symbol + layout.symbolBody, SOURCE_MAP_START.length);
    if (start.toString('latin1') === SOURCE_MAP_START) return readSymbol(memory, layout, symbol, 2 ** 16).text;
  }
  return undefined;
}

/** What the methods of one class share. */
interface JavaClass extends Pick<Method, 'inlinedAt'> {
  /** It ends with the dot that comes before a method's name. */
  prefix: string;
  file?: string;
  check: number;
}

/** The classes that have been read, by the memory of one batch and then by a class's constant pool. */
const knownClasses = new WeakMap<PagedSource, Map<number, JavaClass>>();

/** Reads the symbol whose index in the pool is at this address. */
function constantAt(memory: PagedSource, layout: Layout, pool: number, indexAt: number) {
  const index = memory.unsigned(indexAt, 2);
  return index === 0 ? undefined : readSymbol(memory, layout, memory.word(pool + layout.poolEntries + index * 8));
}

function readClass(memory: PagedSource, layout: Layout, pool: number): JavaClass {
  const holder = memory.word(pool + layout.poolHolder);
  const { head, text } = readSymbol(memory, layout, memory.word(holder + layout.className));
  const fileIndexAt = (layout.isSourceFileInPool ? pool : holder) + layout.sourceFileIndex;
  const file = unlessMalformed(() => constantAt(memory, layout, pool, fileIndexAt)?.text);
  const map = file?.endsWith('.kt') ? findSourceMap(memory, layout, pool) : undefined;
  const check = mixCheck(0, head, layout.symbolMask);
  return { prefix: javaName(text, ''), file, check, inlinedAt: map === undefined ? undefined : kotlinLines(map) };
}

function classOf(memory: PagedSource, layout: Layout, pool: number): JavaClass {
  const known = knownClasses.get(memory) ?? new Map<number, JavaClass>();
  const found = known.get(pool) ?? readClass(memory, layout, pool);
  knownClasses.set(memory, known.set(pool, found));
  return found;
}

/** The pairs that follow a method's bytecodes; see `CompressedLineNumberReadStream` in OpenJDK's oops/method.cpp. */
function readLineTable(memory: PagedSource, layout: Layout, constMethod: number): [start: number, line: number][] {
  if (!(memory.unsigned(constMethod + layout.constFlags, 1) & HAS_LINE_TABLE)) return [];
  let at = constMethod + layout.constMethodBytes + memory.unsigned(constMethod + layout.constCodeSize, 2);
  const nextByte = () => memory.unsigned(at++, 1);
  const signed = (value = readUnsigned5(nextByte, layout.jdk)) => (value >>> 1) ^ -(value & 1);
  const pairs: [number, number][] = [];
  for (let [byte, start, line] = [nextByte(), 0, 0]; byte !== 0 && pairs.length < MAX_LINES; byte = nextByte()) {
    start += byte === LONG_FORM ? signed() : byte >> 3;
    line += byte === LONG_FORM ? signed() : byte & 7;
    pairs.push([start, line]);
  }
  return pairs.sort(([a], [b]) => a - b);
}

export function readMethod(memory: PagedSource, layout: Layout, method: number): Method {
  const constMethod = memory.word(method + layout.methodConst);
  const pool = memory.word(constMethod + layout.constPool);
  const name = constantAt(memory, layout, pool, constMethod + layout.constNameIndex);
  if (!name) throw new FormatError('a method in the JVM has no name');
  const { prefix, file, check, inlinedAt } = classOf(memory, layout, pool);
  const pairs = (file && unlessMalformed(() => readLineTable(memory, layout, constMethod))) || [];
  return {
    row: { kind: 'java', name: prefix + name.text, file },
    check: mixCheck(check, name.head, layout.symbolMask) & CHECK_MASK,
    starts: pairs.map(([start]) => start),
    lines: pairs.map(([, line]) => line),
    inlinedAt,
  };
}

/** UNSIGNED5, from OpenJDK's utilities/unsigned5.hpp. From JDK 20 it leaves out the zero byte. */
export function readUnsigned5(nextByte: () => number, jdk: number): number {
  const excluded = jdk >= 20 ? 1 : 0;
  let sum = 0;
  for (let index = 0, scale = 1; ; index++, scale *= 64) {
    const byte = nextByte();
    sum += (byte - excluded) * scale;
    if (byte < 192 || index === 4) return sum;
  }
}
