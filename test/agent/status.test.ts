import assert from 'node:assert/strict';
import { test } from 'node:test';
import { statusOf } from '../../src/cli/status/service-status.js';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { STACKPROBE, scratch, stackprobe, start, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const KERNEL = needsKernel('gcc', 'unshare');

async function status(folder) {
  const [text, json] = await Promise.all(
    [[], ['--json']].map((flags) => stackprobe(['status', '--output-dir', folder, ...flags])),
  );
  return { exit: json.status, text: text.stdout, ...JSON.parse(json.stdout) };
}

test('status says that nothing runs where nothing ever did', async () => {
  const { exit, running, text } = await status(scratch());
  assert.deepEqual([exit, running], [1, false]);
  assert.match(text, /^service +not running/);
});

test('status follows a service through its start, its work, a stall and a kill -9', KERNEL, async (t) => {
  const receiver = await startReceiver();
  const service = await startService(t, 'general = { aggregation_period = 600 }', {
    args: ['--pyroscope', receiver.url],
  });
  const early = await until('the record of the start', async () =>
    [await status(service.folder)].find(({ started }) => started),
  );
  assert.deepEqual([early.exit, early.kinds, early.last_aggregation], [0, ['oncpu'], null]);

  service.reload('general = { aggregation_period = 1; period = 1 }');
  await until('an upload in the log', () => service.statistics().at(-1)?.uploads.accepted > 0);
  const { exit, quality, cost, store, uploads, version, text } = await status(service.folder);
  assert.deepEqual([exit, version], [0, (await stackprobe(['--version'])).stdout.trim()]);
  assert.ok(quality.oncpu.samples > 0 && quality.oncpu.lost.share === 0 && uploads.pyroscope.accepted > 0, text);
  assert.ok(cost.cpu_percent > 0 && cost.rss_bytes > 2e7 && store.bytes > 0 && store.from < store.until, text);
  assert.match(text, /^oncpu +[\d,]+ events; lost 0\.00%, truncated .*, unnamed /m);

  process.kill(service.pid, 'SIGSTOP');
  const stalled = await statusOf(withOutputDir(parseSettings(''), service.folder), Date.now() + 62_000);
  assert.deepEqual([stalled.running, stalled.capturing], [true, false]);
  await service.stop('SIGKILL');
  const dead = await status(service.folder);
  assert.deepEqual([dead.exit, dead.running, dead.pid], [1, false, null]);
});

test('doctor --json has the same checks and status as its text', needsKernel('setpriv'), async () => {
  const unable = ['setpriv', '--bounding-set=-all', '--inh-caps=-all', ...STACKPROBE, 'doctor'];
  const [text, json] = [await start(unable).done, await start([...unable, '--json']).done];
  const { ok, checks } = JSON.parse(json.stdout);
  assert.deepEqual([ok, json.status], [false, 1]);
  assert.deepEqual(
    checks.map(({ status, subject, detail }) => `${status} ${subject} ${detail}`.replace(/ +/g, ' ')),
    text.stdout.replace(/ +/g, ' ').trimEnd().split('\n'),
  );
});
