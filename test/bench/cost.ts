import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { ISOLATED } from '../support/cli.js';
import { installLoads, LOADS } from './real-loads.js';

/** Runs one of the benchmark's programs where it sees no process and no network but its own, and gives what it prints. */
export function runIsolated(program, options) {
  installLoads();
  const script = ['--import', 'tsx', join(import.meta.dirname, program), JSON.stringify(options)];
  const command = [...ISOLATED.slice(1), '--net', process.execPath, ...script];
  return JSON.parse(execFileSync(ISOLATED[0], command, { stdio: ['ignore', 'pipe', 'inherit'] }));
}

const ratiosOf = (ours, theirs) => ({
  totalCpu: ours.steady.totalCpuPercent / theirs.steady.totalCpuPercent,
  ownCpuToUserCpu: ours.steady.ownCpuPercent / theirs.steady.userCpuPercent,
  totalMemory: ours.steady.totalMb / theirs.steady.totalMb,
  peakMemory:
    Math.max(ours.start.peakPrivateMb, ours.steady.peakPrivateMb) /
    Math.max(theirs.start.peakPrivateMb, theirs.steady.peakPrivateMb),
  startCpu: ours.start.cpuSeconds / theirs.start.cpuSeconds,
  restartCpu: ours.restart && ours.restart.cpuSeconds / theirs.restart.cpuSeconds,
});

/** The service with default settings and uploads on, beside OpenTelemetry's profiler, on each load. */
export function benchmarkCost({ load: chosen, runs, ...options }) {
  const measured = (chosen ? [chosen] : Object.keys(LOADS)).map((load) => {
    const { otel, ...ours } = runIsolated('side-by-side.ts', { ...options, load, windows: runs });
    for (const figures of otel ? Object.values(ours) : []) figures.toOtel = ratiosOf(figures, otel);
    return [load, { ...ours, otel }];
  });
  return Object.fromEntries(measured);
}

/** Two services at once on the tuned load, at the sample rates of 128 busy cores and of a tenth of that. */
export function benchmarkScale({ runs, node }) {
  const measured = runIsolated('side-by-side.ts', { load: 'tuned', cores: [12.8, 128], node, windows: runs });
  const [tenth, full] = Object.values(measured).map(({ steady }) => steady.userCpuPercent);
  return { ...measured, cpuOfTenTimesTheSamples: full / tenth };
}
