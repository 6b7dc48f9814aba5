import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch, start } from '../support/cli.js';
import { Stacks, startRecord, startWorkload, WORKLOADS } from '../support/recording.js';
import { hasProgram, needs, needsKernel } from '../support/requirements.js';

const PY_SPY = { ...needsKernel('/usr/bin/python3'), ...needs(hasProgram('py-spy'), 'needs py-spy, from PyPI') };

test('the heaviest Python functions agree with py-spy', PY_SPY, async (t) => {
  const { pid } = await startWorkload(t, ['/usr/bin/python3', join(WORKLOADS, 'extensions.py')]);
  const [recording, output] = [startRecord(['--frequency', 200, '--pid', pid]), join(scratch(), 'py-spy.folded')];
  await recording.started();
  await start(
    `py-spy record --nonblocking --function --format raw --rate 200 --duration 12 --pid ${pid} -o ${output}`.split(' '),
  ).done;
  recording.child.kill('SIGINT');
  const [ours, theirs] = [await recording.done, new Stacks(readFileSync(output, 'utf8'))];
  assert.ok(ours.accounting.samples >= 1500 && theirs.total >= 1500);
  for (const name of ['serve', 'deflates', 'digests', 'squeezes']) {
    const shares = [ours, theirs].map((stacks) => stacks.percent(new RegExp(`;${name} \\(`)));
    t.diagnostic(`${name}: ${shares.map((share) => share.toFixed(1)).join('% here, ')}% by py-spy`);
    assert.ok(shares[0] > 5 && Math.abs(shares[0] - shares[1]) <= 5, name);
  }
});
