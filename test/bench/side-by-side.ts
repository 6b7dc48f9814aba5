// Runs stackprobe and OpenTelemetry's profiler at once on one load, and prints their costs as JSON. It must be the first
// process of a PID namespace and a network namespace, so that the whole host is only what it starts.

import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSync } from 'esbuild';
import { PROGRAM_OPTIONS } from '../../scripts/program-options.js';
import { outputsIn, sum } from '../agent/running-service.js';
import { REPO, STACKPROBE, scratch, start } from '../support/cli.js';
import { filesUnder } from '../support/profiles.js';
import { configFile } from '../support/recording.js';
import { withBpfTiming } from './bpf-timing.js';
import { costOf } from './process-cost.js';
import { startLoad } from './real-loads.js';
import { sharesIn } from './whole-stacks.js';

const { load, otel, baseline, node, waits, restart, cores = [], windows = 1 } = JSON.parse(process.argv[2]);
/** Three aggregations, and the moment that the last takes to be written. */
const START_MS = 95_000;
/** One SVG period, so that it holds all that the service does. */
const WINDOW_MS = 180_000;
/** A gRPC message of no bytes. */
const EMPTY_MESSAGE = Buffer.alloc(5);
const NOTHING = { cpuMs: 0, ownCpuMs: 0, bpfMs: 0 };

function startReceivers() {
  const accept = (request, response) => request.resume().on('end', () => response.end());
  createServer(accept).listen(4040, '127.0.0.1');
  createHttp2Server((request, response) =>
    request.resume().on('end', () => {
      response.addTrailers({ 'grpc-status': '0' });
      response.writeHead(200, { 'content-type': 'application/grpc' }).end(EMPTY_MESSAGE);
    }),
  ).listen(4317, '127.0.0.1');
}

/** What a profiler costs from now on. Its memory is read each second, since readers come and go. */
async function watch({ pid, child, output }, lengthMs, before = costOf(pid)) {
  const readings = [];
  for (const untilMs = performance.now() + lengthMs; performance.now() < untilMs; ) {
    await sleep(1000);
    if (child.exitCode !== null) throw new Error(`${child.spawnfile} ended: ${output.stderr}`);
    readings.push(costOf(pid));
  }
  const mean = (key) => sum(readings.map((reading) => reading[key])) / readings.length;
  const percent = (key) => (100 * (readings.at(-1)[key] - before[key])) / lengthMs;
  return {
    totalCpuPercent: percent('cpuMs') + percent('bpfMs'),
    userCpuPercent: percent('cpuMs'),
    ownCpuPercent: percent('ownCpuMs'),
    bpfCpuPercent: percent('bpfMs'),
    totalMb: mean('privateMb') + mean('mapsMb'),
    ownPrivateMb: mean('ownPrivateMb'),
    mapsMb: mean('mapsMb'),
    peakPrivateMb: Math.max(...readings.map(({ privateMb }) => privateMb)),
  };
}

async function running(command, cache, measure) {
  const profiler = start(command, { env: { PATH: process.env.PATH, STACKPROBE_CACHE_DIR: cache } });
  try {
    const { totalCpuPercent, peakPrivateMb } = await watch(profiler, START_MS, NOTHING);
    return { start: { cpuSeconds: (totalCpuPercent * START_MS) / 1e5, peakPrivateMb }, ...(await measure?.(profiler)) };
  } finally {
    profiler.child.kill();
    await profiler.done;
  }
}

/** Of the first window, which is the only one that is sure to be whole. Its folded text is left out. */
function storedBytesPerSample(folder) {
  const files = filesUnder(join(folder, 'flamegraph/oncpu')).filter((path) => !path.endsWith('.folded.gz'));
  const aggregations = outputsIn(folder).statistics().slice(0, 6);
  const bytes = sum(files.slice(0, 2).map((path) => statSync(path).size));
  return bytes / sum(aggregations.map(({ kinds }) => kinds.oncpu.samples));
}

async function measure(command, folder) {
  const cache = scratch();
  const figures = await running(command, cache, async (profiler) => ({
    steady: await watch(profiler, windows * WINDOW_MS),
  }));
  if (restart) figures.restart = (await running(command, cache)).start;
  if (!folder) return figures;
  const statistics = outputsIn(folder).statistics();
  const samples = statistics.slice(3, -1).map(({ kinds }) => kinds.oncpu.samples);
  // A service that the CPU budget has slowed has not done the same work as the peer.
  const slowdown = Math.max(...statistics.slice(3).map((line) => line.slowdown));
  const shares = { storedBytesPerSample: storedBytesPerSample(folder), stacks: sharesIn(folder) };
  const { cut, weight } = statistics[0].kinds.oncpu;
  figures.start.firstCutPercent = (100 * sum(Object.values(cut))) / weight;
  return { ...figures, samplesPerAggregation: sum(samples) / samples.length, slowdown, ...shares };
}

function measureOurs([, program], config = '') {
  const folder = scratch();
  const options = ['-c', configFile(config), '--output-dir', folder, '--pyroscope', '127.0.0.1:4040'];
  return measure([node ?? process.execPath, program, 'run', ...options], folder);
}

function measureAtRateOf(cores) {
  const [folder, program] = [scratch(), join(REPO, `dist/bench/service-${cores}.js`)];
  buildSync({ ...PROGRAM_OPTIONS, entryPoints: [join(import.meta.dirname, 'fast-service.ts')], outfile: program });
  const config = configFile('general = { cpu_budget_percent = 0 }; pyroscope = { url = "127.0.0.1:4040" }');
  return measure([node ?? process.execPath, program, String(cores), config, folder], folder);
}

if (process.pid !== 1) throw new Error('this would profile processes that it has not started');
execFileSync('ip', ['link', 'set', 'lo', 'up']);
execFileSync('sh', ['-c', 'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing']);
startReceivers();
await startLoad(load);
const peerOptions = '-collection-agent=127.0.0.1:4317 -disable-tls -samples-per-second=97 -reporter-interval=30s';
const measured = await withBpfTiming(() => {
  const runs = {
    ...Object.fromEntries(cores.map((count) => [`cores${count}`, measureAtRateOf(count)])),
    stackprobe: cores.length === 0 && measureOurs(STACKPROBE, `flame_name = { offcpu = ${Boolean(waits)} }`),
    baseline: baseline && measureOurs([process.execPath, baseline]),
    otel: otel && measure([otel, ...peerOptions.split(' ')]),
  };
  return Promise.all(Object.entries(runs).map(async ([name, run]) => [name, await run]));
});
console.log(JSON.stringify(Object.fromEntries(measured.filter(([, figures]) => figures))));
process.exit(0);
