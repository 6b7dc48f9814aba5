// These stores are made up, and have the noise of sampling.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { distinct } from '../../src/analysis/findings/distinct.js';
import { functionInViewOf, viewOfFinding } from '../../src/analysis/findings/finding.js';
import { onsetOf } from '../../src/analysis/findings/rises.js';
import { explainRange } from '../../src/store/explain.js';
import { rollUp } from '../../src/store/roll-ups.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { stackprobe } from '../support/cli.js';
import { START, second } from '../support/incidents.js';
import { captured, DB, filesUnder, scratchSettings, stackOf, WEB } from '../support/profiles.js';
import { serve } from '../viewer/history.js';

const BATCH = { pid: 30, comm: 'batch', service: 'batch' };
const SECONDS = 480;
const own = (name, line = 1) => ({ name, line, module: '/srv/shop/bin/shop', file: '/src/shop/web.c' });
const libc = (name) => ({ name, module: '/usr/lib/libc.so.6' });
const between =
  (from, until, inside, outside = 0) =>
  (at) =>
    at >= from && at < until ? inside : outside;
const atMs = (at) => Math.round(START + 1000 * at);

/** Each of `running` and `waiting` is a process, a stack, its rate at a second, and more fields of its sample. */
async function store({ running = [], waiting = [], lives = [], cpuWaits = [] }) {
  const [settings, random] = [scratchSettings(), seededRandom(7)];
  const writer = new DiskWriter(settings);
  const sampled = (cores) => 10_000 * Array.from({ length: 10 }).filter(() => random() < cores).length;
  for (let first = 0; first < SECONDS; first += 30) {
    const times = (slots) => Array.from({ length: slots }, (_, slot) => first + (30 * slot) / slots);
    const isNow = (timeMs) => timeMs >= atMs(first) && timeMs < atMs(first + 30);
    const samples = (rows, slots, weigh) =>
      rows.map(([process, stack, rateAt, { longWaits, ...more } = {}]) => {
        const pairs = times(slots)
          .map((at) => [atMs(at), weigh(rateAt(at))])
          .filter(([, weight]) => weight > 0);
        const weight = pairs.reduce((sum, [, each]) => sum + each, 0);
        const waits = longWaits?.filter(({ fromMs }) => isNow(fromMs));
        return {
          process,
          user: stackOf(own('main'), ...stack),
          moments: pairs.flat(),
          weight,
          events: weight / 10_000,
          longWaits: waits,
          ...more,
        };
      });
    const events = {
      lives: lives.filter(({ timeMs }) => isNow(timeMs)),
      cpuWaits: cpuWaits.map(([process, cause, msAt]) => ({
        ...{ process, fromMs: atMs(first), binMs: 1000, queued: [], throttled: [] },
        [cause]: times(30).map(msAt),
      })),
    };
    const steady = [[WEB, [own('parse')], () => 0.2]];
    await writer.write([
      { ...captured('oncpu', atMs(first), 30_000, samples([...steady, ...running], 300, sampled)), events },
      captured(
        'offcpu',
        atMs(first),
        30_000,
        samples([[DB, [libc('epoll_wait')], () => 1], ...waiting], 30, (threads) => 1e6 * threads),
      ),
    ]);
  }
  await writer.flush();
  return settings;
}

const explain = ({ general }, filter = {}) =>
  explainRange(general.flame_dir, {
    kinds: ['oncpu', 'offcpu'],
    range: { fromMs: START, untilMs: atMs(SECONDS) },
    filter,
  });
const gist = ({ findings }) =>
  findings.map(({ pattern, service, name, cause }) =>
    [pattern, service, name, cause?.service, cause?.name].filter(Boolean),
  );

test('a starved service is one finding, with who had the CPUs, also when it is asked for alone', async () => {
  const settings = await store({
    running: [[BATCH, [own('compress')], between(200, 230, 1, 0.02)]],
    cpuWaits: [
      [WEB, 'queued', between(200, 230, 700, 20)],
      [BATCH, 'queued', between(200, 230, 3000)],
    ],
  });
  for (const filter of [{}, { service: ['shop/web'] }]) {
    const answer = await explain(settings, filter);
    assert.deepEqual(gist(answer), [['starved', 'shop/web', 'parse', 'batch', 'compress']]);
    assert.deepEqual([answer.findings[0].fromMs, answer.findings[0].untilMs], [atMs(200), atMs(230)]);
  }
});

