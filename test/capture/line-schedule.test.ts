import assert from 'node:assert/strict';
import { test } from 'node:test';
import { LineSchedule } from '../../src/symbolize/file-lines.js';

function chosenAt(schedule, nowMs, shares) {
  const isChosen = schedule.choose(nowMs, new Map(Object.entries(shares)));
  return isChosen && Object.keys(shares).filter(isChosen);
}

test("a light file's lines are not read along with a heavy one's, but every five minutes", () => {
  const [schedule, shares] = [new LineSchedule(), { app: 0.2, libc: 0.001 }];
  assert.deepEqual(chosenAt(schedule, 0, shares), ['app', 'libc']);
  for (let nowMs = 30_000; nowMs <= 300_000; nowMs += 30_000)
    assert.deepEqual(chosenAt(schedule, nowMs, shares), ['app']);
  assert.deepEqual(chosenAt(schedule, 330_000, shares), ['app', 'libc']);
});

test('light files together leave under half a percent of the weight without lines', () => {
  const schedule = new LineSchedule();
  chosenAt(schedule, 0, {});
  assert.equal(chosenAt(schedule, 1, { a: 0.002, b: 0.002 }), undefined);
  assert.deepEqual(chosenAt(schedule, 2, { a: 0.003, b: 0.001, c: 0.004, d: 0.0005 }), ['c']);
});
