import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { outputsIn } from '../agent/running-service.js';
import { STACKPROBE, scratch, start, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { configFile } from '../support/recording.js';
import { withBpfTiming } from './bpf-timing.js';
import { measureCommand, spreadOf } from './measure-command.js';
import { costBetween, costOf } from './process-cost.js';
import { standardLoad } from './standard-load.js';

const AGGREGATION_S = 30;
/** One SVG period, so that each window holds all that the service does. */
const WINDOW_S = 180;
const PEER_S = 30;

async function measureService(pids, windows) {
  const [receiver, folder] = [await startReceiver(), scratch()];
  const args = ['run', '-c', configFile(''), '--output-dir', folder, '--pyroscope', receiver.url, '--pid', pids.join()];
  const service = start([STACKPROBE[1], ...args]);
  const runs = [];
  try {
    // The first aggregations read symbols and compile the service's own code.
    await until('the warm-up', () => outputsIn(folder).statistics().length >= 2, 3000 * AGGREGATION_S);
    for (let before = costOf(service.pid); runs.length < windows; ) {
      await sleep(WINDOW_S * 1000);
      const after = costOf(service.pid);
      runs.push(costBetween(before, after));
      before = after;
    }
  } finally {
    service.child.kill();
    await service.done;
    await receiver.down();
  }
  if (receiver.total() === 0) throw new Error(`nothing was uploaded: ${service.output.stderr}`);
  return spreadOf(runs);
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

/** The service with default settings and uploads on, then each peer, on the same three programs at the same rate. */
export async function benchmarkSteadyState({ flamegraphPl, bccProfile, runs = 3 }) {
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
      stackprobe: await withBpfTiming(() => measureService(pids, runs)),
      perfDwarf: measurePeer(perf, runs),
      bccProfile: bccProfile && measurePeer(profile, runs),
    };
  } finally {
    for (const { child } of load) child.kill('SIGKILL');
  }
}
