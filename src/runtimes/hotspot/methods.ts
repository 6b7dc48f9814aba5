import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { javaFrame } from '../../profile/java-names.js';
import type { Layout } from './layout.js';
import { wordAt } from './vm-structs.js';

const MAX_NAME_BYTES = 1024;
/** A frame's tag has this much room for a check value. */
export const CHECK_MASK = 2 ** 28 - 1;

/** `mix_check` in bpf/runtimes/hotspot/hotspot.h, over the first eight bytes. */
export function mixCheck(check: number, bytes: Buffer, lowMask = -1): number {
  const low = Math.imul(check ^ (bytes.readInt32LE(0) & lowMask), 0x9e3779b1);
  const high = Math.imul(low ^ (low >>> 15) ^ bytes.readInt32LE(4), 0x85ebca6b);
  return high ^ (high >>> 15);
}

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

/** The frame for the Method at an address, and the check value that the walker takes of the same names. */
export function readMethod(memory: ByteSource, layout: Layout, method: number): { frame: string; check: number } {
  const constMethod = wordAt(memory, method + layout.methodConst);
  const pool = wordAt(memory, constMethod + layout.constPool);
  const nameIndex = memory.read(constMethod + layout.constNameIndex, 2).readUInt16LE(0);
  const name = readSymbol(memory, layout, wordAt(memory, pool + layout.poolEntries + nameIndex * 8));
  const holder = readSymbol(
    memory,
    layout,
    wordAt(memory, wordAt(memory, pool + layout.poolHolder) + layout.className),
  );
  const check = mixCheck(mixCheck(0, holder.head, layout.symbolMask), name.head, layout.symbolMask);
  return { frame: javaFrame(holder.text, name.text), check: check & CHECK_MASK };
}