test('the view of a starved service lights the function of the one that had the CPUs', () => {
  const cause = { service: 'batch', name: 'compress' };
  const finding = {
    kind: 'oncpu',
    pattern: 'starved',
    fromMs: START,
    untilMs: atMs(9),
    service: 'web',
    name: 'parse',
    cause,
  };
  assert.deepEqual([viewOfFinding(finding).service, functionInViewOf(finding)], ['batch', 'compress']);
});

test('a wait for a CPU that no other service explains is no finding', async () => {
  assert.deepEqual(gist(await explain(await store({ cpuWaits: [[WEB, 'queued', between(200, 230, 700, 20)]] }))), []);
});

test('a burst that keeps coming is one finding with its period, unless its job does nothing else', async () => {
  const everyFive = (at) => Number(at >= 100 && at % 5 >= 1.2 && at % 5 < 1.9);
  const answer = await explain(
    await store({ running: [WEB, BATCH].map((process) => [process, [own('rebuild')], everyFive]) }),
  );
  assert.deepEqual(
    gist(answer).filter(([pattern]) => pattern !== 'step'),
    [['recurring', 'shop/web', 'rebuild']],
  );
  assert.equal(gist(answer).filter(([, service]) => service === 'shop/web').length, 1);
  assert.match(
    answer.findings.find(({ periodMs }) => periodMs).summary,
    /^Since .* at once every 5 s in rebuild at shop\/web\.c:1, 76 times\.$/,
  );
});

test('a small service whose work has doubled is found, and a worker that has just started is not', async () => {
  const running = [
    [DB, [own('vacuum')], between(240, SECONDS, 0.055, 0.015)],
    [BATCH, [own('compress')], between(300, SECONDS, 0.5)],
  ];
  const answer = await explain(
    await store({ running, lives: [{ event: 'start', timeMs: atMs(300), process: BATCH }] }),
  );
  assert.deepEqual(gist(answer), [['step', 'postgresql', 'vacuum']]);
  assert.deepEqual(
    answer.events.map(({ event }) => event),
    ['start'],
  );
});

test('a service that gets the CPU time that it had been waiting for has no more work', async () => {
  const running = [[BATCH, [own('compress')], between(240, SECONDS, 0.9, 0.3)]];
  const cpuWaits = [[BATCH, 'queued', between(240, SECONDS, 100, 700)]];
  assert.deepEqual(gist(await explain(await store({ running, cpuWaits }))), []);
  assert.deepEqual(gist(await explain(await store({ running }))), [['step', 'batch', 'compress']]);
});

test('waits for its own lock are part of the step in a service that has more work', async () => {
  const running = [[DB, [own('render')], between(240, SECONDS, 0.5, 0.01)]];
  const waiting = [[DB, [own('render'), libc('pthread_mutex_lock')], between(300, 330, 8)]];
  assert.deepEqual(gist(await explain(await store({ running, waiting }))), [['step', 'postgresql', 'render']]);
});

test('a storm of collections is a finding of its own sort', async () => {
  const collector = [{ name: 'GangWorker::run', module: '/usr/lib/jvm/libjvm.so' }];
  const running = [[DB, [], between(200, 230, 0.9, 0.01), { user: stackOf(...collector) }]];
  assert.deepEqual(gist(await explain(await store({ running }))), [['gc', 'postgresql', '[garbage collector]']]);
});

const waitsOf = (from, until, threadId, wakerThreadId, waker) => [
  { fromMs: atMs(from), untilMs: atMs(until), threadId, wakerThreadId, waker },
];

test('a wait that its own timer ends is no finding, unless it was for an answer', async () => {
  const timed = (from, stack) => [
    DB,
    stack,
    between(from, from + 6, 1),
    { longWaits: waitsOf(from, from + 6, from, 0, '[timer]') },
  ];
  const waiting = [
    [DB, [own('nap'), libc('nanosleep')], between(100, 106, 1)],
    timed(200, [own('back_off'), libc('pthread_cond_timedwait')]),
    timed(300, [own('fetch'), libc('recv'), 'tcp_recvmsg_[k]']),
  ];
  assert.deepEqual(gist(await explain(await store({ waiting }))), [['stall', 'postgresql', 'fetch']]);
});

