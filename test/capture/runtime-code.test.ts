import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { CodeMapBuilder, oneFrame } from '../../src/profile/code-map.js';
import { MemoryBudget } from '../../src/symbolize/memory-budget.js';
import { RecentCode } from '../../src/symbolize/recent-code.js';
import { RuntimeCode } from '../../src/symbolize/runtime-code.js';
import { Handle } from '../../src/targets/handles.js';
import { propertyRuns } from '../support/fuzz.js';

const method = (number) => ({ kind: 'java', name: `method${number}` });

function runtimeCode() {
  const [budget, asked] = [new MemoryBudget(Infinity), []];
  const ask = async (_, { frames }) => frames.map(({ where }) => asked.push(where) && oneFrame(method(where)));
  const runtime = { id: 1, readCode() {}, keyOf: ({ where }) => where, positionOf: () => -1 };
  const code = new RuntimeCode({ budget, readers: { ask } }, { id: 1, uid: 0 }, runtime, {}, [new Handle(0)]);
  return { budget, asked, code, at: (where) => code.framesOf({ type: 4, where, offset: 0, check: 1 }) };
}

test("a runtime's code that is in use is kept, and the rest is dropped at the limit", async () => {
  const { budget, asked, at } = runtimeCode();
  for (let where = 0; where < 30_000; where++) {
    await at(where).over;
    assert.equal(at(0)[0].row.name, 'method0');
  }
  assert.equal(asked.length, 30_000);
  assert.ok(budget.usedBytes < 8.1 * 2 ** 20, `${budget.usedBytes} bytes`);
});

test("a runtime's code is dropped once 24 drains have not met it, though there is room", async () => {
  const { budget, code, at } = runtimeCode();
  for (let where = 0; where < 1000; where++) await at(where).over;
  for (let drain = 0; drain <= 24; drain++) {
    assert.equal(at(0)[0].row.name, 'method0');
    if (drain === 24) assert.equal(at(1)[0].row.name, 'method1');
    assert.ok(budget.usedBytes > 500_000);
    code.endDrain();
  }
  assert.ok(budget.usedBytes < 2000, `${budget.usedBytes} bytes`);
});

test('under steady churn, the memory for code is the same after every drain', async () => {
  const { budget, code, at } = runtimeCode();
  const levels = [];
  for (let drain = 0; drain < 100; drain++) {
    for (let index = 0; index < 100; index++) await at(10_000 + 100 * drain + index).over;
    code.endDrain();
    levels.push(budget.usedBytes);
  }
  assert.equal(new Set(levels.slice(24)).size, 1, String(levels));
});

test('a frame that functions share is charged once, and for as long as one of them is kept', () => {
  const inlining = (numbers) => {
    const builder = new CodeMapBuilder(method(numbers[0]));
    for (const number of numbers) builder.path(0, method(number), 1);
    return builder.build();
  };
  const keeps = fc.array(fc.tuple(fc.nat(5), fc.array(fc.nat(8), { minLength: 1 })));
  const bytesAfter = (kept) => {
    const budget = new MemoryBudget(Infinity);
    const recent = new RecentCode(budget, {});
    for (const [key, numbers] of kept) recent.keep(key, 1, inlining(numbers));
    return budget.usedBytes;
  };
  fc.assert(
    fc.property(keeps, (kept) => bytesAfter(kept) === bytesAfter(new Map(kept))),
    propertyRuns(),
  );
});
