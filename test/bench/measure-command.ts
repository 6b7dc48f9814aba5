import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';

/** The wall time, CPU time and peak memory of one run of a command, by GNU time. */
export function measureCommand(command, outputPath = '/dev/null', mayFail = false) {
  const output = openSync(outputPath, 'w');
  const startMs = performance.now();
  const { status, stderr, error } = spawnSync('/usr/bin/time', ['-f', '%U %S %M', ...command], {
    stdio: ['ignore', output, 'pipe'],
    encoding: 'utf8',
    // Reading those certificates would take Node longer than starting.
    env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
  });
  const seconds = (performance.now() - startMs) / 1000;
  closeSync(output);
  if (status !== 0 && !mayFail) throw new Error(`${command.join(' ')} failed: ${error?.message ?? stderr}`);
  const [user, system, kilobytes] = stderr.trim().split('\n').at(-1).split(' ').map(Number);
  return { seconds, cpuSeconds: user + system, peakMb: kilobytes / 1024 };
}

/** The median and the range of each figure over several runs. */
export function spreadOf(runs) {
  return Object.fromEntries(
    Object.keys(runs[0]).map((figure) => {
      const values = runs.map((run) => Number(run[figure].toPrecision(3))).sort((a, b) => a - b);
      return [figure, { median: values[values.length >> 1], min: values[0], max: values.at(-1) }];
    }),
  );
}

/** The geometric mean of some ratios, as a change in percent, with its 95% confidence interval. */
export function changeOf(ratios) {
  const logs = ratios.map(Math.log);
  const mean = logs.reduce((sum, log) => sum + log) / logs.length;
  const error = Math.sqrt(logs.reduce((sum, log) => sum + (log - mean) ** 2, 0) / (logs.length - 1) / logs.length);
  // This is close to Student's t from ten ratios on.
  const t95 = 1.96 + 2.7 / (logs.length - 1);
  const [change, low, high] = [0, -t95, t95].map((t) => (100 * Math.expm1(mean + t * error)).toFixed(1));
  return `${change}% (${low} to ${high})`;
}
