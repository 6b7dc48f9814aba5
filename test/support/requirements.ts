import { spawnSync } from 'node:child_process';
import { test } from 'node:test';

/** Test options that skip with the reason when a requirement is unmet. Under CI=true that is a failure. */
export function needs(met, reason) {
  if (met) return {};
  if (process.env.CI === 'true') throw new Error(`CI may not skip this test: ${reason}`);
  return { skip: reason };
}

export const isRoot = process.getuid?.() === 0;

export function hasProgram(name) {
  return spawnSync('sh', ['-c', 'command -v "$0"', name]).status === 0;
}

export function needsPrograms(...names) {
  const missing = names.filter((name) => !hasProgram(name));
  return needs(missing.length === 0, `needs ${missing.join(', ')} on the PATH; see docs/testing.md`);
}

/** For tests that load BPF, and the programs they also use. */
export function needsKernel(...programs) {
  return { ...needsPrograms(...programs), ...needs(isRoot, 'loading BPF needs root') };
}

/** Of the variants of one test, `npm test` runs those that are picked, and `npm run test:all` every one. */
export const variants = (all, isPicked) => (process.env.STACKPROBE_TEST_ALL ? all : all.filter(isPicked));

/** A test that only `npm run test:all` runs. The other commands report it as skipped. */
export const slowTest = process.env.STACKPROBE_TEST_ALL
  ? test
  : (name) => test(name, { skip: 'it is in npm run test:all' });
