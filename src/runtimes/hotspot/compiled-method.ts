import { ByteCursor, readI32, readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { type CodeMap, CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import { type FunctionRow, MAYBE_INLINED } from '../../profile/frames.js';
import { CHECK_MASK } from '../runtime.js';
import { BLOB_HEADER_BYTES, type Layout, type NmethodPart } from './layout.js';
import { loopBetween, loopOfPoll } from './loops.js';
import { type Method, pathOfLine, readUnsigned5 } from './methods.js';

const MAX_DEBUG_INFO_BYTES = 4 << 20;
const MAX_INLINING_DEPTH = 128;
const MAX_METHODS = 4096;
const MAX_CODE_BYTES = 4 << 20;
const END_OF_CODE = 2 ** 30;
const MAYBE_INLINED_ROW: FunctionRow = { kind: 'marker', name: MAYBE_INLINED };

/** What the JVM says of one offset in compiled code. */
interface DebugRecord {
  offset: number;
  path: number;
}

/** The nmethod's header, if that is still the compilation which the walker saw and its classes are still loaded. */
function liveHeader(memory: ByteSource, layout: Layout, address: number, check: number): Buffer {
  const block = memory.read(address - layout.blockHeaderBytes, layout.blockHeaderBytes + layout.nmethodBytes);
  const header = Buffer.allocUnsafe(BLOB_HEADER_BYTES).fill(0);
  block.copy(header, 0, layout.blockHeaderBytes);
  const isLive = block[layout.blockUsed] !== 0 && readU64(header, layout.nmethodMethod) !== 0;
  if (isLive && (header.readInt32LE(layout.nmethodCompileId) & CHECK_MASK) === check) return header;
  throw new FormatError('the compiled code is gone');
}

/**
 * A poll's record also stands at both ends of its loop. A loop that has no poll is no part of the calls around it, even
 * if those have one line.
 */
function withLoops(records: DebugRecord[], instructions: Buffer, isArm64: boolean): DebugRecord[] {
  const added: DebugRecord[] = [];
  for (let index = 0; index < records.length; index++) {
    const { offset, path } = records[index];
    const loop = loopOfPoll(instructions, offset, isArm64);
    const next = records[index + 1];
    const bare = !loop && next?.path === path && loopBetween(instructions, offset, next.offset, isArm64);
    if (loop) added.push({ offset: loop.start, path }, { offset: loop.end, path });
    if (bare && !loopOfPoll(instructions, next.offset, isArm64)) added.push({ offset: bare.end, path: 0 });
  }
  return added.length > 0 ? records.concat(added).sort((one, other) => one.offset - other.offset) : records;
}

function instructionsOf(memory: ByteSource, layout: Layout, address: number, header: Buffer): Buffer {
  const start = layout.hasCodeOffset
    ? address + header.readUInt32LE(layout.blobCode)
    : readU64(header, layout.blobCode);
  return memory.read(start, Math.min(address + header.readUInt32LE(layout.nmethodStubs) - start, MAX_CODE_BYTES));
}

/** Reads the nmethod at an address. `methodAt` reads a Method. */
export function readCompiledMethod(
  memory: ByteSource,
  layout: Layout,
  { address, check }: { address: number; check: number },
  methodAt: (address: number) => Method,
): CodeMap {
  const header = liveHeader(memory, layout, address, check);
  const code =
    unlessMalformed(() => readDebugInfo(memory, layout, address, header, methodAt)) ??
    oneFrame(methodAt(readU64(header, layout.nmethodMethod)).row);
  // The JVM ran on meanwhile. What was read holds only if the code outlived the reading.
  liveHeader(memory, layout, address, check);
  return code;
}

function readDebugInfo(
  memory: ByteSource,
  layout: Layout,
  address: number,
  header: Buffer,
  methodAt: (address: number) => Method,
): CodeMap {
  const addressOf = ({ base, offset, shortOffset }: NmethodPart) =>
    (base === undefined ? address : readU64(header, base)) +
    (offset === undefined ? 0 : header.readInt32LE(offset)) +
    (shortOffset === undefined ? 0 : header.readUInt16LE(shortOffset));
  // The two parts lie side by side, in one order or the other, so one read takes both.
  const bounds = [layout.pcs, layout.pcsEnd, layout.scopes, layout.scopesEnd].map(addressOf);
  const [start, end] = [Math.min(...bounds), Math.max(...bounds)];
  if (end - start > MAX_DEBUG_INFO_BYTES)
    throw new FormatError(`debug information is over ${MAX_DEBUG_INFO_BYTES} bytes`);
  const both = memory.read(start, end - start);
  const pcs = both.subarray(bounds[0] - start, bounds[1] - start);
  const scopes = both.subarray(bounds[2] - start, bounds[3] - start);

  const own = methodAt(readU64(header, layout.nmethodMethod));
  const code = new CodeMapBuilder(own.row);
  const pathsByScope = new Map<number, number>();
  const [methodsByIndex, methodTable] = [new Map<number, Method>(), new PagedSource(memory)];
  const listedMethod = (index: number) => methodAt(methodTable.word(addressOf(layout.methods) + (index - 1) * 8));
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
    if (caller === 0 && layout.isUntested && listedMethod(index) !== own) {
      throw new FormatError("the debug information is not in the format of the JVM's earlier versions");
    }
    const method = caller === 0 ? own : (methodsByIndex.get(index) ?? listedMethod(index));
    if (caller > 0) methodsByIndex.set(index, method);
    // The code that enters a method has no bytecode, and goes with the first.
    const line = method.lines[lastAtOrBelow(method.starts, Math.max(0, bytecode - 1))] ?? 0;
    const path = pathOfLine(code, caller === 0 ? OUTERMOST : pathOf(caller, depth + 1), method, line);
    pathsByScope.set(scope, path);
    return path;
  };

  const records: DebugRecord[] = [];
  for (let at = 0; at + layout.pcDescBytes <= pcs.length; at += layout.pcDescBytes) {
    const scope = readI32(pcs, at + layout.pcDescScope);
    if (scope > 0) records.push({ offset: readI32(pcs, at + layout.pcDescOffset), path: pathOf(scope, 0) });
  }
  if (layout.describesAllCode) for (const { offset, path } of records) code.until(offset, path);
  else if (records.length > 0) {
    const points = withLoops(records, instructionsOf(memory, layout, address, header), layout.isArm64);
    for (let index = 0; index < points.length; index++) code.point(points[index].offset, points[index].path);
    code.point(END_OF_CODE, methodsByIndex.size > 0 ? code.path(0, MAYBE_INLINED_ROW, 0) : 0);
  }
  return code.build();
}
