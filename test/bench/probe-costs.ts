import { setTimeout as sleep } from 'node:timers/promises';
import { start, until } from '../support/cli.js';
import { build, startRecord } from '../support/recording.js';
import { spreadOf } from './measure-command.js';

/** The peers do not say when they have attached. */
const PEER_START_MS = 3000;

/** The time of one round of a program alone, under stackprobe and under a peer, in turns. */
async function compare(mode, type, peerCommand, runs) {
  const program = start([build('costs.c'), mode, '200000']);
  const lines = () => program.output.stdout.trim().split('\n');
  const timeRound = async () => {
    const { length } = lines();
    program.child.stdin.write('\n');
    await until('the rounds', () => lines().length > length);
    return Number(lines().at(-1)) / 1000;
  };
  const under = async (profiler, attached) => {
    await attached();
    const microseconds = await timeRound();
    if (profiler.child.exitCode !== null) throw new Error(`a profiler ended early: ${profiler.output.stderr}`);
    profiler.child.kill('SIGINT');
    await profiler.done;
    return microseconds;
  };

  await until('the program', () => lines()[0] === 'ready');
  const results = [];
  while (results.length < runs) {
    const aloneUs = await timeRound();
    const recording = startRecord(['--type', type, '--pid', program.pid]);
    const result = { aloneUs, addedUs: (await under(recording, recording.started)) - aloneUs };
    if (peerCommand) {
      result.peerAddedUs = (await under(start(peerCommand(String(program.pid))), () => sleep(PEER_START_MS))) - aloneUs;
      result.ratio = result.addedUs / result.peerAddedUs;
    }
    results.push(result);
  }
  program.child.stdin.end();
  return spreadOf(results);
}

export function benchmarkOffCpu({ runs = 5 }) {
  return compare('ping-pong', 'offcpu', (pid) => ['offcputime', '-p', pid], runs);
}

export function benchmarkLeaks({ bccMemleak, runs = 5 }) {
  return compare('malloc', 'memleak', bccMemleak && ((pid) => [bccMemleak, '-p', pid]), runs);
}
