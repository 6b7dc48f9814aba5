import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { scratch, stackprobe } from '../support/cli.js';
import { WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

test(
  'of 20 pairs of runs, the gate passes the identical ones, and names a new function',
  needsKernel(SYSTEM_PYTHON),
  async (t) => {
    const run = async (...args) => {
      const path = join(scratch(), 'run.folded');
      await stackprobe(['record', '-o', path, '--', SYSTEM_PYTHON, join(WORKLOADS, 'pipeline.py'), ...args]);
      return path;
    };
    const gate = (...sides) => stackprobe(['diff', '--normalize', '--fail-above', '5', ...sides]);
    let [falseAlarms, named] = [0, 0];
    for (let pair = 0; pair < 20; pair++) {
      const [before, same, changed] = [await run(), await run(), await run('new')];
      falseAlarms += Number((await gate(before, same)).status !== 0);
      const { status, stderr } = await gate(before, changed);
      named += Number(status === 3 && /regression: deduplicate /.test(stderr));
    }
    t.diagnostic(`${falseAlarms} identical pairs failed, and ${named} changed ones named the function`);
    assert.ok(falseAlarms <= 1 && named >= 19);
  },
);
