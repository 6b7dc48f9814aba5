import assert from 'node:assert/strict';
import { test } from 'node:test';
import { build, record, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');

test('--tree puts each process under its parent, also one that had no sample', KERNEL, async () => {
  const program = build('recursion.c');
  const script = `timeout 0.9 ${program} 3 1e9 --key=secret; sh -c 'timeout 0.3 ${program} 4 1e9; :'; :`;
  const stacks = await record(['--tree', '--frequency', 1000, '--', 'sh', '-c', script]);
  const under = (...commands) => new RegExp(`^${commands.map((command) => `\\[\\d+\\]${command};`).join('')}_start;`);
  const direct = stacks.percent(under('sh', 'timeout', 'recursion'));
  const inner = stacks.percent(under('sh', 'sh', 'timeout', 'recursion'));
  assert.ok(direct > inner && inner > 5 && direct + inner > 90, stacks.text);
  assert.doesNotMatch(stacks.text + stacks.stderr, /secret|warning/);
});

test('--tree also nests the processes that were running before', KERNEL, async (t) => {
  const { pid } = await startWorkload(t, [
    'sh',
    '-c',
    `timeout 20 ${build('recursion.c')} 3 1e9 & sleep 0.2; echo ready; wait`,
  ]);
  const stacks = await record(['--tree', '--frequency', 1000, '--duration', 0.5, '--pid', pid]);
  stacks.assertShare(new RegExp(`^\\[${pid}\\]sh;\\[\\d+\\]timeout;\\[\\d+\\]recursion;`), 95);
  process.kill(Number(/\[(\d+)\]timeout/.exec(stacks.text)[1]));
});
