import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Outputs } from '../../src/agent/outputs.js';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { scratch } from '../support/cli.js';
import { collectGarbage } from '../support/garbage.js';
import { startReceiver } from '../support/pyroscope-receiver.js';

test('a writer that a reload replaced is freed, even while an earlier one is held', async (t) => {
  const { url } = await startReceiver();
  const settings = withOutputDir(parseSettings(`pyroscope = { url = "${url}" }`), scratch());
  const outputs = new Outputs();
  t.after(() => outputs.close());
  async function reload() {
    const writers = await outputs.prepare(settings);
    outputs.use(writers);
    await Promise.all(Object.values(outputs.queues).map((queue) => queue.run('wait', async () => {})));
    return writers.find(({ name }) => name === 'pyroscope');
  }
  const first = await reload();
  const second = new WeakRef(await reload());
  for (let round = 0; round < 3; round++) await reload();
  await nextTurn();
  collectGarbage();
  assert.ok(second.deref() === undefined, 'the second writer is still reachable');
  assert.equal(first.destination, `uploads to ${url}`);
});
