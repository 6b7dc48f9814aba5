import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { PAGE_BYTES } from '../../src/linux/libc.js';
import { ISOLATED, STACKPROBE, scratch, start, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { assertNear, build, Stacks } from '../support/recording.js';
import { needsKernel, slowTest } from '../support/requirements.js';
import { outputsIn, startService, sum } from './running-service.js';

const KERNEL = needsKernel('gcc', 'unshare');
const quick = (more = '') => `general = { aggregation_period = 1; period = 2; ${more} };`;
const METRICS = 'metrics = { listen = "127.0.0.1:0" };';

test('the store, the SVGs, the uploads and the metrics agree', KERNEL, async (t) => {
  const receiver = await startReceiver();
  const config = `${quick()} ${METRICS} flame_name = { offcpu = true }; retention = { schedule = "* * * * * *" }`;
  const service = await startService(t, config, { args: ['--pyroscope', receiver.url] });
  const [, base] = await service.logged(/metrics at (\S+)\/metrics/);
  await service.aggregations(4);
  await service.stores(/^\[\d+\]busy-service;.*main;serve_requests \d+$/m);
  assert.equal((await fetch(`${base}/healthz`)).status, 200);
  assert.equal((await fetch(`${base}/latest.svg`)).status, 404);
  const metrics = await (await fetch(`${base}/metrics`)).text();
  const { status, stdout, stderr } = await service.stop();

  assert.deepEqual([status, stdout, receiver.rejections], [0, '', []]);
  assert.doesNotMatch(stderr, /error:/);
  const total = service.storeTotal();
  assert.ok(service.svgs().length >= 3);
  assert.deepEqual(
    [service.svgTotal(), service.measuredTotal(), receiver.total('process_cpu') / 1000],
    [total, total, total],
  );
  assert.equal(receiver.total('wall') / 1000, service.storeTotal('offcpu'));
  assert.ok(receiver.profiles.some(({ labels }) => labels.service_name && labels.node));

  const samplesSoFar = service
    .statistics()
    .map((_, line, all) => sum(all.slice(0, line + 1).map((s) => s.kinds.oncpu.samples)));
  assert.ok(samplesSoFar.includes(Number(/^stackprobe_samples_total\{kind="oncpu"\} (\d+)$/m.exec(metrics)[1])));
  for (const name of ['spool_uploads', 'last_upload_timestamp_seconds', 'unnamed_frames_total', 'memory_bytes']) {
    assert.match(metrics, new RegExp(`^\\w+${name}\\S* [\\d.]+$`, 'm'));
  }
  const paths = readdirSync(service.folder, { recursive: true });
  assert.deepEqual(
    paths.filter((path) => statSync(join(service.folder, path)).mode & 0o007),
    [],
  );
});

test("SIGTERM flushes the partial period, here under gala-gopher's names", KERNEL, async (t) => {
  const receiver = await startReceiver();
  const config = `general = { aggregation_period = 600; pyroscope_server = "127.0.0.1:${receiver.port}" }`;
  const service = await startService(t, config);
  await sleep(1000);
  assert.equal((await service.stop()).status, 0);
  const total = service.storeTotal();
  assert.ok(total > 0);
  assert.deepEqual([service.svgTotal(), receiver.total() / 1000, receiver.profiles.length], [total, total, 1]);
  assert.match(receiver.profiles[0].labels.service_name, /^gala-gopher-oncpu-/);
});

test('a reload leaves no gap, and a bad one leaves the old settings', KERNEL, async (t) => {
  const [taken, kinds] = [await startReceiver(), 'flame_name = { offcpu = true };'];
  const service = await startService(t, quick() + kinds);
  await service.aggregations(1);
  for (const [config, complaint] of [
    [quick('sample_period = 1'), /kept the old: .*sample_period must be/],
    ['flame_name = { oncpu = false }', /kept the old: .*nothing to profile/],
    [`metrics = { listen = "127.0.0.1:${taken.port}" }`, /kept the old: .*EADDRINUSE/],
  ]) {
    service.reload(config);
    await service.logged(complaint);
  }
  await service.aggregations(1);
  assert.doesNotMatch(service.stored(), /\[Thread\]/);
  service.reload(quick('thread_names = true; sample_period = 20') + kinds);
  await service.logged(/reloaded/);
  await service.aggregations(2);
  await service.stop();

  assert.match(service.stored(), /\[Thread\]busy-service/);
  assert.deepEqual([service.svgTotal(), service.storeTotal()], [service.measuredTotal(), service.measuredTotal()]);
  // A thread is either on a CPU or off it, so the two kinds add up to the wall time unless some went unmeasured.
  const lines = (service.stored() + service.stored('offcpu')).matchAll(/^\[\d+\]busy-service;.* (\d+)$/gm);
  const seenSeconds = sum([...lines].map(([, weight]) => Number(weight))) / 1e6;
  const seconds = sum(service.statistics().map((line) => line.seconds));
  assert.ok(Math.abs(seenSeconds / seconds - 1) < 0.15, `${seenSeconds} s of ${seconds} s`);
});

test('a deleted output folder is made again, and a second instance is refused', KERNEL, async (t) => {
  const service = await startService(t, quick());
  await service.aggregations(1);
  // The service may still be writing. Node 20's `rmSync` would retry without listing the folder again.
  await rm(service.folder, { recursive: true, maxRetries: 5 });
  await service.logged(/was deleted or replaced/);
  await until('a new SVG', () => service.svgs().length > 0);
  const second = await start([...ISOLATED, ...STACKPROBE, 'run', '--output-dir', service.folder]).done;
  assert.equal(second.status, 1);
  assert.match(second.stderr, /another stackprobe is writing to/);
  assert.equal((await service.stop()).status, 0);
});

test('a full disk, and then a read-only one, are reported and stop no upload', KERNEL, async (t) => {
  const [receiver, folder] = [await startReceiver(), scratch()];
  const setUp = `mount -t tmpfs -o size=4m tmpfs ${folder}`;
  const service = await startService(t, quick(), { folder, setUp, args: ['--pyroscope', receiver.url] });
  const inside = `/proc/${service.pid}/root${folder}`;
  const remount = (mode) =>
    start(['nsenter', '-m', '-t', String(service.pid), 'mount', '-o', `remount,${mode}`, folder]);
  async function uploadsGoOn() {
    const wanted = new Set(receiver.profiles.map(({ timeMs }) => timeMs)).size + 2;
    await until('more uploads', () => new Set(receiver.profiles.map(({ timeMs }) => timeMs)).size >= wanted);
  }

  assert.throws(() => writeFileSync(join(inside, 'filler'), Buffer.alloc(5 << 20)), { code: 'ENOSPC' });
  await service.logged(/ENOSPC/);
  await uploadsGoOn();
  rmSync(join(inside, 'filler'));
  await until('a moment with no file open', async () => (await remount('ro').done).status === 0);
  await uploadsGoOn();
  const svgsBefore = outputsIn(inside).svgs().length;
  assert.equal((await remount('rw').done).status, 0);
  await until('a new SVG', () => outputsIn(inside).svgs().length > svgsBefore);
  assert.equal((await service.stop()).status, 0);
});

slowTest('over its CPU budget the service samples less often, and says so', KERNEL, async (t) => {
  const service = await startService(t, quick('cpu_budget_percent = 0.001'));
  await service.logged(/over general.cpu_budget_percent = 0.001; now sampling every 20 ms/);
  const linesAt = (slowdown) => service.statistics().filter((line) => line.slowdown === slowdown);
  await until('aggregations at the lower rate', () => linesAt(2).length >= 3);
  await service.stop();
  const periodOf = (lines) =>
    sum(lines.map(({ kinds }) => kinds.oncpu.weight)) / sum(lines.map(({ kinds }) => kinds.oncpu.samples));
  // The rate changes in the course of an aggregation.
  const [mixed, ...slower] = linesAt(2);
  assertNear(periodOf(linesAt(1)), 10_000, 10);
  assertNear(periodOf([mixed]), 15_500, 36);
  assertNear(periodOf(slower), 20_000, 10);
});

slowTest('the CPU budget also holds mem and wakers, even when a reload turns them on', KERNEL, async (t) => {
  const setUp = `(while :; do ${build('touch-pages.c')} small; sleep 0.015; done) &`;
  const service = await startService(t, quick('cpu_budget_percent = 0.001'), { setUp });
  const napsWithWakers = async () => {
    await service.aggregations(1);
    const from = new Date().toISOString();
    await service.aggregations(4);
    const args = ['--output-dir', service.folder, '--type', 'offcpu', '--wakers', '--from', from, '-o', '-'];
    const naps = new Stacks((await start([...STACKPROBE, 'render', ...args]).done).stdout).only(/\]sleep;.*nanosleep/);
    const { weight, samples } = service.statistics().at(-1).kinds.mem;
    assert.ok(naps.total > 0);
    return { share: naps.weight(/\[timer\]/) / naps.total, faults: weight / samples / PAGE_BYTES };
  };
  const kinds = 'flame_name = { offcpu = true; mem = true }';
  await service.logged(/now sampling every 20 ms\n/);
  service.reload(`${quick('cpu_budget_percent = 0.001')} ${kinds}`);
  await service.logged(/reloaded/);
  const slowed = await napsWithWakers();
  await service.logged(/now sampling every 40 ms, .* page fault in about 256, keeping wakers for waits of 40 ms/);
  service.reload(`${quick('cpu_budget_percent = 0')} ${kinds}`);
  await service.logged(/within the CPU budget again/);
  const usual = await napsWithWakers();
  await service.stop();
  // The default of 64 has been doubled once by then, or already twice.
  assert.ok(slowed.share < 0.3 && slowed.faults >= 128, JSON.stringify(slowed));
  assert.ok(usual.share > 0.7 && usual.faults < 80, JSON.stringify(usual));
});

