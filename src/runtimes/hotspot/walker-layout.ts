import type { ByteSource } from '../../base/byte-source.js';
import { type Layout, lookUp, UnknownLayout } from './layout.js';
import { virtualThreadFields } from './virtual-threads.js';
import { type VmStructs, wordAt } from './vm-structs.js';

const MAX_HEAPS = 4;

function heapAddresses(structs: VmStructs, memory: ByteSource): number[] {
  if (structs.has('CodeCache::_heap')) return [wordAt(memory, lookUp(structs, 'CodeCache::_heap'))];
  const array = wordAt(memory, lookUp(structs, 'CodeCache::_heaps'));
  const count = memory
    .read(array + lookUp(structs, 'GrowableArrayBase::_len', 'GenericGrowableArray::_len'), 4)
    .readInt32LE(0);
  if (count < 1 || count > MAX_HEAPS) throw new UnknownLayout(`it has ${count} code heaps`);
  const data = wordAt(memory, array + lookUp(structs, 'GrowableArray<int>::_data'));
  return Array.from({ length: count }, (_, index) => wordAt(memory, data + index * 8));
}

/** The code heaps and the interpreter have their final places once the JVM has started a second Java thread. */
export function hasStarted(structs: VmStructs, memory: ByteSource): boolean {
  return memory.read(lookUp(structs, 'Threads::_number_of_threads'), 4).readInt32LE(0) >= 2;
}

/** The fields of `struct hotspot_layout` in bpf/runtimes/hotspot/code.h, in its order. Each is a 64-bit word, or four. */
export function walkerFields(structs: VmStructs, layout: Layout, memory: ByteSource) {
  const at = (name: string) => lookUp(structs, name);
  const heaps = heapAddresses(structs, memory);
  const ofHeaps = (space: string, bound: string) =>
    heaps.map((heap) => wordAt(memory, heap + at(`CodeHeap::${space}`) + at(`VirtualSpace::${bound}`)));
  const padded = (values: number[]) => Array.from({ length: MAX_HEAPS }, (_, index) => values[index] ?? 0);
  const starts = ofHeaps('_memory', '_low_boundary');
  const ends = ofHeaps('_memory', '_high_boundary');
  const interpreter = wordAt(memory, at('AbstractInterpreter::_code'));
  const interpreterStart = wordAt(memory, interpreter + at('StubQueue::_stub_buffer'));
  // DWARF numbers. On arm64, JDK 20 moved the caller's stack pointer from x13 to x19.
  const senderSpRegister = layout.isArm64 && layout.jdk >= 20 ? 19 : 13;
  return {
    heapStarts: padded(starts),
    heapEnds: padded(ends),
    segmentMaps: padded(ofHeaps('_segmap', '_low_boundary')),
    codeStart: Math.min(...starts),
    codeEnd: Math.max(...ends),
    interpreterStart,
    interpreterEnd: interpreterStart + memory.read(interpreter + at('StubQueue::_buffer_limit'), 4).readUInt32LE(0),
    callStubReturn: wordAt(memory, at('StubRoutines::_call_stub_return_address')),
    segmentShift: memory.read(heaps[0] + at('CodeHeap::_log2_segment_size'), 1)[0],
    blockHeaderBytes: layout.blockHeaderBytes,
    hasCodeOffset: Number(layout.hasCodeOffset),
    hasEntryOffset: Number(layout.hasEntryOffset),
    senderSpRegister,
    symbolMask: layout.symbolMask,
    // `interpreter_frame_bcp_offset`, from each architecture's frame header.
    bytecodeSlot: 8 * (layout.jdk === 8 ? 7 : layout.isArm64 ? 9 : 8),
    constMethodBytes: layout.constMethodBytes,
    blobName: layout.blobName,
    blobSize: layout.blobSize,
    blobCode: layout.blobCode,
    blobFrameWords: layout.blobFrameWords,
    blobFrameComplete: layout.blobFrameComplete,
    nmethodEntry: layout.nmethodEntry,
    nmethodStubs: layout.nmethodStubs,
    nmethodOriginalPc: layout.nmethodOriginalPc,
    nmethodCompileId: layout.nmethodCompileId,
    methodConst: layout.methodConst,
    constPool: layout.constPool,
    constNameIndex: layout.constNameIndex,
    poolHolder: layout.poolHolder,
    poolEntries: layout.poolEntries,
    className: layout.className,
    ...virtualThreadFields(structs, memory),
  };
}

export function encodeWalkerFields(fields: ReturnType<typeof walkerFields>): Buffer {
  return Buffer.from(BigUint64Array.from(Object.values(fields).flat(), BigInt).buffer);
}
