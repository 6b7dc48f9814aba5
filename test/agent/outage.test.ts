import assert from 'node:assert/strict';
import { once } from 'node:events';
import { watch } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratch, until } from '../support/cli.js';
import { queriedTotal } from '../support/profiles.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const CONFIG = 'general = { aggregation_period = 1; period = 60 }';

test(
  "a receiver that is down, then hangs, then answers 429 ends with the store's total, through a kill -9",
  needsKernel('gcc', 'unshare'),
  async (t) => {
    const receiver = await startReceiver();
    const args = ['--pyroscope', receiver.url];
    await receiver.down();
    const first = await startService(t, CONFIG, { args });
    await first.aggregations(2);

    receiver.intercept = () => true;
    await receiver.up();
    await until('a request that hangs', () => receiver.requests.length > 0);
    await first.aggregations(2);
    await first.stop('SIGKILL');
    const totalAtKill = first.storeTotal();
    assert.deepEqual([first.svgs(), receiver.profiles], [[], []]);

    receiver.intercept = (_request, response) => response.writeHead(429, { 'Retry-After': '1' }).end();
    const second = await startService(t, CONFIG, { args, folder: first.folder });
    await until('the SVG of the unfinished window', () => second.svgTotal() === totalAtKill);
    await second.logged(/status 429/);
    await second.aggregations(2);

    receiver.intercept = undefined;
    await second.logged(/caught up/);
    assert.equal((await second.stop()).status, 0);
    const total = second.storeTotal();
    assert.ok(totalAtKill > 0 && total > totalAtKill);
    assert.deepEqual([receiver.total() / 1000, second.svgTotal(), receiver.rejections], [total, total, []]);
  },
);

test(
  'measured, stored and uploaded totals agree through a kill -9 at any moment',
  needsKernel('gcc', 'unshare'),
  async (t) => {
    const receiver = await startReceiver();
    const options = { args: ['--pyroscope', receiver.url], folder: scratch() };
    const kills = 12;
    for (let kill = 0; kill < kills; kill++) {
      const service = await startService(t, 'general = { aggregation_period = 1; period = 2 }', options);
      await service.aggregations(1);
      // Most kills are aimed at the next aggregation's writes: before its record is in the store, and just after.
      const watcher = watch(
        join(options.folder, ['', 'logs', 'flamegraph/pyroscope-spool', 'flamegraph/oncpu'][kill % 4]),
        { recursive: kill % 4 === 3 },
      );
      await (kill % 4 === 0
        ? sleep(2000 * Math.random())
        : once(watcher, 'change').then(() => sleep(4 * Math.random())));
      watcher.close();
      await service.stop('SIGKILL');
    }
    const last = await startService(t, CONFIG, options);
    await last.aggregations(2);
    assert.equal((await last.stop()).status, 0);
    const [measured, stored, uploaded] = [last.measuredTotal(), last.storeTotal(), receiver.total() / 1000];
    t.diagnostic(`measured ${measured}, stored ${stored}, uploaded ${uploaded}`);
    assert.deepEqual([last.svgTotal(), await queriedTotal(last.folder), receiver.rejections], [stored, stored, []]);
    assert.deepEqual([measured, uploaded], [stored, stored]);
  },
);
