import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import {
  batchOf,
  CodeMapBuilder,
  forEachFrameAt,
  OUTERMOST,
  oneFrame,
  PackedCode,
} from '../../src/profile/code-map.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { readDelayMs } from '../../src/symbolize/batch-schedule.js';
import { FrameRun } from '../../src/symbolize/frame-cache.js';
import { MemoryBudget } from '../../src/symbolize/memory-budget.js';
import { RuntimeCode } from '../../src/symbolize/runtime-code.js';
import { Handle } from '../../src/targets/handles.js';
import { propertyRuns } from '../support/fuzz.js';

const method = (number) => ({ kind: 'java', name: `method${number}`.padEnd(400, '_') });

/** The method at an address is named after it and its check value. `nameAt` waits for it to be read. */
function runtimeCode(maxBytes = Infinity) {
  const [budget, asked] = [new MemoryBudget(maxBytes), []];
  const ask = async (_, { frames }) =>
    batchOf(frames.map(({ where, check }) => asked.push(where) && oneFrame(method(where + check))));
  const runtime = { id: 1, codeReader() {}, keyOf: ({ where }) => where, positionOf: () => -1 };
  const code = new RuntimeCode({ budget, readers: { ask } }, { id: 1, uid: 0 }, runtime, {}, [new Handle(0)]);
  const nameAt = async (where, check = 0) => {
    const [run, frame] = [new FrameRun(new FrameTable()), { type: 4, where, offset: 0, check }];
    if (await code.addFrames(run, frame)?.over.then(() => true)) code.addFrames(run, frame);
    return run.frames.rowOf(run.ids.values[0]).name.replace(/_+$/, '');
  };
  return { budget, asked, code, nameAt };
}

test("a runtime's code that is in use is kept, and the rest is dropped at the limit", async () => {
  const { budget, asked, nameAt } = runtimeCode();
  for (let where = 0; where < 30_000; where++) {
    assert.deepEqual([await nameAt(where), await nameAt(0)], [`method${where}`, 'method0']);
    assert.ok(budget.usedBytes < 8.5 * 2 ** 20, `${budget.usedBytes} bytes`);
  }
  assert.equal(asked.length, 30_000);
});

test("a runtime's code is dropped once 24 drains have not met it, though there is room", async () => {
  const { budget, code, nameAt } = runtimeCode();
  for (let where = 0; where < 1000; where++) await nameAt(where);
  for (let drain = 0; drain <= 24; drain++) {
    await nameAt(0);
    assert.ok(budget.usedBytes > 400_000);
    code.endDrain();
    code.dropUnused();
  }
  assert.ok(budget.usedBytes < 2000, `${budget.usedBytes} bytes`);
});

test('under steady churn, the memory for code does not grow', async () => {
  const { budget, code, nameAt } = runtimeCode();
  const levels = [];
  for (let drain = 0; drain < 150; drain++) {
    for (let index = 0; index < 100; index++) await nameAt(100_000 + 100 * drain + index);
    code.endDrain();
    code.dropUnused();
    levels.push(budget.usedBytes);
  }
  assert.ok(Math.max(...levels.slice(100)) <= Math.max(...levels.slice(0, 100)), String(levels));
});

test("an old process's new code waits for its own batch, however often a younger one has the ring read", async () => {
  const { code, asked } = runtimeCode();
  const after = async (nowMs, where, isUrgent = false) => {
    code.prefetch({ type: 4, where, offset: 0, check: 0 }, isUrgent);
    code.readQueued(4500, nowMs);
    await new Promise(setImmediate);
    return asked.splice(0);
  };
  assert.deepEqual(
    [await after(0, 1), await after(500, 2), await after(1000, 3, true), await after(4500, 4)],
    [[1], [], [3], [2, 4]],
  );
});

test("a freed method's address does not lend its name to the next", async () => {
  const { nameAt } = runtimeCode();
  assert.deepEqual(
    [await nameAt(100, 1), await nameAt(100, 2), await nameAt(100, 1)],
    ['method101', 'method102', 'method101'],
  );
});

test('code that finds no room has no name, and is not asked for again in the same drain', async () => {
  const { nameAt, asked, budget } = runtimeCode(100);
  assert.deepEqual([await nameAt(1), await nameAt(1), asked, budget.usedBytes], ['[unknown]', '[unknown]', [1], 0]);
});

test('a runtime that has not run for two drains is idle', async () => {
  const { code } = runtimeCode();
  const idleAfter = (step) => [step(), code.isIdle][1];
  assert.deepEqual([() => code.endDrain(), () => code.endDrain(), () => code.use()].map(idleAfter), [
    false,
    true,
    false,
  ]);
});

test('packed code gives the frames that its map does, at every position', () => {
  const number = fc.oneof(fc.nat(50), fc.constantFrom(32_767, 32_768, 65_534, 70_000));
  const stretches = fc.array(fc.record({ length: number, line: number, callee: fc.nat(3) }));
  const property = fc.property(stretches, fc.array(fc.nat(200_000)), (parts, positions) => {
    const rows = [0, 1, 2, 3].map(method);
    const builder = new CodeMapBuilder(rows[0]);
    const ends = [0];
    for (const { length, line, callee } of parts) {
      const own = builder.path(OUTERMOST, rows[0], line);
      ends.push(ends.at(-1) + length);
      builder.until(ends.at(-1), callee > 0 ? builder.path(own, rows[callee], line + 1) : own);
    }
    const { data, offsets } = structuredClone(batchOf([builder.build()]));
    const packed = new PackedCode();
    const view = packed.at(packed.copy(new PackedCode(data), offsets[0]));
    for (const position of [-1, ...positions, ...ends].filter((each) => each !== 0xffff)) {
      const [expected, found] = [[], []];
      forEachFrameAt(builder.build(), position, ({ name }, line) => expected.push([name, line]));
      forEachFrameAt(view, position, (id, line) => found.push([packed.frames.rowOf(id).name, line]));
      assert.deepEqual(found, expected);
    }
  });
  fc.assert(property, propertyRuns());
});

test("new code waits for no more than a fortieth of its process's age, once the probes no longer announce it", () => {
  const delays = [[], [1000], [18_000], [20_000], [100_000], [86_400_000], [86_400_000, 40_000]].map(readDelayMs);
  assert.deepEqual(delays, [5000, 5000, 2000, 500, 2500, 5000, 1000]);
});
