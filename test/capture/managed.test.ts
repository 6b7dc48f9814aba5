import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { JDKS } from '../java/jdks.js';
import { scratch } from '../support/cli.js';
import { assertNear, build, record, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const MIB = 2 ** 20;
const SECONDS = 2;
const recordOf = (type, { child }, config = '') =>
  record(['--type', type, '--pid', child.pid, '--duration', SECONDS], { config });

test('a stripped Go program shows its heap, its allocations and its goroutines', needsKernel('go'), async (t) => {
  const running = await startWorkload(t, [build('managed.go', ['-ldflags=-s -w']), '4000']);
  const [kept, allocated, tasks] = await Promise.all(
    ['memleak', 'alloc', 'tasks'].map((type) => recordOf(type, running)),
  );
  t.diagnostic(`${kept.weight(/main\.keep/)} ${allocated.weight(/main\.churn/)} ${tasks.weight(/main\.forgotten/)}`);
  assertNear(kept.weight(/;runtime\.main;main\.main;main\.keep;main\.block;runtime\.makeslice/), 64 * MIB, 5);
  assertNear(allocated.weight(/;main\.main;main\.churn;/), SECONDS * 40 * MIB, 40);
  assert.equal(allocated.weight(/main\.keep/), 0);
  assertNear(tasks.weight(/;main\.forgotten;.*;\[chan receive\]$/), 4000 * SECONDS * 1e6, 25);
  assertNear(tasks.weight(/;main\.contend;.*;\[sync\.Mutex\.Lock\]$/), 1000 * SECONDS * 1e6, 30);
  tasks.assertShare(/^\[\d+\]managed;runtime\.goexit/, 99);
  const busy = await record(['--type', 'tasks', '--hide-idle', '--pid', running.child.pid, '--duration', 0.5]);
  assert.deepEqual(busy.matching(/main\.worker|runtime\.bgsweep/), []);
  busy.assertShare(/main\.(forgotten|contend)/, 99);
});

test(
  'a Go program with no heap profile is probed, and memleak says what it cannot see',
  needsKernel('go'),
  async (t) => {
    const running = await startWorkload(t, [build('unprofiled.go', ['-ldflags=-s -w'])]);
    const whole = await recordOf('alloc', running, 'alloc = { max_probes_per_second = 0 }');
    const [spared, kept] = await Promise.all(['alloc', 'memleak'].map((type) => recordOf(type, running)));
    t.diagnostic(`${whole.total} ${spared.total} from ${whole.accounting.samples} and ${spared.accounting.samples}`);
    for (const stacks of [whole, spared]) assertNear(stacks.weight(/;main\.main;main\.churn;/), SECONDS * 40 * MIB, 45);
    assert.ok(spared.accounting.samples < 0.75 * whole.accounting.samples);
    assert.match(kept.stderr, /cannot see the Go heap of unprofiled.*--type alloc/);
  },
);

test("a JVM's allocations end in their class, and mem says what it cannot see", needsKernel('javac'), async (t) => {
  const folder = scratch();
  execFileSync('javac', ['-d', folder, join(WORKLOADS, 'Allocates.java')]);
  const running = await startWorkload(t, ['java', '-Xmn16m', '-cp', folder, 'Allocates']);
  const stacks = await recordOf('alloc', running);
  const bytes = stacks.weight(/;Allocates\.main_\[j\];Allocates\.bytes_\[j\];(.*;)?\[new byte\[\]\]$/);
  t.diagnostic(`${bytes} of ${stacks.total} from ${stacks.accounting.samples}`);
  assertNear(bytes, SECONDS * 150 * MIB, 35);
  assertNear(stacks.weight(/;Allocates\.longs_\[j\];(.*;)?\[new long\[\]\]$/), SECONDS * 50 * MIB, 50);
  const touched = await record(['--type', 'mem', '--', 'timeout', 2, 'java', '-cp', folder, 'Allocates'], {
    status: 124,
  });
  assert.match(touched.stderr, /mem sees only .* Java's heap \(--type alloc/);
});

for (const { home, javac, version } of JDKS) {
  for (const collector of variants(
    ['G1', 'Parallel', 'Serial', ...(version > 11 ? ['Z'] : [])],
    (name) => name === 'G1',
  )) {
    test(
      `${home}: memleak shows what a heap holds after a collection by ${collector}`,
      needsKernel(javac),
      async (t) => {
        const folder = scratch();
        execFileSync(javac, ['-d', folder, join(WORKLOADS, 'Keeps.java')]);
        const flags = ['-Xmx512m', `-XX:+Use${collector}GC`];
        const stacks = await recordOf(
          'memleak',
          await startWorkload(t, [`${home}/bin/java`, ...flags, '-cp', folder, 'Keeps']),
        );
        assertNear(stacks.weight(/^\[\d+\]java;\[JVM heap after collection\]$/), 68 * MIB, 12);
        assert.deepEqual(stacks.matching(/and pools/), []);
        assert.match(stacks.stderr, /memleak sees only the size, and not who keeps/);
      },
    );
  }
}