test("a lock's holder is the thread that was not queued for it, and the finding says what it did", async () => {
  const unlocking = (name) => ({ process: DB, user: stackOf(own('main'), own(name), libc('pthread_mutex_unlock')) });
  const locking = (name) => [own(name), libc('pthread_mutex_lock')];
  const waiting = [
    [
      DB,
      locking('commit'),
      between(200, 206, 3),
      {
        longWaits: [
          [1, 9, 'audit'],
          [2, 4, 'report'],
          [3, 4, 'report'],
        ].flatMap(([thread, by, name]) => waitsOf(200, 206, thread, by, unlocking(name))),
      },
    ],
    [DB, locking('report'), between(200, 206, 1), { longWaits: waitsOf(200, 206, 4, 1, unlocking('commit')) }],
  ];
  const running = [[DB, [own('audit'), own('checksum')], between(200, 206, 0.05), { threadId: 9 }]];
  const { findings } = await explain(await store({ waiting, running }));
  assert.deepEqual(
    findings.map(({ name, waker, cause }) => [name, waker.name, cause?.name]),
    [['commit', 'audit', 'checksum']],
  );
});

const WEB_IDLING = [WEB, [libc('epoll_wait')], () => 1];

test('many short calls are one finding, with the service that was busy for just as long', async () => {
  const waiting = [WEB_IDLING, [WEB, [own('order_total'), libc('recv'), 'tcp_recvmsg_[k]'], between(200, 212, 0.6)]];
  const busy = (from, until) => [[DB, [own('execute')], between(from, until, 0.4)]];
  assert.deepEqual(gist(await explain(await store({ waiting, running: busy(200, 212) }))), [
    ['stall', 'shop/web', 'order_total', 'postgresql', 'execute'],
  ]);
  assert.equal(gist(await explain(await store({ waiting, running: busy(205, 220) }))).length, 2);
});

test('of two that wait for a database, the finding is the one kept from a lock, and counts its long waits', async () => {
  const answering = { process: DB, user: stackOf(own('main'), own('reply')) };
  const asking = (name, rate, thread, backend) => [
    ...[WEB, [own(name), libc('recv'), 'tcp_recvmsg_[k]'], between(200, 206, rate)],
    { longWaits: waitsOf(200, 206, thread, backend, answering) },
  ];
  const lockedOut = [DB, [own('ProcSleep')], between(200, 206, 1), { longWaits: waitsOf(200, 206, 21, 22, answering) }];
  const waiting = [WEB_IDLING, asking('reserve', 1, 1, 21), asking('recount', 1.1, 2, 22), lockedOut];
  const { findings } = await explain(await store({ waiting }));
  assert.deepEqual(
    findings.map(({ name, count }) => [name, count]),
    [['reserve', 1]],
  );
  assert.match(findings[0].summary, /That thread had itself been waiting for a lock\.$/);
});

test("a collector's pauses are part of its storm", async () => {
  const collector = stackOf({ name: 'GangWorker::run', module: '/usr/lib/jvm/libjvm.so' });
  const running = [[DB, [], between(200, 230, 0.9, 0.01), { user: collector }]];
  const longWaits = waitsOf(205, 210, 1, 2, { process: DB, user: collector });
  const waiting = [[DB, [own('commit'), libc('pthread_mutex_lock')], between(205, 210, 8), { longWaits }]];
  assert.deepEqual(gist(await explain(await store({ running, waiting }))), [
    ['gc', 'postgresql', '[garbage collector]'],
  ]);
});

test('findings that explain each other in a ring leave one', () => {
  const stall = (service, by, weight) => ({
    ...{ kind: 'offcpu', pattern: 'stall', fromMs: 0, untilMs: 5000, name: 'ask' },
    ...{ service, weight, waker: { service: by, name: 'reply' } },
  });
  const kept = distinct([stall('a', 'b', 1e6), stall('b', 'c', 3e6), stall('c', 'a', 2e6)]);
  assert.deepEqual(
    kept.map(({ service }) => service),
    ['b'],
  );
});

test('a growth begins where its rate meets the level from before it', () => {
  const timesMs = [0, 30, 60, 90, 120, 150];
  assert.deepEqual(onsetOf(timesMs, [5, 5, 15, 45, 75, 105], { first: 2, last: 5 }), { first: 1, fromMs: 50 });
  assert.deepEqual(onsetOf(timesMs, [5, 5, 25, 55, 85, 115], { first: 1, last: 5 }), { first: 1, fromMs: 40 });
});

