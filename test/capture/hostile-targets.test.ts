// No profiled program stalls, bloats or misleads the service.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { childrenOf, outputsIn, startService, sum } from '../agent/running-service.js';
import { ISOLATED, STACKPROBE, scratch, start, until } from '../support/cli.js';
import { filesUnder } from '../support/profiles.js';
import { assertNear, build, configFile, record, Stacks } from '../support/recording.js';
import { needs, needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'objcopy', 'setpriv', 'prlimit');
const FUSE = { ...KERNEL, ...needs(existsSync('/dev/fuse'), 'needs /dev/fuse') };
const eachSecond = (general = '') =>
  `general = { aggregation_period = 1; period = 600; cpu_budget_percent = 0; ${general} }; metrics = { listen = "0" };`;
const EACH_SECOND = eachSecond();
/** Leaves the service itself out, whose own new code would keep a reader at work at random moments. */
const eachSecondOf = (comm) => `${eachSecond('whitelist_enable = true')} application = ({ comm = "${comm}" });`;
const FAST = ['--frequency', 2000, '--'];
const AS_USER = 'setpriv --reuid 4242 --regid 4242 --clear-groups';
const withLeaf = (leaf, flags = [], name = leaf) => build('recursion.c', [`-DLEAF=${leaf}`, ...flags], { name });
const openToAll = (path) => chmodSync(dirname(path), 0o755) ?? path;
const total = (service, pick) => sum(service.statistics().map((line) => pick(line) ?? 0));

/** Shell code that runs once the function returned is called, which resolves when that code has ended. */
function later(code) {
  const flag = join(scratch(), 'go');
  const setUp = `(set +e; until [ -e ${flag} ]; do sleep 0.1; done; ${code}\necho >${flag}.done) &`;
  return [setUp, () => writeFileSync(flag, '') ?? until('the load', () => existsSync(`${flag}.done`), 240_000)];
}

/** For shell code that runs /mnt/generated-code, whose perf maps then vanish with it. */
function withOwnTmp(code) {
  return `unshare -m sh -c 'mount --bind ${dirname(build('generated-code.c'))} /mnt; mount -t tmpfs none /tmp; ${code}'`;
}

async function assertHealthy(service) {
  const [, base] = await service.logged(/metrics at (\S+)\/metrics/);
  assert.equal((await fetch(`${base}/healthz`)).status, 200);
  return (await fetch(`${base}/metrics`)).text();
}

test('a program on a hung mount costs only its own names, and holds up no stop or restart', FUSE, async (t) => {
  const [folder, mount, flag] = [scratch(), scratch(), join(scratch(), 'hang')];
  const service = [...STACKPROBE, 'run', '-c', configFile(EACH_SECOND), '--output-dir', folder].join(' ');
  const script = `${build('hanging-mount.c', ['-lfuse3'])} ${mount} ${withLeaf('stuck')} ${flag} &
    until [ -e ${mount}/job ]; do sleep 0.1; done; cat ${mount}/job >/dev/null
    ${mount}/job 1 600000 & sleep 0.5; touch ${flag}
    for round in 1 2; do
      ${service} & service=$!
      read line; ${withLeaf('innocent')} 1 1000
      echo ran; read line; kill $service; wait $service; echo "exit $?"
    done; read line`;
  const { child, output } = start([...ISOLATED, 'sh', '-c', script]);
  t.after(() => [rmSync(flag), setTimeout(() => child.kill('SIGKILL'), 500)]);
  const { statistics, stored } = outputsIn(folder);
  for (const round of [1, 2]) {
    const seen = (text, pattern) => (output[text].match(pattern) ?? []).length === round;
    await until('the start', () => seen('stderr', /profiling /g));
    const wanted = statistics().length + 4;
    child.stdin.write('\n');
    await until('aggregations', () => seen('stdout', /ran/g) && statistics().length >= wanted);
    assert.equal((await fetch(`${output.stderr.match(/http:\S+(?=\/metrics)/g).at(-1)}/healthz`)).status, 200);
    child.stdin.write('\n');
    await until('the stop', () => seen('stdout', /exit 0/g), 20_000);
  }
  const stacks = new Stacks(stored());
  stacks.only(/\]innocent;/).assertShare(/;innocent(;|$)/, 90);
  stacks.only(/\]job;/).assertShare(/;job\+0x/, 90);
  assert.ok(sum(statistics().map(({ kinds }) => kinds.oncpu.unnamed.slow_target ?? 0)) > 0);
});

