import { ByteCursor, readU64 } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { PagedSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST } from '../../profile/code-map.js';
import { CHECK_MASK } from '../runtime.js';
import { BLOB_HEADER_BYTES, type Layout, type NmethodPart } from './layout.js';
import type { Method } from './methods.js';
import { readUnsigned5 } from './unsigned5.js';

const MAX_DEBUG_INFO_BYTES = 4 << 20;
const MAX_INLINING_DEPTH = 128;
const MAX_METHODS = 4096;
/** A loop ends with a safepoint poll and a jump back. Those follow its last record, and yet belong to it. */
const LOOP_END_BYTES = 5;
/** Closer records are those of `DebugNonSafepoints`, which are exact. */
const SPARSE_BYTES = 16;

/** The nmethod's header, if that is still the compilation which the walker saw and its classes are still loaded. */
function liveHeader(memory: ByteSource, layout: Layout, address: number, check: number): Buffer {
  const block = memory.read(address - layout.blockHeaderBytes, layout.blockHeaderBytes + layout.nmethodBytes);
  const header = Buffer.alloc(BLOB_HEADER_BYTES);
  block.copy(header, 0, layout.blockHeaderBytes);
  const isLive = block[layout.blockUsed] !== 0 && readU64(header, layout.nmethodMethod) !== 0;
  if (isLive && (header.readInt32LE(layout.nmethodCompileId) & CHECK_MASK) === check) return header;
  throw new FormatError('the compiled code is gone');
}

/** Reads the nmethod at an address. `methodAt` reads a Method. */
export function readCompiledMethod(
  memory: ByteSource,
  layout: Layout,
  { address, check }: { address: number; check: number },
  methodAt: (address: number) => Method,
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

  const own = methodAt(readU64(header, layout.nmethodMethod));
  const code = new CodeMapBuilder(own.row);
  const pathsByScope = new Map<number, number>();
  const [methodsByIndex, methodTable] = [new Map<number, Method>(), new PagedSource(memory)];
  const cursor = new ByteCursor(scopes);
  const nextByte = () => cursor.u8();

  // A scope starts with its caller's scope or 0, the index of its method, and that of its bytecode. Both count from 1.
  const pathOf = (scope: number, depth: number): number => {
    const known = pathsByScope.get(scope);
    if (known !== undefined) return known;
    cursor.position = scope;
    const caller = readUnsigned5(nextByte, layout.jdk);
    const index = readUnsigned5(nextByte, layout.jdk);
    const bytecode = readUnsigned5(nextByte, layout.jdk);
    if (caller < 0 || (caller > 0 && (index < 1 || index >= MAX_METHODS)) || depth > MAX_INLINING_DEPTH) {
      throw new FormatError('inlined methods pass their limits');
    }
    const method =
      caller === 0
        ? own
        : (methodsByIndex.get(index) ?? methodAt(methodTable.word(addressOf(layout.methods) + (index - 1) * 8)));
    if (caller > 0) methodsByIndex.set(index, method);
    // The code that enters a method has no bytecode, and goes with the first.
    const line = method.lines[lastAtOrBelow(method.starts, Math.max(0, bytecode - 1))] ?? 0;
    const path = code.path(caller === 0 ? OUTERMOST : pathOf(caller, depth + 1), method.row, line);
    pathsByScope.set(scope, path);
    return path;
  };

  for (let at = 0; at + layout.pcDescBytes <= pcs.length; at += layout.pcDescBytes) {
    const scope = pcs.readInt32LE(at + layout.pcDescScope);
    const offset = pcs.readInt32LE(at + layout.pcDescOffset);
    const hasNext = at + 2 * layout.pcDescBytes <= pcs.length;
    const isSparse = hasNext && pcs.readInt32LE(at + layout.pcDescBytes + layout.pcDescOffset) - offset >= SPARSE_BYTES;
    code.until(offset + (isSparse && scope > 0 ? LOOP_END_BYTES : 0), scope > 0 ? pathOf(scope, 0) : 0);
  }
  // The JVM ran on meanwhile. What was read holds only if the code outlived the reading.
  liveHeader(memory, layout, address, check);
  return code.build();
}
