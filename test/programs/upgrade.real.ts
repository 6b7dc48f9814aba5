import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { STACKPROBE, start } from '../support/cli.js';
import { firstReleaseCheckout } from '../support/first-release.js';
import { filesUnder } from '../support/profiles.js';
import { Stacks, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KINDS = ['oncpu', 'offcpu', 'mem'];
const CONFIG = `general = { aggregation_period = 2; period = 8 }; flame_name = { offcpu = true; mem = true };
  retention = { schedule = "*/5 * * * * *" }`;

test(
  'a store of 0.1.0 keeps its totals and names when the service runs on it',
  needsKernel('gcc', 'git'),
  async (t) => {
    const released = [process.execPath, join(firstReleaseCheckout(), 'dist/cli/main.js')];
    const setUp = `/usr/bin/python3 ${join(WORKLOADS, 'shop.py')} shares >/dev/null &`;
    const old = await startService(t, CONFIG, { program: released, setUp });
    const { folder } = old;
    await old.aggregations(10);
    await old.stop('SIGKILL');
    assert.ok(filesUnder(folder, '.open.jsonl').length > 0, 'a window is left open');
    const until = new Date().toISOString();
    const render = async (program, kind, ...range) => {
      const args = [
        'render',
        '-c',
        '/dev/null',
        '--type',
        kind,
        '--output-dir',
        folder,
        '--from',
        '2000-01-01',
        ...range,
      ];
      const { status, stdout, stderr } = await start([...program, ...args, '-o', '-']).done;
      assert.equal(status, 0, stderr);
      return stdout.split('\n').sort();
    };
    const renderAll = (program, ...range) => Promise.all(KINDS.map((kind) => render(program, kind, ...range)));
    const before = await renderAll(released);
    assert.match(before[0].join('\n'), /Cart\.total .*_\[p\]/);
    assert.deepEqual(await renderAll(STACKPROBE), before);

    const service = await startService(t, CONFIG, { folder, setUp });
    await service.aggregations(6);
    assert.equal((await service.stop()).status, 0);
    assert.deepEqual(filesUnder(folder, '.open.jsonl'), []);
    assert.deepEqual(await renderAll(STACKPROBE, '--until', until), before);
    for (const [index, lines] of (await renderAll(STACKPROBE)).entries()) {
      const { total } = new Stacks(lines.join('\n'));
      t.diagnostic(`${KINDS[index]}: ${before[index].length} stacks of 0.1.0; ${total} in both versions together`);
      assert.equal(total, service.storeTotal(KINDS[index]));
    }
  },
);
