import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { readU64 } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { unlessMalformed } from '../../base/errors.js';
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { findSymbols } from '../../binary/elf/symbol-tables.js';
import { type Attachment, type Runtime, type RuntimeTarget, UnsupportedRuntime, wordsOf } from '../runtime.js';
import { findInData } from '../target-data.js';
import { type DotnetState, readDotnetCode } from './dotnet-code.js';

const [GLOBALS, DESCRIPTOR] = ['g_dacTable', 'DotNetRuntimeContractDescriptor'];
const VERSION_PREFIX = '@(#)Version ';
const MAX_DESCRIPTOR_BYTES = 1 << 16;
/** These must match bpf/runtimes/dotnet/. */
const RANGE = { levels: 5, ofFragment: 24, module: 32, heap: 40, heapStart: 16 };
const METHOD = { ofHeader: 24, chunkIndex: 2, chunkBytes: 24, moduleOfType: 24 };
const MAX_RANGE_MAPS = 4096;
const MAX_ALLOCATOR_BYTES = 4096;
const [MAX_HEAP_WORDS, MAX_FIRST_SERIAL] = [512, 15];
/** The allocator that is never unloaded has -1 references, then no assembly to delete, and then a low serial number. */
const BEFORE_SERIAL = Buffer.from(BigUint64Array.of(0xffffffffn, 0n).buffer);

const fixed = (offsets: Record<string, number>) =>
  v.object(Object.fromEntries(Object.entries(offsets).map(([field, offset]) => [field, v.literal(offset)])));
const Offset = v.pipe(v.number(), v.integer(), v.minValue(16), v.maxValue(4096));
const Descriptor = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    types: v.object({
      Module: v.object({ Path: Offset, LoaderAllocator: Offset, DynamicMetadata: Offset }),
      DynamicMethodDesc: v.object({ MethodName: Offset }),
    }),
  }),
);

/** A version that is newer than this is read if it describes these structures as the walker has them. */
const NEWEST_TESTED = 10;
const WalkerStructures = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    types: v.object({
      RangeSectionFragment: fixed({ Next: 0, RangeBegin: 8, RangeEndOpen: 16, RangeSection: RANGE.ofFragment }),
      RangeSection: fixed({ RangeBegin: 0, RangeEndOpen: 8, Flags: 16, R2RModule: RANGE.module, HeapList: RANGE.heap }),
      CodeHeapListNode: fixed({ StartAddress: RANGE.heapStart, MapBase: 32, HeaderMap: 40 }),
      RealCodeHeader: fixed({ MethodDesc: METHOD.ofHeader, NumUnwindInfos: 32, UnwindInfos: 36 }),
      MethodDesc: fixed({ Flags3AndTokenRemainder: 0, ChunkIndex: METHOD.chunkIndex, Flags: 6 }),
      MethodDescChunk: fixed({ '!': METHOD.chunkBytes, MethodTable: 0, FlagsAndTokenRange: 18 }),
      MethodTable: fixed({ Module: METHOD.moduleOfType }),
    }),
  }),
);

/** These serve the builds that do not describe themselves: all of version 8, and the single-file hosts of later ones. */
const KNOWN_OFFSETS: Record<string, Offsets | undefined> = {
  '8 x64': { name: 264, allocator: 248, emitted: 0, dynamicName: 24 },
  '8 arm64': { name: 272, allocator: 256, emitted: 0, dynamicName: 24 },
  '9 x64': { name: 264, allocator: 248, emitted: 1120, dynamicName: 32 },
  '10 x64': { name: 192, allocator: 176, emitted: 840, dynamicName: 32 },
};

type Offsets = Record<'name' | 'allocator' | 'emitted' | 'dynamicName', number>;

interface DotnetBinary {
  version: number;
  isArm: boolean;
  globals: number;
  descriptor?: number;
}

function recognize(elf: ElfFile): DotnetBinary | undefined {
  const symbols = findSymbols(elf, [GLOBALS, DESCRIPTOR], { exportedOnly: true });
  const globals = symbols.get(GLOBALS)?.address;
  if (globals === undefined) return undefined;
  const text = findInData(elf, Buffer.from(VERSION_PREFIX), VERSION_PREFIX.length + 4, '.data');
  const version = Number.parseInt(String(text).slice(VERSION_PREFIX.length), 10);
  return { version, isArm: elf.machine === 'arm64', globals, descriptor: symbols.get(DESCRIPTOR)?.address };
}

