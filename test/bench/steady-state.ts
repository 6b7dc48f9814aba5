import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { sum } from '../agent/running-service.js';
import { STACKPROBE, scratch, start } from '../support/cli.js';
import { scratchSettings } from '../support/profiles.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { configFile } from '../support/recording.js';
import { withBpfTiming } from './bpf-timing.js';
import { measureCommand, spreadOf } from './measure-command.js';
import { costBetween, costOf } from './process-cost.js';
import { standardLoad } from './standard-load.js';

const FIRST_MINUTE_MS = 62_000;
/** One SVG period, so that each window holds all that the service does. */
const WINDOW_MS = 180_000;
const PEER_S = 30;

/** What a service costs from now on, with its memory read each second, since readers come and go. */
async function watch(pid, lengthMs, before = costOf(pid)) {
  const readings = [];
  do {
    await sleep(1000);
    readings.push(costOf(pid));
  } while (performance.now() < before.atMs + lengthMs);
  const over = (key, combine) => combine(...readings.map((reading) => reading[key]));
  const mean = (...values) => sum(values) / values.length;
  return {
    ...costBetween(before, readings.at(-1)),
    cpuSeconds: (readings.at(-1).cpuMs - before.cpuMs) / 1000,
    privateMb: over('privateMb', mean),
    residentMb: over('residentMb', mean),
    peakPrivateMb: over('privateMb', Math.max),
  };
}

/** Of the hourly job, on what is in the folder. */
async function rollUpCpuMs(folder) {
  const before = costOf(process.pid);
  await maintain(scratchSettings('', folder), { nowMs: Date.now() + 2 * 3600_000 });
  await sleep(1000);
  return costOf(process.pid).childrenCpuMs - before.childrenCpuMs;
}

async function measureService(program, config, pids, windows) {
  const [receiver, folder] = [await startReceiver(), scratch()];
  const args = ['-c', configFile(config), '--output-dir', folder, '--pyroscope', receiver.url, '--pid', pids.join()];
  const running = async (measure) => {
    const atStart = { atMs: performance.now(), cpuMs: 0, bpfMs: 0 };
    const service = start([...program, 'run', ...args], { env: { PATH: process.env.PATH } });
    try {
      const { cpuSeconds, peakPrivateMb } = await watch(service.pid, FIRST_MINUTE_MS, atStart);
      if (receiver.total() === 0) throw new Error(`nothing was uploaded: ${service.output.stderr}`);
      return {
        firstMinute: { cpuSeconds, peakPrivateMb: Math.round(peakPrivateMb) },
        ...(await measure?.(service.pid)),
      };
    } finally {
      service.child.kill();
      await service.done;
    }
  };
  try {
    const { firstMinute, runs } = await running(async (pid) => {
      const runs = [];
      while (runs.length < windows) runs.push(await watch(pid, WINDOW_MS));
      return { runs };
    });
    const cpuMs = 1000 * sum([firstMinute, ...runs].map(({ cpuSeconds }) => cpuSeconds));
    const afterRestart = (await running()).firstMinute;
    return { folder, cpuMs, figures: { steady: spreadOf(runs), firstMinute, afterRestart } };
  } finally {
    await receiver.down();
  }
}

/** They run side by side, so that they meet the same machine. */
async function measureServices(pids, { runs, baseline }) {
  const services = {
    stackprobe: [STACKPROBE, ''],
    withWakers: [STACKPROBE, 'flame_name = { offcpu = true }'],
    ...(baseline && { baseline: [[baseline], ''] }),
  };
  const results = await Promise.all(Object.values(services).map((service) => measureService(...service, pids, runs)));
  const figures = {};
  for (const [index, name] of Object.keys(services).entries()) {
    const { folder, cpuMs } = results[index];
    const rollUpMs = name === 'baseline' ? 0 : await rollUpCpuMs(folder);
    const wholeRunCpuPercent = ((100 * (cpuMs + rollUpMs)) / (FIRST_MINUTE_MS + runs * WINDOW_MS)).toPrecision(3);
    figures[name] = { ...results[index].figures, rollUpMs, wholeRunCpuPercent };
  }
  return figures;
}

/** The cost of a peer's commands, from its recording through to an SVG when flamegraph.pl is at hand. */
function measurePeer(commandsIn, runs) {
  return spreadOf(
    Array.from({ length: runs }, () => {
      const costs = commandsIn(scratch()).map(([command, output]) => measureCommand(command, output));
      const cpuSeconds = costs.reduce((sum, cost) => sum + cost.cpuSeconds, 0);
      return { userCpuPercent: (100 * cpuSeconds) / PEER_S, peakMb: Math.max(...costs.map((cost) => cost.peakMb)) };
    }),
  );
}

/** The service with default settings and uploads on, then each peer, on the same programs at the same rate. */
export async function benchmarkSteadyState({ flamegraphPl, bccProfile, baseline, runs = 3 }) {
  const load = standardLoad().map((command) => start(command));
  const pids = load.map(({ pid }) => pid);
  const toSvg = (folder) => (flamegraphPl ? [[['perl', flamegraphPl, join(folder, 'folded')]]] : []);
  const collapse = flamegraphPl && ['perl', join(dirname(flamegraphPl), 'stackcollapse-perf.pl')];
  const perf = (folder) => [
    [
      `perf record -q -N -e cpu-clock -F 97 --call-graph dwarf -o ${folder}/data -p ${pids} -- sleep ${PEER_S}`.split(
        ' ',
      ),
    ],
    [['perf', 'script', '--no-inline', '-i', join(folder, 'data')], join(folder, 'script')],
    ...(collapse ? [[[...collapse, join(folder, 'script')], join(folder, 'folded')]] : []),
    ...toSvg(folder),
  ];
  const profile = (folder) => [
    [[bccProfile, '-f', '-F', '97', '-p', pids.join(), String(PEER_S)], join(folder, 'folded')],
    ...toSvg(folder),
  ];
  try {
    return {
      ...(await withBpfTiming(() => measureServices(pids, { runs, baseline }))),
      perfDwarf: measurePeer(perf, runs),
      bccProfile: bccProfile && measurePeer(profile, runs),
    };
  } finally {
    for (const { child } of load) child.kill('SIGKILL');
  }
}
