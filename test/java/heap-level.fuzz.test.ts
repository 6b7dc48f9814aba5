import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { heapCountersOf, readHeapLevel } from '../../src/runtimes/hotspot/heap-level.js';
import { propertyRuns } from '../support/fuzz.js';

const STRUCTS = new Map([
  ['PerfMemory::_start', 8],
  ['PerfMemory::_top', 16],
]);
const [START, ENTRY_BYTES] = [64, 96];
const COUNTERS = {
  'collector.0.invocations': 3,
  'generation.0.space.0.name': 'eden',
  'generation.0.space.0.used': 5000,
  'generation.0.space.1.name': 's0',
  'generation.0.space.1.used': 20,
  'generation.1.space.0.name': 'old',
  'generation.1.space.0.used': 300,
  'metaspace.used': 7,
};

function memoryWith(counters) {
  const memory = Buffer.alloc(1024);
  let at = START + 32;
  for (const [name, value] of Object.entries({ ...COUNTERS, ...counters })) {
    memory.set(new Uint8Array(Uint32Array.of(ENTRY_BYTES, 20, 0, 0, 80).buffer), at);
    memory.write(`sun.gc.${name}`, at + 20);
    if (typeof value === 'string') memory.write(value, at + 80);
    else memory.writeUInt32LE(value, at + 80);
    at += ENTRY_BYTES;
  }
  memory.writeUInt32LE(START, 8);
  memory.writeUInt32LE(at, 16);
  memory.writeUInt32LE(32, START + 24);
  return memory;
}

function levelIn(memory) {
  const counters = heapCountersOf(STRUCTS, bufferSource(memory));
  return counters && readHeapLevel(counters, bufferSource(memory));
}

test("a JVM's level is what has survived a collection, and is not given where that is unknown", () => {
  assert.deepEqual(levelIn(memoryWith()), { heapBytes: 320, classBytes: 7 });
  assert.equal(levelIn(memoryWith({ 'collector.0.invocations': 0 })), undefined);
  assert.equal(levelIn(memoryWith({ 'generation.1.space.0.name': 'Heap' })), undefined);
});

test('damaged counters give a level or a clean error', () => {
  const property = fc.property(fc.array(fc.tuple(fc.nat(1023), fc.nat(255)), { maxLength: 8 }), (changes) => {
    const memory = memoryWith();
    for (const [at, byte] of changes) memory[at] = byte;
    return (unlessMalformed(() => levelIn(memory))?.heapBytes ?? 0) >= 0;
  });
  fc.assert(property, propertyRuns(1000));
});
