// A JVM counts the bytes in each space of its heap for `jstat`; see OpenJDK's src/hotspot/share/runtime/perfMemory.hpp.
import { stringAt } from '../../base/byte-cursor.js';
import type { ByteSource } from '../../base/byte-source.js';
import { FormatError } from '../../base/errors.js';
import { type VmStructs, wordAt } from './vm-structs.js';

const PROLOGUE = { firstEntry: 24, bytes: 32 };
const ENTRY = { length: 0, name: 4, data: 16, bytes: 20 };
const MAX_COUNTER_BYTES = 1 << 20;
const SPACE_NAME = /^(sun\.gc\.generation\.\d\.space\.\d)\.name$/;
/** Shenandoah counts one space, by this name, at any moment and so with its garbage. */
const UNCOLLECTED_SPACE = 'Heap';

/** These are the addresses of counters. */
export interface HeapCounters {
  collections: number[];
  /** They are of the spaces that objects are in once they have survived a collection. */
  spaces: number[];
  classes: number[];
}

export interface HeapLevel {
  heapBytes: number;
  classBytes: number;
}

/** Gives nothing early in a JVM's start, or if it keeps no such counters. */
export function heapCountersOf(structs: VmStructs, memory: ByteSource): HeapCounters | undefined {
  const [start, top] = ['_start', '_top'].map((name) => wordAt(memory, structs.get(`PerfMemory::${name}`) ?? 0));
  if (top - start < PROLOGUE.bytes) return undefined;
  const bytes = memory.read(start, Math.min(top - start, MAX_COUNTER_BYTES));
  const values = new Map<string, number>();
  for (let at = bytes.readUInt32LE(PROLOGUE.firstEntry); at + ENTRY.bytes <= bytes.length; ) {
    const field = (offset: number) => bytes.readUInt32LE(at + offset);
    if (field(ENTRY.length) < ENTRY.bytes) break;
    if (Math.max(field(ENTRY.name), field(ENTRY.data)) >= bytes.length - at)
      throw new FormatError('a counter lies outside its memory');
    values.set(stringAt(bytes, at + field(ENTRY.name)), at + field(ENTRY.data));
    at += field(ENTRY.length);
  }
  const addressesOf = (isWanted: (name: string) => boolean) =>
    [...values].flatMap(([name, at]) => (isWanted(name) ? start + at : []));
  const spaces = new Map(
    [...values].flatMap(([name, at]) =>
      SPACE_NAME.test(name) ? [[name.replace(/name$/, 'used'), stringAt(bytes, at)]] : [],
    ),
  );
  const counters = {
    collections: addressesOf((name) => /^sun\.gc\.collector\.\d\.invocations$/.test(name)),
    spaces: addressesOf((name) => spaces.has(name) && spaces.get(name) !== 'eden'),
    classes: addressesOf((name) => name === 'sun.gc.metaspace.used'),
  };
  // The counter of classes is the last of these to be made.
  return counters.classes.length > 0 && ![...spaces.values()].includes(UNCOLLECTED_SPACE) ? counters : undefined;
}

/** Gives nothing before the first collection. */
export function readHeapLevel(
  { collections, spaces, classes }: HeapCounters,
  memory: ByteSource,
): HeapLevel | undefined {
  const sumOf = (addresses: number[]) => addresses.reduce((sum, address) => sum + wordAt(memory, address), 0);
  return sumOf(collections) > 0 ? { heapBytes: sumOf(spaces), classBytes: sumOf(classes) } : undefined;
}
