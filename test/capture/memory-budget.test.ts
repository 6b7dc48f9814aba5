import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { MemoryBudget } from '../../src/symbolize/memory-budget.js';
import { Handles } from '../../src/targets/handles.js';
import { propertyRuns } from '../support/fuzz.js';

function budgetOf(maxBytes) {
  const [budget, held] = [new MemoryBudget(maxBytes), new Map()];
  const claim = (uid, processId, bytes, isIdle = false) => {
    const holding = { uid, processId, isIdle, usedAtMs: held.size, evict: () => held.delete(holding) };
    return budget.claim(holding, bytes) && Boolean(held.set(holding, bytes));
  };
  const heldBy = (key, value) =>
    [...held].reduce((sum, [holding, bytes]) => sum + (holding[key] === value ? bytes : 0), 0);
  return { budget, claim, heldBy };
}

test("neither a user nor a process can take another's share", () => {
  const { claim, heldBy } = budgetOf(100);
  for (let process = 0; process < 50; process++) claim(1, process, 5);
  for (let file = 0; file < 50; file++) claim(2, 100, 5);
  for (let file = 0; file < 50; file++) claim(2, 101, 5);
  assert.deepEqual([heldBy('uid', 1), heldBy('uid', 2)], [50, 50]);
  assert.deepEqual([heldBy('processId', 100), heldBy('processId', 101)], [25, 25]);
});

test('what is idle goes first, and the total is never passed', () => {
  const claims = fc.array(fc.tuple(fc.nat(2), fc.nat(4), fc.integer({ min: 1, max: 60 }), fc.boolean()));
  fc.assert(
    fc.property(claims, (wanted) => {
      const { budget, claim, heldBy } = budgetOf(100);
      for (const [uid, process, bytes, isIdle] of wanted) {
        const busy = heldBy('isIdle', false);
        const isGranted = claim(uid, 10 * uid + process, bytes, isIdle);
        if (busy + bytes <= 100) assert.ok(isGranted && heldBy('isIdle', false) >= busy);
        assert.equal(budget.usedBytes, heldBy('isIdle', false) + heldBy('isIdle', true));
        assert.ok(budget.usedBytes <= 100);
      }
    }),
    propertyRuns(),
  );
});

test("one user's open files leave room for another's", () => {
  const handles = new Handles(() => 100);
  handles.reserve(1, 75);
  assert.throws(() => handles.reserve(1), /too many open files/);
  handles.reserve(2, 18);
});

test('a target is not taken to have stalled when it is we who were busy', async () => {
  let stalls = 0;
  const reading = new Handles(() => 100).read({ uid: 0 }, '/proc/self/maps', 1 << 20, () => stalls++);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
  assert.match(await reading, /\[stack\]/);
  assert.equal(stalls, 0);
});
