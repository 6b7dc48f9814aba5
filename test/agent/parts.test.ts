import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CpuBudget } from '../../src/agent/cpu-budget.js';
import { ListenerSlot } from '../../src/agent/listener-slot.js';
import { WriterQueue } from '../../src/agent/outputs.js';
import { unitText } from '../../src/cli/systemd-unit.js';
import { captureLog } from '../pyroscope/uploading.js';

test('the CPU budget ignores a burst, slows down to a limit, and recovers', () => {
  const budget = new CpuBudget();
  const after = (percents, limit = 10) =>
    percents.map((percent) => {
      budget.update(percent * 300, 30_000, limit);
      return budget.slowdown;
    });
  assert.deepEqual(after([50, 50, 5, 50, 5]), [1, 1, 1, 1, 1], 'the start and one burst change nothing');
  assert.deepEqual(after([50, 50, 50, 50, 50, 50]), [1, 2, 4, 8, 16, 16]);
  assert.deepEqual(after([6, 6, 3, 3, 3]), [16, 16, 16, 8, 4]);
  assert.deepEqual(after([90, 90], 0), [1, 1]);
});

test('a queue keeps its order through a failure, and turns work away while it is stuck', async (t) => {
  const log = captureLog(t);
  const queue = new WriterQueue();
  const done = [];
  let fail: (error: Error) => void;
  const stuck = new Promise((_resolve, reject) => {
    fail = reject;
  });
  queue.offer('write', () => stuck);
  for (let job = 1; job < 20; job++) queue.offer('write', async () => void done.push(job));
  const flushed = queue.run('write', async () => void done.push('flush'));
  await new Promise(setImmediate);
  fail(new Error('no space'));
  await flushed;
  assert.deepEqual(done, [...Array.from({ length: 15 }, (_, job) => job + 1), 'flush']);
  assert.deepEqual([queue.failures, queue.skipped], [1, 4]);
  assert.match(log(), /cannot write: no space/);
});

test('a listener that cannot move stays where it was', async () => {
  const open = new Set();
  const listen = async (address) => {
    if (address === 'taken') throw new Error('in use');
    open.add(address);
    return { close: () => open.delete(address) };
  };
  const slot = new ListenerSlot();
  await slot.set('a', listen);
  await assert.rejects(slot.set('taken', listen), /in use/);
  assert.deepEqual([...open], ['a']);
  await slot.set(undefined, listen);
  assert.deepEqual([...open], []);
});

test('the unit names its Node and script whatever their paths hold, and opens folders outside /var/log', () => {
  const unit = unitText('/opt/my node/100%/node', '/srv/$&"x"/main.js', ['/var/log/a', '/var/logs', '/data/b c']);
  assert.ok(unit.includes('\nExecStart="/opt/my node/100%%/node" "/srv/$$&\\"x\\"/main.js" run '));
  assert.ok(unit.includes('\nReadWritePaths=/var/log "-/var/logs" "-/data/b c"\n'));
});