/** From version 9 the runtime describes itself, by docs/design/datacontracts/contract-descriptor.md. */
function offsetsOf({ version, isArm, descriptor }: DotnetBinary, { memory, loadBias }: RuntimeTarget): Offsets {
  const refuse = (why: string): never => {
    const remedy = 'so its methods are not shown; DOTNET_PerfMapEnabled=1 gives their names';
    throw new UnsupportedRuntime(`.NET ${version || 'of this build'} ${why}, ${remedy}`);
  };
  if (!descriptor) {
    const known = KNOWN_OFFSETS[`${version} ${isArm ? 'arm64' : 'x64'}`];
    return known ?? refuse(version < 8 ? 'is older than 8' : 'does not describe its structures in this build');
  }
  const header = memory.read(loadBias + descriptor, 24);
  const text = String(memory.read(readU64(header, 16), Math.min(header.readUInt32LE(12), MAX_DESCRIPTOR_BYTES)));
  const { success, output } = v.safeParse(Descriptor, text);
  if (!success || !(version <= NEWEST_TESTED || v.is(WalkerStructures, text)))
    return refuse(`describes other structures than those of 9 to ${NEWEST_TESTED}`);
  const { Module, DynamicMethodDesc } = output.types;
  const [allocator, emitted] = [Module.LoaderAllocator, Module.DynamicMetadata];
  return { name: Module.Path - 8, allocator, emitted, dynamicName: DynamicMethodDesc.MethodName };
}

/** A precompiled image has its module. For a heap, they are those of its first methods. */
function* loadedModules(memory: ByteSource, rangeMap: number): Generator<number> {
  const word = (address: number) => unlessMalformed(() => readU64(memory.read(address, 8))) ?? 0;
  const pointersAt = (address: number, count: number) =>
    Array.from({ length: count }, (_, index) => word(address + 8 * index)).filter((at) => at > 0xffff && at % 8 === 0);
  let nodes = [rangeMap];
  for (let level = 0; level < RANGE.levels; level++)
    nodes = nodes.flatMap((node) => pointersAt(node, 256)).slice(0, MAX_RANGE_MAPS);
  for (const range of new Set(nodes.map((fragment) => word(fragment + RANGE.ofFragment)))) {
    yield* pointersAt(range + RANGE.module, 1);
    const heapStart = 8 * Math.ceil(word(word(range + RANGE.heap) + RANGE.heapStart) / 8);
    for (const header of heapStart ? pointersAt(heapStart, MAX_HEAP_WORDS) : []) {
      const method = word(header + METHOD.ofHeader);
      const index = unlessMalformed(() => memory.read(method + METHOD.chunkIndex, 1)[0]) ?? 0;
      yield* pointersAt(word(method - 8 * index - METHOD.chunkBytes) + METHOD.moduleOfType, 1);
    }
  }
}

/** Where a module's allocator has its serial number. No table says, so it is sought. */
function findSerialOffset(memory: ByteSource, allocator: number): number | undefined {
  const bytes = memory.read(allocator, MAX_ALLOCATOR_BYTES);
  for (let at = bytes.indexOf(BEFORE_SERIAL); at > 0; at = bytes.indexOf(BEFORE_SERIAL, at + 8)) {
    const serial = readU64(memory.read(allocator + at + BEFORE_SERIAL.length, 8));
    if (serial >= 1 && serial <= MAX_FIRST_SERIAL) return at + BEFORE_SERIAL.length;
  }
  return undefined;
}

function attach(binary: DotnetBinary, target: RuntimeTarget): Attachment<DotnetState> | undefined {
  const { dynamicName, allocator, ...module } = offsetsOf(binary, target);
  // This is the first of the debugger's globals in src/coreclr/inc/dacvars.h.
  const rangeMap = readU64(target.memory.read(target.loadBias + binary.globals, 8));
  const memory = new PagedSource(target.memory);
  for (const loaded of rangeMap ? loadedModules(memory, rangeMap) : []) {
    const serial = unlessMalformed(() => findSerialOffset(memory, readU64(memory.read(loaded + allocator, 8))));
    if (!serial) continue;
    const state = { ...module, allocator, serial, token: randomUUID() };
    return { layout: wordsOf({ rangeMap, dynamicName, allocator, serial }), state };
  }
  return undefined;
}

/** CoreCLR, as a library or in a single-file program. */
export const DOTNET: Runtime<DotnetBinary, DotnetState> = {
  id: 6,
  pools: { frame: '[Dotnet heap and pools]', advice: 'dotnet-gcdump shows which objects are kept' },
  recognize,
  attach,
  codeReader: (state, memory) => (frame) => readDotnetCode(state, memory, frame),
  keyOf: ({ where }) => where,
  positionOf: () => -1,
};
