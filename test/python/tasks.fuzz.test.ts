import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { layoutOf } from '../../src/runtimes/python/layout.js';
import { sampleAsyncioTasks } from '../../src/runtimes/python/tasks.js';
import { propertyRuns } from '../support/fuzz.js';

const LAYOUT = layoutOf(12, bufferSource(Buffer.alloc(0)), 0);
const AT = { set: 64, table: 128, reference: 192, task: 256, future: 448, coroutine: 512, code: 768, name: 1024 };
const TYPES = ['weakref.ReferenceType', '_asyncio.Task', '_asyncio.Future', 'coroutine'];
const typeAt = (index) => 2048 + 512 * index;
const FRAME_AT = AT.coroutine + 72;
/** These are the words of one task of Python 3.12, whose coroutine `pay` awaits a future. */
const WORDS = [
  ...[AT.reference, AT.task, AT.future, AT.coroutine].flatMap((object, index) => [
    [object + 8, typeAt(index)],
    [typeAt(index) + 24, typeAt(index) + 300],
  ]),
  ...Object.entries({
    [AT.set + 24]: 1,
    [AT.set + 32]: 3,
    [AT.set + 40]: AT.table,
    [AT.table + 16]: AT.reference,
    [AT.reference + 16]: AT.task,
    [AT.task + 128]: AT.future,
    [AT.task + 136]: AT.coroutine,
    [FRAME_AT - 8]: 0xff000000,
    [FRAME_AT]: AT.code,
    [FRAME_AT + 56]: AT.code + 192,
    [FRAME_AT + 64]: 1,
    [FRAME_AT + 72]: AT.future,
    [AT.code + 112]: AT.name,
    [AT.code + 128]: AT.name,
    [AT.code + 192]: 3 << 24,
    [AT.name + 16]: 3,
    [AT.name + 32]: (1 | 8 | 16) << 2,
    [AT.name + 40]: Buffer.from('pay\0').readUInt32LE(),
  }).map(([at, value]) => [Number(at), value]),
];
const ASYNCIO = { layout: LAYOUT, taskSet: AT.set, offsets: { coroutine: 136, node: 0, head: 0 } };

function memoryWith(changes = []) {
  const memory = Buffer.alloc(8192);
  for (const [index, name] of TYPES.entries()) memory.write(name, typeAt(index) + 300);
  for (const [at, value] of [...WORDS, ...changes]) memory.writeBigUInt64LE(BigInt(value), at);
  return bufferSource(memory);
}

const stacksIn = (memory) =>
  sampleAsyncioTasks(ASYNCIO, memory, 8).suspended.map(({ frames, reason, count }) =>
    [...frames.map(({ row }) => row.name), reason, count].join(),
  );

test("a task is read from Python's objects, unless it waits for no future", () => {
  assert.deepEqual(stacksIn(memoryWith()), ['pay,await future,1']);
  assert.deepEqual(stacksIn(memoryWith([[AT.task + 128, 0]])), []);
});

test('a task that moves on while its names are read gives no frames', () => {
  const [before, after] = [memoryWith(), memoryWith([[FRAME_AT + 56, AT.code + 196]])];
  let hasReadName = false;
  const read = (at, length) => {
    hasReadName ||= at === AT.name + 16;
    return (hasReadName ? after : before).read(at, length);
  };
  assert.deepEqual(stacksIn({ size: before.size, read }), ['await future,1']);
});

test('damaged objects, and ones that await themselves, give a bounded answer or a clean error', () => {
  const value = fc.oneof(fc.constantFrom(0, ...Object.values(AT)), fc.nat(8192), fc.maxSafeNat());
  const change = fc.tuple(fc.constantFrom(...WORDS.map(([at]) => at)), value);
  const property = fc.property(fc.array(change, { maxLength: 3 }), (changes) => {
    const { suspended = [] } = unlessMalformed(() => sampleAsyncioTasks(ASYNCIO, memoryWith(changes), 8)) ?? {};
    return suspended.every(({ frames, count }) => frames.length <= 256 && count > 0 && Number.isFinite(count));
  });
  fc.assert(property, propertyRuns(1000));
});