test('deaths and throttling outlive their windows in the roll-ups', async () => {
  const stack = [
    { kind: 'native', ...own('load_cart', 12) },
    { kind: 'native', line: 0, ...libc('memcpy') },
  ];
  const settings = await store({
    lives: [100, 130].map((at) => ({ event: 'crash', timeMs: atMs(at), process: DB, signal: 'SIGSEGV', stack })),
    cpuWaits: [[WEB, 'throttled', between(240, 360, 600)]],
  });
  const { flame_dir } = settings.general;
  const found = async () =>
    (await explain(settings)).findings.map(({ pattern, name, line, count, fromMs, weight }) => [
      pattern,
      name,
      line,
      count,
      fromMs,
      weight,
    ]);
  const expected = [
    ['crash', 'load_cart', 12, 2, atMs(100), 0],
    ['throttled', 'parse', 1, undefined, atMs(240), 72e6],
  ];
  assert.deepEqual(await found(), expected);
  await rollUp(flame_dir, 'oncpu', 0, atMs(2 * 86_400));
  for (const path of filesUnder(join(flame_dir, 'oncpu'))) rmSync(path);
  assert.deepEqual(await found(), expected);
});

test('diff --last-deploy, top --by and a misspelt service', async () => {
  const { dir } = await store({
    running: [
      [WEB, [own('encode')], between(300, SECONDS, 0.5)],
      [DB, [own('vacuum')], () => 0.05],
    ],
    lives: [60, 300].map((at) => ({ event: 'deploy', timeMs: atMs(at), process: WEB })),
  });
  const run = (...args) => stackprobe([...args, '--output-dir', dir]);
  const json = async (...args) => JSON.parse((await run(...args, '--json')).stdout);
  const { before, after, functions } = await json('diff', '--service', 'shop/web', '--last-deploy');
  assert.deepEqual([before.from, before.until, after.from, after.until], [125, 300, 305, 480].map(second));
  assert.equal(functions[0].name, 'encode');
  assert.match((await run('diff', '--service', 'postgresql', '--last-deploy')).stderr, /no start of postgresql/);

  const { services, total } = await json('top', '--by', 'service');
  assert.deepEqual(
    services.map(({ name }) => name),
    ['shop/web', 'postgresql'],
  );
  assert.equal(services[0].total + services[1].total, total);
  assert.equal((await json('top', '--by', 'process')).processes[0].name, '[Pod]web-0 [Con]web [10]nginx');
  assert.deepEqual(
    (await json('top', '--type', 'offcpu')).functions.map(({ waits }) => waits),
    [48_000, 48_000],
  );
  for (const command of ['top', 'explain'])
    assert.match(
      (await run(command, '--service', 'postgers')).stderr,
      /no service is called postgers .* names are postgresql, /,
    );
});

test('wall time from the store is its on-CPU and its off-CPU time, in top and in the viewer', async (t) => {
  const { dir } = await store({ waiting: [[WEB, [own('parse'), libc('pthread_mutex_lock')], () => 0.5]] });
  const top = async (...args) =>
    JSON.parse(
      (await stackprobe(['top', '--json', '--output-dir', dir, '--from', second(45), '--until', second(200), ...args]))
        .stdout,
    );
  const [wall, running] = [await top('--type', 'wall', '--frames', 'own', '--hide-idle'), await top()];
  assert.deepEqual([wall.kind, wall.seconds, wall.total], ['wall', 155, running.total + 77.5e6]);
  assert.deepEqual(
    wall.functions.slice(0, 2).map(({ name, self }) => [name, self]),
    [
      ['[lock]', 77.5e6],
      ['[running]', running.total],
    ],
  );

  const server = await serve(dir);
  t.after(server.stop);
  const ask = async (route) =>
    (await fetch(`${server.url}api/${route}?type=wall&hide-idle=1&from=${second(45)}&until=${second(200)}`)).json();
  assert.equal((await ask('profile')).view.summary.total, wall.total);
  const { kinds, timeline } = await ask('timeline');
  const rates = timeline.services.find(({ name }) => name === WEB.service).values.filter((rate) => rate !== null);
  assert.deepEqual(kinds, ['oncpu', 'offcpu', 'wall']);
  assert.ok(Math.abs(rates.reduce((sum, rate) => sum + rate) / rates.length - 0.7) < 0.02, String(rates));
});
