// The service uploads every kind to the OpenTelemetry Collector's own receiver, which is down at first.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService, sum } from '../agent/running-service.js';
import { REPO, scratch, until } from '../support/cli.js';
import { build } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { background, freePort } from '../support/servers.js';

const MODULES = 'receiver/otlpreceiver receiver/receivertest component/componenttest pdata/pprofile'.split(' ');
const TYPES = {
  oncpu: ['samples', 'count', 1000],
  offcpu: ['off_cpu', 'nanoseconds', 1000],
  io: ['delay', 'nanoseconds', 1000],
  mem: ['alloc_space', 'bytes', 1],
  memleak: ['inuse_space', 'bytes', 1],
};

function buildCollector() {
  const cwd = scratch();
  const go = (...args) => execFileSync('go', args, { cwd, stdio: 'pipe' });
  copyFileSync(join(REPO, 'test/otlp/collector/main.go'), join(cwd, 'main.go'));
  go('mod', 'init', 'collector');
  go('get', ...MODULES.map((name) => `go.opentelemetry.io/collector/${name}@v0.165.0`));
  go('build', '-mod=mod');
  return join(cwd, 'collector');
}

test(
  'the Collector reads back the totals, names and attributes, after an outage',
  needsKernel('go', 'gcc'),
  async (t) => {
    const [collector, address] = [buildCollector(), `127.0.0.1:${await freePort()}`];
    const leaks = build('leaks.c', ['-g']);
    const config = `general = { aggregation_period = 3; whitelist_enable = true };
    flame_name = { offcpu = true; io = true; mem = true; memleak = true };
    application = ( { comm = "^leaks$"; service = "shop/leaks" }, { comm = "^(dd|busy-service)$" } );
    otlp = { url = "http://${address}"; labels = { deployment*environment*name = "test" } }`;
    const setUp = `(sleep 8; echo; sleep 600) | ${leaks} wait &
    while dd if=/dev/zero of=${scratch()}/file bs=4k count=50 oflag=dsync status=none; do sleep 0.2; done &`;
    const service = await startService(t, config, { setUp });
    await service.logged(/cannot upload to/);
    await service.aggregations(5);
    const { output } = background(t, [collector, address]);
    await service.logged(/caught up/);
    assert.equal((await service.stop()).status, 0);

    const received = () =>
      output.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    for (const [kind, [type, unit, scale]] of Object.entries(TYPES)) {
      const measured = scale * sum(service.statistics().map(({ kinds }) => kinds[kind].weight));
      const own = () => received().filter((profile) => profile.type === type && profile.unit === unit);
      const countOf = ({ samples }) => sum(samples.flatMap(({ values }) => values));
      const total = () => sum(own().map((profile) => countOf(profile) * (profile.period || 1)));
      // A period is a whole number of nanoseconds.
      const isWhole = () => Math.abs(total() - measured) <= (kind === 'oncpu' ? sum(own().map(countOf)) / 2 : 0);
      await until(`${measured} of ${kind}, not ${total()}`, () => measured > 0 && isWhole(), 5000);
      for (const { samples, from, until: end } of kind === 'memleak' ? [] : own())
        for (const { times, values } of samples)
          assert.ok(
            times.length === 1 && values.length === 1 && times.every((time) => time >= from && time <= end),
            kind,
          );
      t.diagnostic(`${kind}: ${total()} of ${measured} in ${own().length} profiles`);
    }
    const { resource, samples } = received().findLast(({ type }) => type === 'inuse_space');
    const names = ['service.name', 'process.executable.name', 'deployment.environment.name'];
    assert.deepEqual(
      names.map((name) => resource[name]),
      ['shop/leaks', 'leaks', 'test'],
    );
    assert.ok(resource['process.pid'] > 1 && resource['host.name']);
    const frame = samples.flatMap(({ frames }) => frames).find(({ name }) => name === 'leaks_small');
    assert.match(
      `${frame.file}:${frame.line} ${frame['process.executable.build_id.gnu']}`,
      /leaks\.c:[1-9]\d* [0-9a-f]{40}$/,
    );
    const program = readFileSync(leaks);
    const length = Buffer.from(program.length.toString(16).padStart(16, '0'), 'hex');
    const hash = createHash('sha256').update(
      Buffer.concat([program.subarray(0, 4096), program.subarray(-4096), length]),
    );
    assert.equal(frame['process.executable.build_id.htlhash'], hash.digest('hex').slice(0, 32));
    assert.match(output.stdout, /"name":"__schedule","profile\.frame\.type":"kernel"/);
  },
);
