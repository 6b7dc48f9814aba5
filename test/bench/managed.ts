// What `alloc`, `memleak` and `tasks` cost a server's clients, and what very many tasks cost the service.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { STACKPROBE, scratch, start, until } from '../support/cli.js';
import { build, configFile, WORKLOADS } from '../support/recording.js';
import { answering, freePort } from '../support/servers.js';
import { changeOf } from './measure-command.js';
import { costBetween, costOf } from './process-cost.js';

const ALL_THREE = 'flame_name = { alloc = true; memleak = true; tasks = true; };';
const TURN_SECONDS = 4;

const startService = (config, pid, prefix = []) =>
  start([...prefix, ...STACKPROBE, 'run', '-c', configFile(config), '--output-dir', scratch(), '--pid', pid]);

async function goServer() {
  const port = await freePort();
  const server = start(['taskset', '-c', 0, build('outage/rates.go')], {
    cwd: scratch(),
    env: { ...process.env, PORT_rates: port },
  });
  await answering(`http://127.0.0.1:${port}/`);
  return { ...server, port };
}

async function jvmServer() {
  const server = start(['taskset', '-c', 0, 'java', '-Xmx256m', '-XX:+UseG1GC', join(WORKLOADS, 'Catalog.java')]);
  const [port] = await until('the server', () => /^\d+$/m.exec(server.output.stdout));
  return { ...server, port };
}

/**
 * Two copies of a server share one CPU, so that both feel the same drift in its speed. One is profiled, and then the other,
 * which cancels any difference between the copies.
 */
async function throughputOf(startServer, rounds) {
  const servers = [await startServer(), await startServer()];
  const ask = async ({ port }, seconds) => {
    const { stdout } = await start([
      'taskset',
      '-c',
      1,
      'wrk',
      '-t1',
      '-c8',
      `-d${seconds}s`,
      `http://127.0.0.1:${port}/`,
    ]).done;
    return Number(/Requests\/sec:\s+(\S+)/.exec(stdout)[1]);
  };
  const askBoth = (seconds) => Promise.all(servers.map((server) => ask(server, seconds)));
  const [perSecond] = await askBoth(15);
  const firstToSecond = [];
  for (const { pid } of servers) {
    const service = startService(ALL_THREE, pid, ['taskset', '-c', 1]);
    await askBoth(10);
    const turns = [];
    while (turns.length < rounds) turns.push(await askBoth(TURN_SECONDS));
    if (/warning|error/.test(service.output.stderr)) throw new Error(service.output.stderr);
    service.child.kill();
    await service.done;
    firstToSecond.push(turns.map(([first, second]) => first / second));
  }
  for (const { child } of servers) child.kill('SIGKILL');
  return {
    perSecond,
    change: changeOf(firstToSecond[0].map((ratio, turn) => Math.sqrt(ratio / firstToSecond[1][turn]))),
  };
}

/** Two services watch one process at once, with the default kinds and with `tasks` too. */
async function addedByTasks(command) {
  const target = start(command);
  await until('the tasks', () => target.output.stdout.includes('ready'));
  const services = ['', 'flame_name = { tasks = true; };'].map((config) => startService(config, target.pid));
  await sleep(35_000);
  const before = services.map(({ pid }) => costOf(pid));
  await sleep(90_000);
  const [without, withTasks] = services.map(({ pid }, index) => costBetween(before[index], costOf(pid)).userCpuPercent);
  for (const { child } of [...services, target]) child.kill();
  return { cpuPercentWithout: without, addedCpuPercent: withTasks - without };
}

export async function benchmarkManaged({ runs = 3 }) {
  const [go, jvm] = [await throughputOf(goServer, 10 * runs), await throughputOf(jvmServer, 10 * runs)];
  // Each of these makes 100,000 tasks.
  const [goroutines, asyncio] = await Promise.all([
    addedByTasks([build('managed.go'), '66667']),
    addedByTasks([SYSTEM_PYTHON, join(WORKLOADS, 'awaits.py'), '44444']),
  ]);
  return { go, jvm, goroutines, asyncio };
}
