import assert from 'node:assert/strict';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startService, sum } from '../agent/running-service.js';
import { scratch, stackprobe, until } from '../support/cli.js';
import { filesUnder } from '../support/profiles.js';
import { assertNear, build } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

test(
  'with default periods on a busy host, any range holds exactly its own samples',
  needsKernel('gcc', 'unshare'),
  async (t) => {
    const go = join(scratch(), 'go');
    const setUp = `${build('shares.c')} 60 >/dev/null & (until [ -e ${go} ]; do sleep 0.1; done; ${build('burst.c')} 5) &`;
    const service = await startService(t, 'flame_name = { offcpu = true; mem = true; };', { setUp });
    mkdirSync(go);
    const [, fromMs, untilMs] = (await until('the burst', () => /burst (\d+) (\d+)/.exec(service.output.stdout))).map(
      Number,
    );
    await sleep(2000);
    await service.stop();
    const top = async (from, to, ...flags) => {
      const range = from ? ['--from', String(from / 1000), '--until', String(to / 1000)] : [];
      const { stdout, stderr } = await stackprobe([
        'top',
        '--json',
        '--output-dir',
        service.folder,
        ...range,
        ...flags,
      ]);
      const { total, functions, ...rest } = JSON.parse(stdout);
      return { total, stderr, ...rest, weightOf: (name) => functions.find((each) => each.name === name)?.total ?? 0 };
    };

    const whole = await top();
    const [start, end] = [Math.floor(fromMs / 100) * 100, Math.ceil(untilMs / 100) * 100];
    const [before, during, after] = await Promise.all([
      top(start - 1000, start),
      top(start, end),
      top(end, end + 1000),
    ]);
    assert.ok(whole.weightOf('burst') > 50_000);
    assert.deepEqual(
      [before, during, after].map(({ weightOf }) => weightOf('burst')),
      [0, whole.weightOf('burst'), 0],
    );
    assert.deepEqual(
      [during.from, during.until],
      [start, end].map((timeMs) => new Date(timeMs).toISOString()),
    );

    for (const type of ['oncpu', 'offcpu', 'mem']) {
      const edges = [start - 60_000, start - 2345, start - 1111, start + 170, start + 60_000];
      const parts = await Promise.all(edges.slice(1).map((edge, index) => top(edges[index], edge, '--type', type)));
      assert.equal(sum(parts.map(({ total }) => total)), service.storeTotal(type), type);
    }
    const second = Math.floor(fromMs / 1000) * 1000;
    assertNear(
      (await top(second - 2000, second - 1000, '--type', 'offcpu')).weightOf('dozes'),
      1e6,
      1,
      'one second of a long wait',
    );

    for (const path of filesUnder(service.folder, '.tree')) rmSync(path);
    const widened = await top(start, end);
    assert.equal(widened.total, whole.total);
    assert.match(widened.stderr, /times within windows are not kept/);
  },
);
