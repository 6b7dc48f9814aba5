import assert from 'node:assert/strict';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Commit } from '../../src/writers/commit.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { StatisticsLog } from '../../src/writers/statistics-log.js';
import { NGINX, openWriter, profileOf } from '../pyroscope/uploading.js';
import { until } from '../support/cli.js';
import { scratchSettings } from '../support/profiles.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { outputsIn } from './running-service.js';

const WEIGHTS = { oncpu: 10, offcpu: 200 };

/** Has the followers stage an aggregation of two kinds and never go on, as if killed when the store had only these kinds. */
async function restartedAfterKill(t, storedKinds) {
  const [receiver, settings] = [await startReceiver(), scratchSettings()];
  const aggregations = Object.entries(WEIGHTS).map(([kind, weight]) =>
    profileOf([[NGINX, ['main'], weight]], { kind }),
  );
  aggregations[1].span = aggregations[0].span;
  const open = () => openWriter(t, `pyroscope = { url = "${receiver.url}" }`, { folder: settings.dir });
  let staged = 0;
  const killed = { staged: () => new Promise(() => staged++) };
  const kinds = { oncpu: { weight: WEIGHTS.oncpu }, offcpu: { weight: WEIGHTS.offcpu } };
  void (await open()).writer.write(aggregations, {}, killed);
  void new StatisticsLog(settings).write(aggregations, { kinds }, killed);
  await until('both to have staged', () => staged === 2);
  await new DiskWriter(settings).write(aggregations.filter(({ kind }) => storedKinds.includes(kind)));
  assert.deepEqual([receiver.requests, outputsIn(settings.dir).statistics()], [[], []]);

  await (await open()).delivered();
  for (let starts = 0; starts < 2; starts++) await new StatisticsLog(settings).open();
  assert.deepEqual(readdirSync(join(settings.general.flame_dir, 'pyroscope-spool')), []);
  assert.ok(!existsSync(join(settings.general.log_dir, '.next-line')));
  const measured = outputsIn(settings.dir)
    .statistics()
    .flatMap((line) => Object.keys(line.kinds));
  return { measured, uploaded: receiver.total() / 1000 };
}

test('after a kill, the spool and the statistics keep just the kinds that reached the store', async (t) => {
  assert.deepEqual(await restartedAfterKill(t, []), { measured: [], uploaded: 0 });
  assert.deepEqual(await restartedAfterKill(t, ['oncpu']), { measured: ['oncpu'], uploaded: 10 });
  assert.deepEqual(await restartedAfterKill(t, ['oncpu', 'offcpu']), { measured: ['oncpu', 'offcpu'], uploaded: 210 });
});

test('the store saves after the others have staged, and none waits for ever for another', async () => {
  const order = [];
  const commit = new Commit(['statistics', 'pyroscope']);
  const stored = commit.store(async () => void order.push('store'));
  const staged = commit.staged('statistics').then(() => order.push('statistics'));
  await new Promise(setImmediate);
  assert.deepEqual(order, []);
  await Promise.all([commit.staged('pyroscope'), stored, staged]);
  assert.deepEqual(order, ['store', 'statistics']);

  await new Commit(['hung']).store(async () => void order.push('without a follower'));
  await new Commit(['statistics']).staged('statistics').then(() => order.push('without the store'));
  assert.equal(order.length, 4);
});
