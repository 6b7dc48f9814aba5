// Names the frames that bpf/runtimes/dotnet/dotnet.h records.
import { LRUCache } from 'lru-cache';
import { readU64, stringAt } from '../../base/byte-cursor.js';
import { type ByteSource, PagedSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { FRAME_TYPE } from '../../linux/records.js';
import { type CodeMap, NO_FRAMES, oneFrame } from '../../profile/code-map.js';
import { mixCheck, type RuntimeFrame } from '../runtime.js';
import { METADATA_MAGIC, Metadata } from './metadata.js';
import { readableName } from './names.js';
import { type Entries, entriesOf, imageAt, methodOfFunction, touchUnwindTables } from './ready-to-run.js';

const [FRAME_PRECOMPILED, FRAME_DYNAMIC] = [FRAME_TYPE.first_runtime + 1, FRAME_TYPE.first_runtime + 2];
const [HASHED_NAME_BYTES, MAX_NAME_BYTES, PAGE_BYTES] = [64, 512, 4096];
const UNREAD = 0xffffffff;
const MAX_METADATA_BYTES = 64 << 20;

export interface DotnetState {
  /**
   * These are offsets in a module: of its name, of its allocator, and of the copy of its metadata if it is emitted, or
   * else 0.
   */
  name: number;
  allocator: number;
  emitted: number;
  /** This is an offset in an allocator. */
  serial: number;
  /** Tells this process from any other. */
  token: string;
}

/** The key is a process and an address. The entries last as long as the reader does. */
const ROOTS = new LRUCache<string, number>({ max: 4096 });
const ENTRIES = new LRUCache<string, Entries>({ maxSize: 8 << 20, sizeCalculation: (all) => 64 + 4 * all.length });

function remembered<T extends object | number>(cache: LRUCache<string, T>, key: string, make: () => T): T {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

/** This must match `dotnet_name_check` in the walker. */
function checkOfName(bytes: Buffer): number {
  const hashed = Buffer.from(bytes.subarray(0, HASHED_NAME_BYTES));
  if (hashed.includes(0)) hashed.fill(0, hashed.indexOf(0));
  return mixCheck(0, hashed) >>> FRAME_TYPE.type_bits;
}

/** It reads no further into the next page than the walker did. */
function bytesOfName(memory: ByteSource, address: number): Buffer {
  return memory.read(
    address,
    Math.max(HASHED_NAME_BYTES, Math.min(MAX_NAME_BYTES, PAGE_BYTES - (address % PAGE_BYTES))),
  );
}

/** A module's name is one of its metadata's strings, wherever and however that was loaded. */
function findRoot(memory: ByteSource, name: number): number {
  for (let page = name - (name % PAGE_BYTES); name - page < MAX_METADATA_BYTES; page -= PAGE_BYTES) {
    const bytes = memory.read(page, PAGE_BYTES);
    for (let at = bytes.indexOf(METADATA_MAGIC); at >= 0; at = bytes.indexOf(METADATA_MAGIC, at + 1)) {
      if (unlessMalformed(() => new Metadata(memory, page + at).assemblyNameAddress()) === name) return page + at;
    }
  }
  throw new FormatError('a module has no metadata');
}

function nameOfMethod(state: DotnetState, source: ByteSource, { where, offset: row, check }: RuntimeFrame) {
  const memory = new PagedSource(source);
  const word = (address: number) => readU64(source.read(address, 8));
  const serialNow = () =>
    mixCheck(0, source.read(word(where + state.allocator) + state.serial, 8)) >>> FRAME_TYPE.type_bits;
  const serial = serialNow();
  if (check !== row && check !== (row ^ serial)) return undefined;
  const [name, emitted] = [word(where + state.name), state.emitted && word(where + state.emitted)];
  // Its size comes first.
  const root = emitted
    ? emitted + 4
    : remembered(ROOTS, `${state.token} ${where} ${serial}`, () => unlessMalformed(() => findRoot(source, name)) ?? 0);
  const named = root
    ? readableName(new Metadata(memory, root).method(row))
    : `${stringAt(bytesOfName(memory, name), 0)}.(emitted method)`;
  return serialNow() === serial ? named : undefined;
}

function nameOfPrecompiled({ token }: DotnetState, source: ByteSource, { where, offset }: RuntimeFrame) {
  const image = imageAt(new PagedSource(source), where);
  const entries = remembered(
    ENTRIES,
    `${token} ${where}`,
    () => unlessMalformed(() => entriesOf(image)) ?? new Int32Array(),
  );
  const method = methodOfFunction(image, entries, offset);
  return method ? readableName(method) : `${image.metadata.assemblyName()}.(precompiled method)`;
}

function nameOfDynamic(memory: ByteSource, { where, check }: RuntimeFrame) {
  const bytes = bytesOfName(memory, where);
  // A compiled expression is numbered in the order that it was made.
  return checkOfName(bytes) === check ? stringAt(bytes, 0).replace(/^(lambda_method)\d+$/, '$1') : undefined;
}

export function readDotnetCode(state: DotnetState, memory: ByteSource, frame: RuntimeFrame): CodeMap | undefined {
  if (frame.type === FRAME_PRECOMPILED && frame.offset === UNREAD) {
    touchUnwindTables(memory, frame.where);
    return NO_FRAMES;
  }
  if (frame.type === FRAME_DYNAMIC) {
    const name = nameOfDynamic(memory, frame);
    return name === undefined ? undefined : oneFrame({ kind: 'dotnet', name: `(dynamic).${name}` });
  }
  const name = (frame.type === FRAME_PRECOMPILED ? nameOfPrecompiled : nameOfMethod)(state, memory, frame);
  return name === undefined ? undefined : oneFrame({ kind: 'dotnet', name });
}
