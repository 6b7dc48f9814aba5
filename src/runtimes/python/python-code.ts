import { readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { frameName, PYTHON_SUFFIX, TRUNCATED } from '../../profile/frames.js';
import { type CodeMap, oneFrame } from '../code-map.js';
import type { RuntimeFrame } from '../runtime.js';
import type { Layout } from './layout.js';

// As in bpf/runtimes/python.h.
const FRAME_GAP = FRAME_TYPE.first_runtime + 1;
const HASHED_BYTES = 64;
const CHECK_MASK = 2 ** 28 - 1;

const MAX_TEXT_CHARACTERS = 4096;
const MAX_CODE_POINT = 0x10ffff;
/** Where importable code is kept. What follows is the module's own path. */
const LIBRARY_FOLDER = /^.*\/(?:site-packages|dist-packages|lib(?:64)?\/python3[\d.]*t?)\//;

interface Text {
  text: string;
  hash: number;
}

/** The same as `hash_string` in bpf/runtimes/python.h. */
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

/** A module's path within its library, or else the file and its folder. */
export function shortPath(path: string): string {
  const inLibrary = path.replace(LIBRARY_FOLDER, '');
  return inLibrary === path ? path.split('/').filter(Boolean).slice(-2).join('/') : inLibrary;
}

/** Reads a compact `str`, which is what the compiler makes of every name. */
function textAt(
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

export function readPythonCode(layout: Layout, memory: ByteSource, frame: RuntimeFrame): CodeMap | undefined {
  if (frame.type === FRAME_GAP) return oneFrame(TRUNCATED);
  const [name, file] = [layout.codeName, layout.codeFilename].map((field) =>
    textAt(layout, memory, readU64(memory.read(frame.where + field, 8))),
  );
  if (name.hash !== frame.offset || ((name.hash ^ file.hash) & CHECK_MASK) !== frame.check) return undefined;
  return oneFrame(frameName(`${name.text} (${shortPath(file.text)})`) + PYTHON_SUFFIX);
}