test('wrong arguments to run exit with 2 and say why', KERNEL, async () => {
  for (const [args, complaint] of [
    [['--pyroscope', 'ftp://host'], /--pyroscope must be/],
    [['--pid', 'x'], /must be a process id/],
    [['-c', join(scratch(), 'absent')], /no such file/],
  ]) {
    const { status, stderr } = await start([...ISOLATED, ...STACKPROBE, 'run', ...args]).done;
    assert.equal(status, 2);
    assert.match(stderr, complaint);
  }
});

test('a service is named by its script, or outright', KERNEL, async (t) => {
  const [receiver, folder] = [await startReceiver(), scratch()];
  for (const name of ['cart.sh', 'mail.sh']) writeFileSync(join(folder, name), 'while :; do :; done');
  const service = await startService(t, 'general = { aggregation_period = 1 }', {
    args: ['--pyroscope', receiver.url],
    setUp: `dash ${folder}/cart.sh & dash -e ${folder}/mail.sh &`,
  });
  const servicesOfShells = () =>
    new Set(
      receiver.profiles.flatMap(({ labels, stacks }) => (stacks[0].frames[0] === 'dash' ? labels.service_name : [])),
    );
  await until('an upload', () => servicesOfShells().size > 0);
  service.reload('general = { aggregation_period = 1 }; application = ({ cmdline = "mail"; service = "post office" })');
  await until('the new name', () => servicesOfShells().has('post office'));
  // Where the tests themselves run in a unit or a container, its name comes before the script's.
  const isInUnit = /\.service\b|[0-9a-f]{64}/.test(readFileSync('/proc/self/cgroup', 'utf8'));
  if (!isInUnit) assert.deepEqual([...servicesOfShells()].sort(), ['cart.sh', 'mail.sh', 'post office']);
});

