// The kinds that look inside a runtime, beside that runtime's own profiler, on real servers.
import { execFileSync } from 'node:child_process';
import { createWriteStream, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOADS } from '../bench/real-loads.js';
import { scratch, stackprobe } from '../support/cli.js';
import { assertNear, record, Stacks, startRecord } from '../support/recording.js';
import { hasProgram, needs, needsKernel } from '../support/requirements.js';
import { answering, background, freePort } from '../support/servers.js';

const CADDY = { ...needsKernel('wrk'), ...needs(hasProgram('caddy'), 'needs caddy, from conda-forge') };
const SECONDS = 30;

/** Sums the weights by each stack's innermost frame that is not left out, heaviest first. */
function byFunction(stacks, leftOut) {
  const sums = new Map();
  for (const { stack, weight } of stacks.all) {
    const name = stack.split(';').findLast((frame) => !leftOut.test(frame));
    sums.set(name, (sums.get(name) ?? 0) + weight);
  }
  return new Map([...sums].sort(([, a], [, b]) => b - a));
}

/** Two functions of nearly equal weight may swap places, so each side's five are compared with the other's weights. */
function assertSameFive(t, what, [ours, theirs], leftOut) {
  const sums = [ours, theirs].map((stacks) => byFunction(stacks, leftOut));
  const names = new Set(sums.flatMap((each) => [...each.keys()].slice(0, 5)));
  for (const name of names) t.diagnostic(`${what}: ${name}: ${sums.map((each) => each.get(name)).join(' against ')}`);
  for (const name of names) assertNear(sums[0].get(name), sums[1].get(name), 20, `${what} in ${name}`);
}

async function goProfile(url, kind) {
  const file = join(scratch(), 'profile.pb.gz');
  // Caddy takes the headers that `fetch` adds for a browser's, and refuses them.
  await pipeline(await new Promise((resolve) => get(url, resolve)), createWriteStream(file));
  await stackprobe(['render', file, ...(kind ? ['--type', kind] : []), '-o', `${file}.folded`]);
  return new Stacks(readFileSync(`${file}.folded`, 'utf8'));
}

test("Caddy's alloc, memleak and tasks agree with Go's own profiles", CADDY, async (t) => {
  const [folder, admin, front, back] = [scratch(), await freePort(), await freePort(), await freePort()];
  writeFileSync(join(folder, 'index.html'), '{{range $row := until 50}}<li>{{$row}} {{uuidv4}}</li>{{end}}');
  const sites = [`${front} {\n encode gzip\n reverse_proxy 127.0.0.1:${back}`, `${back} {\n templates\n file_server`];
  const options = `{\n admin 127.0.0.1:${admin}\n auto_https off\n default_bind 127.0.0.1\n}\n`;
  writeFileSync(join(folder, 'Caddyfile'), options + sites.map((site) => `http://127.0.0.1:${site}\n}\n`).join(''));
  const { pid } = background(t, ['caddy', 'run'], { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } }).child;
  await answering(`http://127.0.0.1:${front}/`);
  const load = background(t, ['wrk', '-t1', '-c64', '-d1h', '-HAccept-Encoding: gzip', `http://127.0.0.1:${front}/`]);
  await sleep(3000);
  const [profiles, IN_RUNTIME] = [`http://127.0.0.1:${admin}/debug/pprof`, /^(runtime\.|internal\/runtime|\[)/];

  const allocated = startRecord(['--type', 'alloc', '--pid', pid, '--duration', SECONDS]);
  await allocated.started();
  const theirs = await goProfile(`${profiles}/allocs?seconds=${SECONDS}`, 'alloc');
  assertSameFive(t, 'alloc', [await allocated.done, theirs], IN_RUNTIME);

  // A stopped client keeps its connections, so the goroutines and the heap hold still.
  load.child.kill('SIGSTOP');
  try {
    await sleep(1000);
    await goProfile(`${profiles}/heap?gc=1`);
    const kept = await record(['--type', 'memleak', '--pid', pid, '--duration', 0.5]);
    assertSameFive(t, 'memleak', [kept, await goProfile(`${profiles}/heap`, 'memleak')], IN_RUNTIME);

    const tasks = await record(['--type', 'tasks', '--pid', pid, '--duration', 10]);
    const counted = await goProfile(`${profiles}/goroutine`);
    for (const each of counted.all) each.weight *= 10e6;
    // Go's profile also has the goroutines that run, and lacks a name for the runtime's own.
    const waiting = [tasks, counted].map(({ all }) => ({
      all: all.filter(
        ({ stack }) => /runtime\.gopark/.test(stack) && !stack.split(';').every((frame) => IN_RUNTIME.test(frame)),
      ),
    }));
    assertSameFive(t, 'tasks', waiting, IN_RUNTIME);
  } finally {
    load.child.kill('SIGCONT');
  }
});

test("Tomcat's alloc agrees with JFR's allocation samples", needsKernel('wrk', 'jcmd', 'jfr'), async (t) => {
  const [{ child, client }, file] = [await LOADS.untuned.tomcat(), join(scratch(), 'own.jfr')];
  t.after(() => child.kill('SIGKILL') && client.child.kill('SIGKILL'));
  const jcmd = (...words) => execFileSync('jcmd', [String(child.pid), ...words]);
  await sleep(20_000);
  const recording = startRecord(['--type', 'alloc', '--pid', child.pid]);
  jcmd('JFR.start', 'name=own', 'settings=profile');
  await recording.started();
  const fromMs = Date.now();
  await sleep(2000 * SECONDS);
  recording.child.kill('SIGINT');
  const untilMs = Date.now();
  jcmd('JFR.stop', 'name=own', `filename=${file}`);
  const print = ['print', '--json', '--stack-depth', '1', '--events', 'jdk.ObjectAllocationSample', file];
  const { events } = JSON.parse(execFileSync('jfr', print, { maxBuffer: 1 << 29 })).recording;
  // A thread's first sample stands for all that it had allocated before.
  const threads = new Set();
  const all = events
    .map(({ values }) => ({ ...values, timeMs: Date.parse(values.startTime) }))
    .sort((a, b) => a.timeMs - b.timeMs)
    .filter(({ eventThread }) => threads.size === threads.add(eventThread?.javaThreadId).size)
    .filter(({ stackTrace, timeMs }) => stackTrace && timeMs >= fromMs && timeMs <= untilMs)
    .map(
      ({
        stackTrace: {
          frames: [{ method }],
        },
        weight,
      }) => ({
        stack: `${method.type.name.replaceAll('/', '.')}.${method.name}_[j]`,
        weight,
      }),
    );
  assertSameFive(t, 'alloc', [await recording.done, { all }], /(?<!_\[j\])$/);
});
