import { readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST } from '../../profile/code-map.js';
import type { FunctionRow } from '../../profile/frames.js';
import { CHECK_MASK, type RuntimeFrame } from '../runtime.js';
import type { Layout } from './layout.js';
import { forEachLine } from './line-table.js';

// These must match bpf/runtimes/python.h.
const HASHED_BYTES = 64;

const MAX_TEXT_CHARACTERS = 4096;
const MAX_CODE_POINT = 0x10ffff;
const MAX_LINE_TABLE_BYTES = 1 << 20;

interface Text {
  text: string;
  hash: number;
}

/** This must match `hash_string` in bpf/runtimes/python.h. */
export function hashOfText(bytes: Buffer): number {
  const tail = Buffer.alloc(HASHED_BYTES);
  bytes.copy(tail, 0, Math.max(0, bytes.length - HASHED_BYTES));
  let hash = bytes.length;
  for (let at = 0; at < HASHED_BYTES; at += 4) {
    hash = Math.imul(hash ^ tail.readInt32LE(at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash >>> 0;
}

function decode(bytes: Buffer, characterBytes: number): string {
  if (characterBytes < 4) return bytes.toString(characterBytes === 1 ? 'latin1' : 'utf16le');
  const codePoints = Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32LE(4 * index));
  return String.fromCodePoint(...codePoints.map((codePoint) => Math.min(codePoint, MAX_CODE_POINT)));
}

/** Reads a compact `str`, which is what the compiler makes of every name. */
export function strAt(
  { stringLength, stringKindBit, asciiData, compactData }: Layout,
  memory: ByteSource,
  address: number,
): Text {
  const header = memory.read(address + stringLength, 24);
  const length = readU64(header);
  const flags = header.readUInt32LE(16) >>> stringKindBit;
  const [characterBytes, isCompact, isAscii] = [flags & 7, flags & 8, flags & 16];
  if (!isCompact || ![1, 2, 4].includes(characterBytes) || length > MAX_TEXT_CHARACTERS) {
    throw new FormatError(`there is no name of up to ${MAX_TEXT_CHARACTERS} characters at ${address}`);
  }
  const bytes = memory.read(address + (isAscii ? asciiData : compactData), length * characterBytes);
  return { text: decode(bytes, characterBytes), hash: hashOfText(bytes) };
}

/** Reads a code object, and gives the two hashes by which the walker knows it. */
export function pythonCodeAt(layout: Layout, memory: ByteSource, address: number) {
  const [name, file] = [layout.codeName, layout.codeFilename].map((field) =>
    strAt(layout, memory, readU64(memory.read(address + field, 8))),
  );
  const firstLine = memory.read(address + layout.codeFirstLine, 4).readInt32LE(0);
  const hash = (name.hash + firstLine) >>> 0;
  const row: FunctionRow = { kind: 'python', name: name.text, file: file.text };
  const code = new CodeMapBuilder(row);
  unlessMalformed(() => {
    const table = readU64(memory.read(address + layout.codeLines, 8));
    const length = Math.min(readU64(memory.read(table + layout.bytesLength, 8)), MAX_LINE_TABLE_BYTES);
    const bytes = memory.read(table + layout.bytesData, length);
    forEachLine(layout.minor, bytes, firstLine, (end, line) => code.until(end, code.path(OUTERMOST, row, line)));
  });
  return { code: code.build(), hash, check: (hash ^ file.hash) & CHECK_MASK };
}

export function readPythonCode(layout: Layout, memory: ByteSource, frame: RuntimeFrame): CodeMap | undefined {
  const { code, hash, check } = pythonCodeAt(layout, memory, frame.where);
  return hash === frame.offset && check === frame.check ? code : undefined;
}