test("a user's programs with huge debug files keep no other program from its names", KERNEL, async (t) => {
  const slow = openToAll(withLeaf('slow', ['-Wl,--build-id=none']));
  execFileSync('objcopy', ['--only-keep-debug', slow, `${slow}.debug`]);
  execFileSync('objcopy', ['--strip-all', `--add-gnu-debuglink=${slow}.debug`, slow]);
  truncateSync(`${slow}.debug`, 256 << 20);
  const copies = `for i in $(seq 12); do cp ${slow} ${slow}$i; ${AS_USER} ${slow}$i 1 60 & done; wait`;
  // That user is the first to run this one, so it is read in that user's turn.
  const shared = openToAll(withLeaf('shared'));
  const others = `${withLeaf('innocent')} 1 500; sleep 0.5; ${AS_USER} ${shared} 1 100; ${shared} 1 3000`;
  const [setUp, go] = later(`${copies}; ${others}`);
  const service = await startService(t, EACH_SECOND, { setUp });
  // Until the C library has its table, any stack in it is cut.
  await service.aggregations(2);
  await go();
  await assertHealthy(service);
  await service.aggregations(3);
  await service.stop();
  const stacks = new Stacks(service.stored());
  stacks.only(/\]innocent;/).assertShare(/;innocent(;|$)/, 90);
  stacks.only(/\]shared;/).assertShare(/;shared(;|$)/, 90);
  stacks.only(/\]shared;/).assertShare(/;main;descend;shared/, 60);
});

test('long perf maps are not kept in memory', KERNEL, async (t) => {
  const [setUp, go] = later(
    withOwnTmp('for i in $(seq 24); do /mnt/generated-code 80 250000 stay & sleep 0.1; done; sleep 3'),
  );
  const service = await startService(t, EACH_SECOND, { setUp });
  await service.aggregations(2);
  const before = service.statistics().at(-1).rss_bytes;
  await go();
  await service.aggregations(2);
  assert.ok(service.statistics().at(-1).rss_bytes < before + 30e6);
  await service.stop();
  new Stacks(service.stored()).only(/;main;(made|\[unknown)/).assertShare(/;made_at_run_time_\[j\]/, 99);
});

test('a program that is overwritten in place never bears the new names', KERNEL, async () => {
  const [app, next] = [withLeaf('old_step', [], 'app'), withLeaf('new_step')];
  const rounds = `for i in $(seq 30); do ${app} 1 $((i % 3 * 8 + 2)); cp ${app} ${app}.old; cp -p ${next} ${app}; cp ${app}.old ${app}; done`;
  const stacks = await record([...FAST, 'sh', '-c', `${rounds}; ${app} 1 500; cp ${next} ${app}; sleep 0.3`]);
  assert.deepEqual(stacks.matching(/new_step/), []);
  stacks.only(/\]app;/).assertShare(/;old_step/, 55);
});

test('two stripped programs of one name keep their frames apart', KERNEL, async () => {
  const [one, other] = ['first', 'second'].map((leaf) =>
    withLeaf(leaf, ['-s', `-Wl,--build-id=0x${leaf.length}${'ab'.repeat(9)}0`], 'app'),
  );
  const stacks = await record([...FAST, 'sh', '-c', `${one} 1 400; ${other} 1 400; true`]);
  stacks.assertShare(/;app\+0x/, 40);
  stacks.assertShare(/;app@6abababa\+0x/, 40);
});

