import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { globalsIn } from '../../src/runtimes/go/globals.js';
import { sampleGoroutines } from '../../src/runtimes/go/goroutines.js';
import { readHeapProfile } from '../../src/runtimes/go/heap-profile.js';
import { pickTasks } from '../../src/runtimes/task-sampling.js';
import { propertyRuns } from '../support/fuzz.js';

const code = { start: 0x10000, end: 0x20000, toOffset: 0 };
const PROGRAM = {
  minor: 26,
  code,
  root: 0x10001,
  goroutines: 8,
  buckets: 24,
  profileRate: 32,
  reasons: ['', 'select'],
};
/** By address: one goroutine at 128 with its stack at 512, and one bucket at 640. */
const WORDS = [
  ...[
    [8, 64],
    [16, 1],
    [64, 128],
    [136, 600],
    [184, 512],
    [192, 0x10101],
    [200, 128],
    [224, 520],
    [272, 4],
    [304, 1],
  ],
  ...[
    [520, 560],
    [528, 0x10201],
    [568, 0x10001],
  ],
  ...[
    [24, 640],
    [32, 1],
    [656, 1],
    [672, 48],
    [680, 2],
    [688, 0x10301],
    [696, 0x10001],
    [704, 5],
    [712, 2],
    [736, 4],
  ],
];

function targetWith(changes: number[][] = []) {
  const memory = Buffer.alloc(1024);
  for (const [at, value] of [...WORDS, ...changes]) memory.writeBigUInt64LE(BigInt(value), at);
  return { memory: bufferSource(memory), loadBias: 0 };
}

test("a goroutine and a bucket are read from Go's records", () => {
  const waiting = { offsets: [0x10100, 0x10200, 0x10000], isCut: false, reason: 'select', count: 1 };
  assert.deepEqual(sampleGoroutines(PROGRAM, targetWith(), 8), [waiting]);
  const bucket = { address: 640, offsets: [0x10300, 0x10000], isCut: false, sampleBytes: 48, allocated: 9, inUse: 3 };
  assert.deepEqual(readHeapProfile(PROGRAM, targetWith()), [bucket]);
});

test('a goroutine whose stack moves while it is read gives no frames', () => {
  const [before, after] = [targetWith().memory, targetWith([[184, 504]]).memory];
  let hasReadStack = false;
  const read = (at: number, length: number) => {
    const bytes = (hasReadStack ? after : before).read(at, length);
    hasReadStack ||= at === 504;
    return bytes;
  };
  assert.deepEqual(sampleGoroutines(PROGRAM, { memory: { size: 1024, read }, loadBias: 0 }, 8)[0].offsets, []);
});

test("damaged records give only addresses in Go's code", () => {
  const change = fc.tuple(fc.constantFrom(...WORDS.map(([at]) => at)), fc.oneof(fc.nat(1024), fc.maxSafeNat()));
  const property = fc.property(fc.array(change, { maxLength: 3 }), (changes) => {
    const target = targetWith(changes);
    const stacks = [
      ...(unlessMalformed(() => sampleGoroutines(PROGRAM, target, 8)) ?? []),
      ...(unlessMalformed(() => readHeapProfile(PROGRAM, target)) ?? []),
    ];
    return stacks.every(({ offsets }) => offsets.every((offset) => offset >= code.start && offset < code.end));
  });
  fc.assert(property, propertyRuns());
});

test('variables are found in code for both machines, and any bytes give whole addresses', () => {
  assert.deepEqual(globalsIn('x64', Buffer.from('488b1581871900', 'hex'), 0x1000), [0x1007 + 0x198781]);
  assert.deepEqual(globalsIn('arm64', Buffer.from('620c00f042202591', 'hex'), 0x1004), [0x1000 + 1634304 + 2376]);
  const property = fc.property(fc.constantFrom('x64', 'arm64'), fc.uint8Array({ maxLength: 256 }), (machine, bytes) =>
    globalsIn(machine, Buffer.from(bytes), 0x1000).every(Number.isSafeInteger),
  );
  fc.assert(property, propertyRuns());
});

test('the tasks that are picked stand for all of them', () => {
  const property = fc.property(fc.nat(1e6), fc.integer({ min: 1, max: 256 }), (count, most) => {
    const { indexes, share } = pickTasks(count, most);
    return (
      indexes.length <= most && indexes.every((index) => index < count) && Math.round(indexes.length * share) === count
    );
  });
  fc.assert(property, propertyRuns());
});
