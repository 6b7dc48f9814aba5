import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { limitedCgroup } from '../support/cgroups.js';
import { STACKPROBE, scratch, stackprobe, start, until } from '../support/cli.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { startService } from './running-service.js';

const lineOf = (text) =>
  readFileSync(join(WORKLOADS, 'troubles.c'), 'utf8')
    .split('\n')
    .findIndex((line) => line.includes(text)) + 1;

test(
  'with default kinds, explain names crashes, an OOM kill, throttling and a deploy',
  needsKernel('gcc'),
  async (t) => {
    const folder = scratch();
    for (const name of ['carts', 'totals', 'recovers', 'hoarder', 'thumbs', 'api'])
      build('troubles.c', ['-g'], { name, folder });
    build('troubles.c', ['-O1'], { name: 'api-2', folder });
    const memory = limitedCgroup(t, 'memory', [
      { 'memory.limit_in_bytes': '48M', 'memory.swappiness': '0' },
      { 'memory.max': '48M', 'memory.swap.max': '0' },
    ]);
    const cpu = limitedCgroup(t, 'cpu', [{ 'cpu.cfs_quota_us': '5000' }, { 'cpu.max': '5000 100000' }]);
    const inCgroup = (cgroup, command) => `sh -c 'echo 0 > ${cgroup}/cgroup.procs; exec ${command}'`;
    const setUp = `(set +e; cd ${folder}; ulimit -c 0; until [ -e go ]; do sleep 0.1; done
    ${inCgroup(cpu, './thumbs steady')} &
    (timeout 11 ./api steady; mv api-2 api; exec ./api steady) &
    ./carts fault; ./carts fault; ./totals abort; ./recovers handled; ${inCgroup(memory, './hoarder hoard')}; wait) 2>/dev/null &`;
    const service = await startService(t, 'general = { aggregation_period = 2; period = 6; cpu_budget_percent = 0 }', {
      setUp,
    });
    // While the readers are still busy with the service's own start, a busy machine may keep them from a file's lines.
    await service.aggregations(3);
    const beganMs = Date.now();
    writeFileSync(join(folder, 'go'), '');
    const explain = async () =>
      JSON.parse((await stackprobe(['explain', '--json', '--output-dir', service.folder])).stdout || '{}');
    await until(
      'the deploy',
      async () => (await explain()).events?.some(({ event }) => event === 'deploy'),
      90_000,
      3000,
    );
    await service.stop();

    const { findings, events } = await explain();
    // The other tests may well take the CPUs from these programs.
    const found = findings.filter(({ pattern }) => /crash|oom|throttled/.test(pattern));
    assert.deepEqual(
      found.map((each) => [each.service, each.pattern, each.signal, each.count]).sort(),
      [
        ['carts', 'crash', 'SIGSEGV', 2],
        ['hoarder', 'oom', 'SIGKILL', undefined],
        ['thumbs', 'throttled', undefined, undefined],
        ['totals', 'crash', 'SIGABRT', undefined],
      ],
      JSON.stringify(findings),
    );
    const of = (name) => found.find((each) => each.service === name);
    assert.deepEqual([of('carts').function, of('carts').line], ['load_cart', lineOf('It faults here')]);
    assert.deepEqual([of('totals').function, of('totals').line], ['check_total', lineOf('It aborts here')]);
    assert.match(of('totals').stack.join(';'), /^_start.*;main\b.*;check_total .*abort/);
    assert.ok(Math.abs(Date.parse(of('carts').from) - beganMs) < 5000, of('carts').from);
    assert.match(of('thumbs').function, /^(serve|spin_ms)$/);
    assert.match(of('hoarder').function, /^(hoard|spin_ms)$/);
    for (const { command, function: name } of found) {
      const { stdout } = await start(['sh', '-c', `stackprobe() { ${STACKPROBE.join(' ')} "$@"; }; ${command}`]).done;
      assert.ok(stdout.includes(name), `${command} gives ${stdout}`);
    }
    const lives = events.filter((each) => each.service === 'api');
    assert.deepEqual(
      lives.slice(0, 3).map(({ event }) => event),
      ['start', 'end', 'deploy'],
    );
    assert.ok(Math.abs(Date.parse(lives[2].time) - Date.parse(lives[0].time) - 11_000) < 2000, JSON.stringify(lives));
    assert.deepEqual(
      events.filter((each) => /carts|totals|recovers|stackprobe/.test(each.service)),
      [],
    );
  },
);