test('a file that no process maps is let go, and so is its mount', KERNEL, async (t) => {
  const mount = scratch();
  const [setUp, go] = later(`cp ${withLeaf('brief')} ${mount}/job; ${mount}/job 1 500; rm ${mount}/job`);
  const service = await startService(t, EACH_SECOND, { setUp: `mount -t tmpfs none ${mount}; ${setUp}` });
  await go();
  await service.aggregations(2);
  execFileSync('nsenter', ['-m', '-p', '-t', String(service.pid), 'umount', mount]);
  await service.stop();
  new Stacks(service.stored()).only(/\]job;/).assertShare(/;brief(;|$)/, 90);
});

// Each kind's probe holds dozens of descriptors of its own.
for (const [limit, kinds] of [
  [220, ''],
  [340, 'offcpu = true; io = true; mem = true'],
]) {
  test(`with ${limit} descriptors, names may suffer and the store does not`, KERNEL, async (t) => {
    const [setUp, go] = later(
      withOwnTmp('for i in $(seq 150); do cp /mnt/generated-code /mnt/$i; /mnt/$i 15 0 stay & done; sleep 6'),
    );
    const config = `${EACH_SECOND} flame_name = { ${kinds} };`;
    const service = await startService(t, config, { setUp: `${setUp}\nulimit -n ${limit}` });
    await go();
    await service.aggregations(2);
    const { status, stderr } = await service.stop();
    assert.equal(status, 0, stderr);
    assert.doesNotMatch(stderr, /error:/);
    assert.equal(service.storeTotal(), service.measuredTotal());
  });
}

for (const [what, count] of [
  ['threads', 12_000],
  ['processes', 9000],
]) {
  test(`${count} ${what} that start after the service are all accounted for`, KERNEL, async (t) => {
    const [setUp, go] = later(`${build('crowd.c', ['-static'])} ${what} ${count} &`);
    const config = `general = { aggregation_period = 2; whitelist_enable = true; cpu_budget_percent = 0 };
      flame_name = { oncpu = false; offcpu = true }; application = ({ comm = "crowd" })`;
    const service = await startService(t, config, { setUp });
    await go();
    const [, meanStartMs] = await service.logged(new RegExp(`^started ${count} around (\\d+)$`, 'm'));
    await service.aggregations(8);
    await service.stop();
    // A look at so many takes long, and may move a second of their waits from one aggregation into the next.
    const [lines, [last]] = [service.statistics(), filesUnder(service.folder, 'Z.json').sort().slice(-1)];
    const { untilMs } = JSON.parse(readFileSync(last, 'utf8')).profile.span;
    assertNear(service.storeTotal('offcpu'), count * 1000 * (untilMs - meanStartMs), 10);
    assert.deepEqual(lines.at(-1).kinds.offcpu.lost, {});
  });

  test(`past the cap on ${what}, their weight is under [lost] with its cause`, KERNEL, async () => {
    const config = `general = { max_${what} = 256 }`;
    const command = [
      '--type',
      'offcpu',
      '--duration',
      3,
      '--',
      'timeout',
      4,
      build('crowd.c', ['-static']),
      what,
      1000,
    ];
    const stacks = await record(command, { config, status: 124 });
    assertNear(stacks.total, 1000 * 3e6, 25);
    assert.ok(stacks.accounting.lost[`${what}_full`] > 0.6 * stacks.total, JSON.stringify(stacks.accounting));
  });
}

