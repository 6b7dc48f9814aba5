import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Spool } from '../../src/writers/upload/spool.js';
import { scratch, until } from '../support/cli.js';
import { queriedTotal } from '../support/profiles.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needsKernel } from '../support/requirements.js';
import { startService, sum } from './running-service.js';

const CONFIG = 'general = { aggregation_period = 1; period = 60 }';

async function spooledTotal(folder) {
  const spoolFolder = join(folder, 'flamegraph/pyroscope-spool');
  const spool = new Spool(spoolFolder);
  const files = readdirSync(spoolFolder).filter((file) => file.endsWith('.upload'));
  const uploads = await Promise.all(
    files.map((file) => spool.read({ file, bytes: statSync(join(spoolFolder, file)).size })),
  );
  return sum(
    uploads.flatMap(({ body }) => [...String(body).matchAll(/ (\d+)$/gm)].map(([, weight]) => Number(weight))),
  );
}

/** An aggregation that is being written may be lost to a kill, so this one comes between two. */
function killBetweenAggregations(service) {
  return until('a moment between aggregations', async () => {
    process.kill(service.pid, 'SIGSTOP');
    await sleep(100);
    const total = service.measuredTotal();
    if (service.storeTotal() === total && (await spooledTotal(service.folder)) === total)
      return service.stop('SIGKILL');
    process.kill(service.pid, 'SIGCONT');
    await sleep(200);
  });
}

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
    await killBetweenAggregations(first);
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

test('a kill -9 at any moment costs each writer one aggregation at most', needsKernel('gcc', 'unshare'), async (t) => {
  const receiver = await startReceiver();
  const options = { args: ['--pyroscope', receiver.url], folder: scratch() };
  const kills = 10;
  for (let kill = 0; kill < kills; kill++) {
    const service = await startService(t, 'general = { aggregation_period = 1; period = 2 }', options);
    await service.aggregations(1);
    // Every other kill is aimed at the next aggregation's writes.
    await sleep(kill % 2 === 0 ? 2000 * Math.random() : 900 + 150 * Math.random());
    await service.stop('SIGKILL');
  }
  const last = await startService(t, CONFIG, options);
  await last.aggregations(2);
  assert.equal((await last.stop()).status, 0);
  const [measured, stored, uploaded] = [last.measuredTotal(), last.storeTotal(), receiver.total() / 1000];
  t.diagnostic(`measured ${measured}, stored ${stored}, uploaded ${uploaded}`);
  const heaviest = Math.max(...last.statistics().map(({ kinds }) => kinds.oncpu.weight));
  assert.deepEqual([last.svgTotal(), await queriedTotal(last.folder), receiver.rejections], [stored, stored, []]);
  for (const total of [measured, uploaded]) assert.ok(Math.abs(total - stored) <= (kills / 2) * heaviest);
});