test('a refused reload leaves its folders unlocked', KERNEL, async (t) => {
  const [taken, folder] = [await startReceiver(), scratch()];
  const foldersIn = (name) =>
    `flame_dir = "${folder}/${name}/f"; svg_dir = "${folder}/${name}/s"; log_dir = "${folder}/${name}/logs"`;
  const service = await startService(t, `general = { aggregation_period = 1; ${foldersIn('old')} }`, { folder: null });
  service.reload(`general = { ${foldersIn('new')} }; http = { listen = "127.0.0.1:${taken.port}" }`);
  await service.logged(/refused the new settings/);
  const isFree = (name) => spawnSync('flock', ['-n', join(folder, name), 'true']).status === 0;
  await until('the new folders to be free', () => ['new/f', 'new/s', 'new/logs'].every(isFree), 5000);
  assert.equal(isFree('old/f'), false);
});

test('the CPU budget counts the probes', KERNEL, async (t) => {
  // The probes time every switch of this program, which costs the service's own process next to nothing.
  const service = await startService(
    t,
    'general = { aggregation_period = 5; cpu_budget_percent = 0.01 }; flame_name = { offcpu = true }',
    {
      setUp: `${build('waits.c')} ping-pong 100000000 &`,
    },
  );
  const [, usedPercent] = await service.logged(/using ([\d.]+)% of a core/);
  await until('the statistics', () => service.statistics().length >= 2);
  const { cpu_ms, bpf_cpu_ms, reader_cpu_ms, seconds } = service
    .statistics()
    .findLast(({ slowdown }) => slowdown === 1);
  assert.ok(bpf_cpu_ms > 20, `${bpf_cpu_ms} ms in BPF`);
  assert.ok(usedPercent * 10 * seconds > cpu_ms + 0.5 * (bpf_cpu_ms + reader_cpu_ms), `${usedPercent}%`);
});