test('a busy program that the table of processes has no room for is under [lost]', KERNEL, async () => {
  const script = `${build('crowd.c', ['-static'])} processes 400 2>&1 | (read line; ${withLeaf('hog')} 1 1000; kill 0)`;
  const stacks = await record([...FAST, 'setsid', 'sh', '-c', script], {
    config: 'general = { max_processes = 256 }',
    status: 143,
  });
  // Any process on the host that ends frees an entry, and the program has stacks from then on.
  const lost = stacks.weight(/\]hog;\[lost\]$|\]\?;\[lost\]$/);
  assert.ok(lost > 0 && stacks.accounting.lost.processes_full >= lost, JSON.stringify(stacks.accounting.lost));
  assertNear(lost + stacks.weight(/\]hog;(?!\[lost\])/), 1e6, 25);
});

test("a compiler's unwind tables fit with default settings", needsKernel('rustc'), async () => {
  const source = join(scratch(), 'maps.rs');
  writeFileSync(
    source,
    'fn main() { println!("{:?}", (0..9).map(|n| (n, vec![n])).collect::<std::collections::BTreeMap<_, _>>()) }',
  );
  const stacks = await record([...FAST, 'rustc', '-O', source, '-o', `${source}.out`]);
  assert.equal(stacks.accounting.cut.table_space, undefined);
  stacks.only(/\]rustc;/).assertShare(/\]rustc;(?!\[truncated\])/, 95);
});

test('readers have no privileges, end when idle, and can be killed without loss', KERNEL, async (t) => {
  const brief = withLeaf('brief');
  const [setUp, go] = later(`for i in $(seq 40); do cp ${brief} ${brief}$i; ${brief}$i 1 100; done`);
  const service = await startService(t, eachSecondOf('brief|busy'), { setUp });
  const readers = () => childrenOf(service.pid).filter(({ command }) => command.includes('reader.js'));
  const reader = await until('a reader', () => readers().find(({ status }) => /^Uid:\s+2147439440/m.test(status)));
  assert.match(reader.status, /^CapPrm:\s+0+$/m);
  assert.match(reader.status, /^NoNewPrivs:\s+1$/m);

  let [isDone, kills] = [false, 0];
  for (go().then(() => (isDone = true)); !isDone; await sleep(100 + ((kills * 137) % 500))) {
    for (const { pid } of readers()) kills += Number(process.kill(pid, 'SIGKILL'));
  }
  await until('the readers to end', () => readers().length === 0);
  assert.match(await assertHealthy(service), /^stackprobe_reader_cpu_seconds_total \d/m);
  await service.stop();
  t.diagnostic(`${kills} kills`);
  assert.ok(kills > 2);
  assertNear(new Stacks(service.stored()).weight(/\]brief\d+;/), 4e6, 15);
  assert.equal(service.storeTotal(), service.measuredTotal());
  assert.equal(
    total(service, ({ kinds }) => sum(Object.values(kinds.oncpu.lost))),
    0,
  );
});

test('a reader that is soon needed again stays, so that a trickle of new code starts no more', KERNEL, async (t) => {
  const trickle =
    'import time\nfor n in range(999): exec(f"def late_{n}(): sum(range(10**7))\\nlate_{n}()"); time.sleep(16)';
  const [setUp, go] = later(`/usr/bin/python3 -c '${trickle}' &`);
  const service = await startService(t, eachSecondOf('python'), { setUp });
  await go();
  const readers = () => childrenOf(service.pid).filter(({ command }) => command.includes('reader.js'));
  await until('a reader', () => readers().length > 0);
  await until('the readers to end', () => readers().length === 0);
  const { pid } = await until('another reader', () => readers()[0]);
  await sleep(14_000);
  assert.ok(readers().some((reader) => reader.pid === pid));
  await service.stores(/;late_2 /);
  await service.stop();
});

test('a program that only its owner may read is named', KERNEL, async () => {
  const program = withLeaf('private_leaf');
  chmodSync(program, 0o700);
  const stacks = await record([...FAST, 'sh', '-c', `${program} 1 1500; true`]);
  stacks.assertShare(/;private_leaf/, 90);
  stacks.assertShare(/;main;descend;private_leaf/, 50);
  assert.doesNotMatch(stacks.stderr, /warning/);
});
