import type { ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { unlessMalformed } from '../../binary/elf/elf-file.js';
import type { FunctionRow } from '../../profile/frames.js';
import { javaName } from '../../profile/java-names.js';
import { CHECK_MASK, mixCheck } from '../runtime.js';
import type { Layout } from './layout.js';
import { readUnsigned5 } from './unsigned5.js';

const MAX_NAME_BYTES = 1024;
const HAS_LINE_TABLE = 1;
const LONG_FORM = 0xff;
const MAX_LINES = 65_535;

/** The JVM writes a character outside the first plane as two surrogates of three bytes each, which UTF-8 forbids. */
function decodeModifiedUtf8(bytes: Buffer): string {
  if (!bytes.includes(0xed)) return bytes.toString();
  return bytes.toString('latin1').replace(/[\xe0-\xef][\x80-\xbf]{2}|[\xc0-\xdf][\x80-\xbf]/g, (sequence) => {
    const [first, second, third] = Buffer.from(sequence, 'latin1');
    const high = ((first & 0x1f) << 6) | (second & 0x3f);
    return String.fromCharCode(third === undefined ? high : (high << 6) | (third & 0x3f));
  });
}

function readSymbol(memory: ByteSource, layout: Layout, address: number): { head: Buffer; text: string } {
  const head = memory.read(address, 8);
  const length = Math.min(head.readUInt16LE(layout.symbolLength), MAX_NAME_BYTES);
  if (length === 0) throw new FormatError('a name in the JVM is empty');
  return { head, text: decodeModifiedUtf8(memory.read(address + layout.symbolBody, length)) };
}

export interface Method {
  row: FunctionRow;
  /** What the walker takes of the same names. */
  check: number;
  /** The indexes of the bytecodes at which lines start, ascending, and those lines. */
  starts: number[];
  lines: number[];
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
  const holderClass = memory.word(pool + layout.poolHolder);
  const symbolAt = (indexAt: number) => {
    const index = memory.unsigned(indexAt, 2);
    return index === 0 ? undefined : readSymbol(memory, layout, memory.word(pool + layout.poolEntries + index * 8));
  };
  const name = symbolAt(constMethod + layout.constNameIndex);
  if (!name) throw new FormatError('a method in the JVM has no name');
  const holder = readSymbol(memory, layout, memory.word(holderClass + layout.className));
  const file = unlessMalformed(
    () => symbolAt((layout.isSourceFileInPool ? pool : holderClass) + layout.sourceFileIndex)?.text,
  );
  const pairs = (file && unlessMalformed(() => readLineTable(memory, layout, constMethod))) || [];
  return {
    row: { kind: 'java', name: javaName(holder.text, name.text), file },
    check: [holder, name].reduce((sum, { head }) => mixCheck(sum, head, layout.symbolMask), 0) & CHECK_MASK,
    starts: pairs.map(([start]) => start),
    lines: pairs.map(([, line]) => line),
  };
}
