import { ByteCursor, readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { type CodeMap, oneFrame } from '../code-map.js';
import { BLOB_HEADER_BYTES, type Layout, type NmethodPart } from './layout.js';
import { CHECK_MASK } from './methods.js';
import { wordAt } from './vm-structs.js';

const MAX_DEBUG_INFO_BYTES = 4 << 20;
const MAX_INLINING_DEPTH = 128;
const MAX_METHODS = 4096;
const MAX_CALL_PATHS = 65_535;

/** UNSIGNED5, from OpenJDK's utilities/unsigned5.hpp. From JDK 20 it leaves out the zero byte. */
function readUnsigned5(cursor: ByteCursor, layout: Layout): number {
  const excluded = layout.jdk >= 20 ? 1 : 0;
  let sum = 0;
  for (let index = 0; ; index++) {
    const byte = cursor.u8();
    sum += (byte - excluded) * 64 ** index;
    if (byte < 192 || index === 4) return sum;
  }
}

/** The nmethod's header, if that is still the compilation which the walker saw and its classes are still loaded. */
function liveHeader(memory: ByteSource, layout: Layout, address: number, check: number): Buffer {
  const block = memory.read(address - layout.blockHeaderBytes, layout.blockHeaderBytes + layout.nmethodBytes);
  const header = Buffer.alloc(BLOB_HEADER_BYTES);
  block.copy(header, 0, layout.blockHeaderBytes);
  const isLive = block[layout.blockUsed] !== 0 && readU64(header, layout.nmethodMethod) !== 0;
  if (isLive && (header.readInt32LE(layout.nmethodCompileId) & CHECK_MASK) === check) return header;
  throw new FormatError('the compiled code is gone');
}

/** Reads the nmethod at an address. `nameOf` gives the frame for a Method. */
export function readCompiledMethod(
  memory: ByteSource,
  layout: Layout,
  { address, check }: { address: number; check: number },
  nameOf: (method: number) => string,
): CodeMap {
  const header = liveHeader(memory, layout, address, check);
  const addressOf = ({ base, offset, shortOffset }: NmethodPart) =>
    (base === undefined ? address : readU64(header, base)) +
    (offset === undefined ? 0 : header.readInt32LE(offset)) +
    (shortOffset === undefined ? 0 : header.readUInt16LE(shortOffset));
  const between = (start: NmethodPart, end: NmethodPart) => {
    const length = addressOf(end) - addressOf(start);
    if (length > MAX_DEBUG_INFO_BYTES) throw new FormatError(`debug information is over ${MAX_DEBUG_INFO_BYTES} bytes`);
    return length <= 0 ? Buffer.alloc(0) : memory.read(addressOf(start), length);
  };
  const pcs = between(layout.pcs, layout.pcsEnd);
  const scopes = between(layout.scopes, layout.scopesEnd);

  const frames = [nameOf(readU64(header, layout.nmethodMethod))];
  const parents = [0];
  const pathsByScope = new Map<number, number>();
  const pathsByCall = new Map<number, number>();
  const namesByIndex = new Map<number, string>();

  // A scope starts with its caller's scope, or 0, and the index of its method, which counts from 1.
  const pathOf = (scope: number, depth: number): number => {
    const known = pathsByScope.get(scope);
    if (known !== undefined) return known;
    const cursor = new ByteCursor(scopes, scope);
    const caller = readUnsigned5(cursor, layout);
    const index = readUnsigned5(cursor, layout);
    if (caller === 0) return 0;
    if (
      caller < 0 ||
      index < 1 ||
      index >= MAX_METHODS ||
      depth > MAX_INLINING_DEPTH ||
      frames.length > MAX_CALL_PATHS
    ) {
      throw new FormatError('inlined methods pass their limits');
    }
    const parent = pathOf(caller, depth + 1);
    let path = pathsByCall.get(parent * MAX_METHODS + index);
    if (path === undefined) {
      const name = namesByIndex.get(index) ?? nameOf(wordAt(memory, addressOf(layout.methods) + (index - 1) * 8));
      namesByIndex.set(index, name);
      path = frames.push(name) - 1;
      parents.push(parent);
      pathsByCall.set(parent * MAX_METHODS + index, path);
    }
    pathsByScope.set(scope, path);
    return path;
  };

  const ends: number[] = [];
  const paths: number[] = [];
  for (let at = 0; at + layout.pcDescBytes <= pcs.length; at += layout.pcDescBytes) {
    const scope = pcs.readInt32LE(at + layout.pcDescScope);
    const path = scope > 0 ? pathOf(scope, 0) : 0;
    if (path !== paths.at(-1)) paths.push(path);
    ends[paths.length - 1] = pcs.readInt32LE(at + layout.pcDescOffset);
  }
  // The JVM ran on meanwhile. What was read holds only if the code outlived the reading.
  liveHeader(memory, layout, address, check);
  return frames.length === 1 ? oneFrame(frames[0]) : { frames, parents, ends, paths };
}
