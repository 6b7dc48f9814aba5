import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { GarbageCollector } from '../../src/linux/garbage-collector.js';

test("a burst's buffers are freed once it is over, but not again within seconds", async (t) => {
  let nowMs = 0;
  t.mock.method(performance, 'now', () => nowMs);
  const garbage = new GarbageCollector();
  const survives = async () => {
    const buffer = new WeakRef(Buffer.alloc(8 << 20, 1));
    garbage.collectSoon();
    await nextTurn();
    return buffer.deref() !== undefined;
  };
  assert.equal(await survives(), false);
  nowMs += 1000;
  assert.equal(await survives(), true);
  nowMs += 30_000;
  assert.equal(await survives(), false);
});
