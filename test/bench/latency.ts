// What a server's clients feel. The machine's speed drifts by far more than a profiler costs, so the profilers take
// short turns, and each turn is compared with the one without any in the same round.
import { execFileSync } from 'node:child_process';
import { closeSync, readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { libc, SystemError } from '../../src/linux/libc.js';
import { outputsIn } from '../agent/running-service.js';
import { STACKPROBE, scratch, start, until } from '../support/cli.js';
import { configFile, WORKLOADS } from '../support/recording.js';
import { freePort } from '../support/servers.js';
import { changeOf, spreadOf } from './measure-command.js';

const SYSCALL = { pidfd_open: 434, pidfd_getfd: 438 };
const PERF_EVENT_IOC = { enable: 0x2400, disable: 0x2401 };
const syscall = libc.func('long syscall(long, long, long, long)');
const ioctl = libc.func('int ioctl(int, unsigned long, long)');

const run = (command) => execFileSync('sh', ['-c', command], { encoding: 'utf8' });

/** Off, a profiler's timers do not fire and it does not run. All the work that falls due meanwhile is done in its turns. */
function turn({ pid }, isOn) {
  if (!isOn) process.kill(pid, 'SIGSTOP');
  const pidfd = syscall(SYSCALL.pidfd_open, pid, 0, 0);
  for (const name of readdirSync(`/proc/${pid}/fd`)) {
    if (readlinkSync(`/proc/${pid}/fd/${name}`) !== 'anon_inode:[perf_event]') continue;
    const event = syscall(SYSCALL.pidfd_getfd, pidfd, Number(name), 0);
    if (ioctl(event, PERF_EVENT_IOC[isOn ? 'enable' : 'disable'], 0) < 0)
      throw new SystemError('cannot switch a timer');
    closeSync(event);
  }
  closeSync(pidfd);
  if (isOn) process.kill(pid, 'SIGCONT');
}

async function startProfilers(pid, ask) {
  const folder = scratch();
  const stackprobe = start([...STACKPROBE, 'run', '-c', configFile(''), '--output-dir', folder, '--pid', pid]);
  // The first aggregation reads the server's files, and meanwhile the server warms up.
  while (outputsIn(folder).statistics().length === 0) {
    if (stackprobe.child.exitCode !== null) throw new Error(stackprobe.output.stderr);
    ask();
    await sleep(1);
  }
  const perf = start(`perf record -q -N -e cpu-clock -F 97 --call-graph dwarf -o ${folder}/data -p ${pid}`.split(' '));
  await sleep(2000);
  return { stackprobe, perf };
}

async function compare(server, ask, rounds) {
  const profilers = await startProfilers(server.pid, ask);
  const names = ['alone', ...Object.keys(profilers)];
  const results = [];
  try {
    for (const profiler of Object.values(profilers)) turn(profiler, false);
    for (let round = 0; round < rounds; round++) {
      results.push({});
      for (let step = 0; step < names.length; step++) {
        const name = names[(round + step) % names.length];
        if (profilers[name]) turn(profilers[name], true);
        results[round][name] = ask();
        if (profilers[name]) turn(profilers[name], false);
      }
    }
  } finally {
    for (const { child } of [...Object.values(profilers), server]) child.kill('SIGKILL');
  }
  const changes = (name) => ({
    throughput: changeOf(results.map((round) => round[name].perSecond / round.alone.perSecond)),
    p99: changeOf(results.map((round) => round[name].p99Ms / round.alone.p99Ms)),
  });
  return {
    alone: spreadOf(results.map(({ alone }) => alone)),
    ...Object.fromEntries(Object.keys(profilers).map((name) => [name, changes(name)])),
  };
}

async function onRedis(rounds) {
  const port = await freePort();
  const server = start(['redis-server', '--bind', '127.0.0.1', '--port', port, '--save', ''], { cwd: scratch() });
  await until('redis', () => /Ready to accept/.test(server.output.stdout));
  const ask = () => {
    const [, figures] = run(`redis-benchmark -h 127.0.0.1 -p ${port} -t set -r 10000 -n 30000 --csv`).split('\n');
    const [, perSecond, , , , , p99Ms] = JSON.parse(`[${figures}]`).map(Number);
    return { perSecond, p99Ms };
  };
  return compare(server, ask, 3 * rounds);
}

async function onJvm(rounds) {
  const server = start(['java', '-Xmx256m', join(WORKLOADS, 'Catalog.java')]);
  const [port] = await until('the server', () => /^\d+$/m.exec(server.output.stdout));
  const ask = () => {
    const report = run(`wrk -t1 -c8 -d1s --latency http://127.0.0.1:${port}/`);
    const [, p99, unit] = /99%\s+([\d.]+)(us|ms|s)/.exec(report);
    return {
      perSecond: Number(/Requests\/sec:\s+(\S+)/.exec(report)[1]),
      p99Ms: p99 * { us: 1e-3, ms: 1, s: 1e3 }[unit],
    };
  };
  return compare(server, ask, rounds);
}

export async function benchmarkLatency({ runs = 3 }) {
  return { redis: await onRedis(20 * runs), jvm: await onJvm(20 * runs) };
}
