// What the service leaves undone or puts off to stay cheap, and what must hold all the same.
import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { YOUNG_SECONDS } from '../../src/symbolize/batch-schedule.js';
import { scratch, until } from '../support/cli.js';
import { needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const KERNEL = needsKernel('gcc', 'unshare', '/usr/bin/python3');
const QUICK = 'general = { aggregation_period = 1; cpu_budget_percent = 0 };';

test(
  "the service's own stacks are walked only once an entry names it, and its children's always",
  KERNEL,
  async (t) => {
    const service = await startService(t, QUICK);
    await service.stores(/^\[\d+\]busy-service;.*main;serve_requests \d+$/m);
    await service.stores(/^\[1\]\w+ \d+$/m);
    const others = service
      .stored()
      .split('\n')
      .filter((line) => /^\[\d+\](node|MainThread)/.test(line));
    const userFrames = others.flatMap((line) => line.replace(/ \d+$/, '').split(';').slice(1));
    assert.deepEqual(
      userFrames.filter((frame) => !frame.endsWith('_[k]')),
      [],
    );

    service.reload(`${QUICK} application = ({ cmdline = "main.js run" })`);
    await service.stores(/^\[1\]\w+;.*_\[js\]/m);
    assert.equal((await service.stop()).status, 0);
  },
);

test("an old process's code that only waits has names, though the process ends before the swap", KERNEL, async (t) => {
  const [script, ended] = ['old.py', 'ended'].map((name) => join(scratch(), name));
  writeFileSync(
    script,
    `import time
def waits_when_old():
    for turn in range(16): time.sleep(0.5)
for turn in range(${2 * YOUNG_SECONDS + 2}): time.sleep(0.5)
waits_when_old()`,
  );
  const service = await startService(
    t,
    'general = { aggregation_period = 600; period = 600 }; flame_name = { oncpu = false; offcpu = true }',
    { setUp: `(/usr/bin/python3 ${script}; touch ${ended}) &`, isBusy: false },
  );
  await until('the process to end', () => existsSync(ended), 120_000, 250);
  await service.stop();
  assert.match(service.stored('offcpu'), /;waits_when_old \(\S*old\.py\)_\[p\];/);
});
