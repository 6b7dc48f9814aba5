import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratch, start, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needs, needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const FUSE = { ...needsKernel('gcc', 'unshare', 'nsenter'), ...needs(existsSync('/dev/fuse'), 'needs /dev/fuse') };

/**
 * Covers a folder, for one process, with a FUSE mount whose server never answers, so that every call on it waits.
 * The function returned takes the mount away, and the waiting calls then fail.
 */
async function hang(t, pid, folder) {
  const script = `set -e; exec 3<>/dev/fuse
    mount -i -n -c -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$0" >&2
    echo mounted; read line; umount -i -n -c -l "$0"`;
  const { child, output, done } = start(['nsenter', '-m', '-p', '-t', String(pid), 'sh', '-c', script, folder]);
  t.after(() => child.kill('SIGKILL'));
  await until('the mount', () => output.stdout || output.stderr);
  assert.deepEqual(output, { stdout: 'mounted\n', stderr: '' });
  return async () => {
    child.stdin.end('\n');
    assert.equal((await done).status, 0);
  };
}

for (const [what, folder, period] of [
  ['the store', 'flamegraph/oncpu', 600],
  ['the SVGs', 'stacktrace', 1],
]) {
  test(`a disk that hangs under ${what} does not stall capture, and the store loses nothing`, FUSE, async (t) => {
    const service = await startService(t, `general = { aggregation_period = 1; period = ${period} }`);
    await service.aggregations(2);
    const release = await hang(t, service.pid, join(service.folder, folder));
    await service.aggregations(2);
    const storedMeanwhile = service.storeTotal();
    await service.aggregations(2);
    assert.equal(service.storeTotal(), storedMeanwhile);

    await release();
    await service.aggregations(2);
    assert.equal((await service.stop()).status, 0);
    assert.equal(service.storeTotal(), service.measuredTotal());
  });
}

test('with the whole output folder hung, aggregations, uploads, /healthz and reloads go on', FUSE, async (t) => {
  const receiver = await startReceiver();
  const config = `general = { aggregation_period = 1; period = 2 }; flame_name = { offcpu = true; mem = true };
    metrics = { listen = "0" }; pyroscope = { url = "localhost:${receiver.port}" }`;
  const service = await startService(t, config);
  const [, base] = await service.logged(/metrics at (\S+)\/metrics/);
  const metric = async (name) =>
    Number(new RegExp(`^stackprobe_${name} (.*)`, 'm').exec(await (await fetch(`${base}/metrics`)).text())[1]);
  const advances = async (name, by) => {
    const wanted = (await metric(name)) + by;
    await until(`${name} to advance`, async () => (await metric(name)) >= wanted);
  };
  await service.aggregations(2);
  const release = await hang(t, service.pid, service.folder);
  await service.logged(/uploads wait in memory: the disk does not answer/);
  await advances('uploads_total', 6);
  service.reload(config);
  await service.logged(/reloaded the settings/);
  await advances('last_aggregation_timestamp_seconds', 2);
  assert.equal((await fetch(`${base}/healthz`)).status, 200);

  await release();
  await service.aggregations(2);
  assert.equal((await service.stop()).status, 0);
  assert.deepEqual(receiver.rejections, []);
});

test("a swap does not wait for libuv's threads", FUSE, async () => {
  const fifo = join(scratch(), 'fifo');
  execFileSync('mkfifo', [fifo]);
  const { runningProgramsEnded } = await import('../../src/linux/grace-period.js');
  const stuck = Array.from({ length: 4 }, () => open(fifo));
  for (let swap = 0; swap < 3; swap++) await runningProgramsEnded();
  const writer = openSync(fifo, 'w');
  assert.equal((await Promise.all(stuck.map(async (file) => (await file).close()))).length, 4);
  closeSync(writer);
});
