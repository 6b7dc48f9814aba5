import { execFileSync } from 'node:child_process';
import { STACKPROBE } from '../support/cli.js';

const PROGRAMS = ['java', 'python3', 'node', 'redis-server', 'postgres'];

/** For each program in a store, in percent of its weight: the stacks that are whole, and those that end in a name. */
export function sharesIn(folder) {
  const shares = PROGRAMS.flatMap((program) => {
    const filter = ['--comm', program, ...(program === 'node' ? ['--comm', 'verdaccio', '--comm', 'MainThread'] : [])];
    const services = program === 'node' ? ['--service', 'verdaccio', '--service', 'bin.js'] : [];
    const args = [STACKPROBE[1], 'top', '--json', '-n', '1', '--output-dir', folder, ...filter, ...services];
    const { total, lost, truncated, unnamed } = JSON.parse(execFileSync(STACKPROBE[0], args, { stdio: 'pipe' }));
    const percentWithout = (weight) => (100 * (1 - weight / total)).toFixed(2);
    return total > 0 ? [[program, { whole: percentWithout(lost + truncated), named: percentWithout(unnamed) }]] : [];
  });
  return Object.fromEntries(shares);
}
