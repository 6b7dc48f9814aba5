import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { ISOLATED, STACKPROBE, scratch } from '../support/cli.js';
import { configFile, WORKLOADS } from '../support/recording.js';

const SECONDS = 25;

/** How much of two compilers is cut, when they run again and again from the start of a service whose cache is empty. */
export function benchmarkCompilers({ node = process.execPath }) {
  const cwd = scratch();
  const script = `"$@" & service=$!
    while :; do rustc -O ${join(WORKLOADS, 'cart.rs')}; done &
    while :; do g++ -O2 ${join(WORKLOADS, 'shapes.cpp')}; done &
    sleep ${SECONDS}; kill $service; wait $service`;
  const service = [node, STACKPROBE[1], 'run', '-c', configFile(''), '--output-dir', cwd];
  const env = { ...process.env, STACKPROBE_CACHE_DIR: scratch() };
  execFileSync(ISOLATED[0], [...ISOLATED.slice(1), 'sh', '-c', script, 'sh', ...service], { cwd, env, stdio: 'pipe' });
  const sharesOf = (comm) => {
    const top = [STACKPROBE[1], 'top', '--json', '-n', '1', '--output-dir', cwd, '--comm', comm];
    const { total, lost, truncated, grafted } = JSON.parse(execFileSync(node, top, { stdio: 'pipe' }));
    return { cpuSeconds: total / 1e6, cutPercent: (100 * (lost + truncated + grafted)) / total };
  };
  return { rustc: sharesOf('rustc'), cc1plus: sharesOf('cc1plus') };
}
