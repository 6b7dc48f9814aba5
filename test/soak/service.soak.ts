// The service with every kind on and 1 s aggregations, under a fork storm, container churn, overwritten binaries, a
// mount that hangs, reloads and a flapping receiver, in a PID namespace of its own. SOAK_MINUTES shortens or lengthens it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startService, sum } from '../agent/running-service.js';
import { removeCgroups } from '../support/cgroups.js';
import { scratch, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { build, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { leastPrivateMb, levelAfterCollections } from './memory.js';

const MINUTES = Number(process.env.SOAK_MINUTES ?? 20);
const STEP_S = 5;
/** Each summed kind's type in Pyroscope, and the receiver's units in one of the store's. */
const UPLOADS = {
  oncpu: ['process_cpu', 1000],
  offcpu: ['wall', 1000],
  io: ['block', 1000],
  mem: ['memory:alloc_space', 1],
};

const settings = (round) => `general = { aggregation_period = 1; period = 30; cpu_budget_percent = 0;
    sample_period = ${round % 2 ? 20 : 10}; thread_names = ${round % 3 === 1} };
  flame_name = { offcpu = true; io = true; mem = true; memleak = true };
  application = ({ comm = "^leaks$" })`;

const hangFlag = join(scratch(), 'hang');

function stressScript(cgroup) {
  const [bundle, folder] = [scratch(), scratch()];
  execFileSync('runc', ['spec', '-b', bundle]);
  const spec = JSON.parse(readFileSync(join(bundle, 'config.json'), 'utf8'));
  Object.assign(spec.process, { args: ['/work', '5', '100'], terminal: false, rlimits: [] });
  spec.linux.cgroupsPath = `/${cgroup}/kubepods/CONTAINER_ID`;
  writeFileSync(join(bundle, 'template.json'), JSON.stringify(spec));
  mkdirSync(join(bundle, 'rootfs'));
  copyFileSync(build('recursion.c', ['-static']), join(bundle, 'rootfs/work'));
  const [mount, app] = [scratch(), join(folder, 'app')];
  const [first, second] = ['first', 'second'].map((leaf) => build('recursion.c', [`-DLEAF=${leaf}`]));
  return `mount -t tmpfs none /run; mount -t tmpfs none /var/log; mkdir /var/log/containers; set +e
    while :; do for i in 1 2 3 4 5 6 7 8 9 10; do /bin/true & done; wait; sleep 0.1; done &
    while :; do ${build('many-programs.c')} 20 ${folder}; sleep 1; done &
    while :; do sleep 15 | ${build('leaks.c')} wait >/dev/null; ${build('waits.c')} sync ${folder}/synced >/dev/null; done &
    (sleep 15; echo; exec sleep 1d) | ${build('leaks.c')} wait >/dev/null &
    while :; do timeout 20 /usr/bin/python3 ${join(WORKLOADS, 'shop.py')} churn 5 >/dev/null; sleep 20; done &
    while :; do cp ${first} ${app}; ${app} 1 50; cp ${second} ${app}; sleep 1; done &
    ${build('hanging-mount.c', ['-lfuse3'])} ${mount} ${first} ${hangFlag} &
    while sleep 20; do
      touch ${first}; sleep 2; ${mount}/job 1 1000 & sleep 0.02; touch ${hangFlag}; sleep 30; rm ${hangFlag}
    done &
    n=0; while :; do
      n=$((n + 1)); id=$(printf %064d $n); link=/var/log/containers/web-$n"_"shop_app-$id.log
      sed s/CONTAINER_ID/$id/ ${bundle}/template.json >${bundle}/config.json
      touch $link; runc run -b ${bundle} $id </dev/null; sleep 1; rm $link
    done &`;
}

test(`${MINUTES} minutes of stress`, needsKernel('gcc', 'runc', '/usr/bin/python3'), async (t) => {
  const [receiver, cgroup] = [await startReceiver(), `stackprobe-soak-${process.pid}`];
  const starting = startService(t, settings(0), { args: ['--pyroscope', receiver.url], setUp: stressScript(cgroup) });
  t.after(() => [rmSync(hangFlag, { force: true }), removeCgroups(cgroup)].at(-1));
  const service = await starting;

  const levels = [];
  for (let step = 1; step <= (MINUTES * 60) / STEP_S; step++) {
    const megabytes = await leastPrivateMb(service.pid, STEP_S * 1000);
    if (step % 6 === 0) service.reload(settings(step / 6));
    // Each minute: down for ten seconds, then failing for five.
    if (step % 12 === 2) await receiver.down();
    if (step % 12 === 4) await receiver.up();
    receiver.intercept =
      step % 12 === 4 ? (_, response) => response.writeHead(step % 24 === 4 ? 503 : 429).end() : undefined;
    // Only the totals are wanted, and the test's own memory should level off too.
    receiver.requests.length = 0;
    for (const profile of receiver.profiles) profile.stacks = undefined;
    levels.push({ megabytes, files: readdirSync(`/proc/${service.pid}/fd`).length });
  }
  receiver.intercept = undefined;
  await receiver.down().then(receiver.up);
  const stopped = service.stop();
  // Its namespace cannot end while a process in it waits for the mount.
  await sleep(10_000);
  rmSync(hangFlag, { force: true });
  const { status, stderr } = await stopped;
  assert.equal(status, 0, stderr);
  const lines = service.statistics();
  for (const line of new Set(stderr.match(/(warning|error): .*/g))) t.diagnostic(line);
  assert.doesNotMatch(stderr, /are missing/);

  // What was still in the spool is sent by the next start, which here profiles nothing.
  const idle = 'general = { aggregation_period = 1; whitelist_enable = true }';
  const next = await startService(t, idle, { folder: service.folder, args: ['--pyroscope', receiver.url] });
  await next.aggregations(1);
  await until('the spool to empty', () => next.statistics().at(-1).uploads.spooled === 0, 180_000);
  await next.stop();
  t.diagnostic(`${lines.at(-1).uploads.spooled} of ${receiver.profiles.length} uploads were in the spool at the stop`);

  for (const [kind, [type, scale]] of Object.entries(UPLOADS)) {
    const [measured, lost] = [(of) => of.weight, (of) => sum(Object.values(of.lost))].map((pick) =>
      sum(lines.map(({ kinds }) => pick(kinds[kind]))),
    );
    const [stored, uploaded] = [
      service.storeTotal(kind),
      sum(receiver.profiles.map((one) => (one.type.startsWith(type) ? one.total / scale : 0))),
    ];
    t.diagnostic(`${kind}: measured ${measured} (${lost} of it lost), stored ${stored}, uploaded ${uploaded}`);
    assert.ok(measured > 0);
    assert.deepEqual([stored, uploaded], [measured, measured], kind);
  }
  assert.ok(lines.at(-1).kinds.memleak.weight > 0);
  assert.deepEqual(receiver.rejections, []);
  assert.doesNotMatch(service.stored(), /\]app;.*;second/);

  const quarters = [0, 1, 2, 3].map((index) =>
    levels.slice((index * levels.length) / 4, ((index + 1) * levels.length) / 4),
  );
  const afterCollections = quarters.map((quarter) => levelAfterCollections(quarter.map(({ megabytes }) => megabytes)));
  const mostFiles = quarters.map((quarter) => Math.max(...quarter.map(({ files }) => files)));
  t.diagnostic(
    `by quarter, megabytes after collections: ${afterCollections.join(', ')}; files: ${mostFiles.join(', ')}`,
  );
  assert.ok(afterCollections[3] <= 1.05 * Math.max(...afterCollections.slice(0, 2)), 'memory keeps growing');
  assert.ok(mostFiles[3] <= 1.25 * Math.max(...mostFiles.slice(0, 2)), 'the open files keep growing');
  t.diagnostic(
    `${lines.length} aggregations, ${(sum(lines.map(({ cpu_ms }) => cpu_ms)) / lines.length).toFixed(0)} ms of CPU each`,
  );
});
