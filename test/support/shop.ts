// The `shop` workloads do the same things in each language. These are the checks that they have in common.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { record, recordWork, startWorkload } from './recording.js';

/** Those that an environment variable lists, with colons between, or else the usual ones. */
export const listed = (variable, ...usual) => process.env[variable]?.split(':') ?? usual;

export const hotLineOf = (path) =>
  readFileSync(path, 'utf8')
    .split(/(?:#|\/\/) hot/)[0]
    .split('\n').length;

/** Records a program that is already running, and then ends it. */
export async function profile(t, command, args = [], { environment, ...options } = {}) {
  const { pid, child } = await startWorkload(t, command, { env: { ...process.env, ...environment } });
  await sleep(300);
  const stacks = await record(['--frequency', 2000, '--duration', 1, '--pid', pid, ...args], options);
  child.kill('SIGKILL');
  return Object.assign(stacks, { pid });
}

/** The same for the way `churn`, by its CPU time. It yields to the readers, which must get there before its code is gone. */
export async function profileChurn(t, command) {
  const { pid, child } = await startWorkload(t, ['nice', '-n', '5', ...command]);
  return recordWork(pid, 2.5, ['--frequency', 2000]).finally(() => child.kill('SIGKILL'));
}

/** `partOf` gives the pattern for `sixty`, `thirty` or `ten`. Shares are of the three together. */
export function assertSplit(t, stacks, whole, partOf) {
  const percent = stacks.assertShare(whole, 98);
  const weights = ['sixty', 'thirty', 'ten'].map((name) => stacks.weight(new RegExp(partOf(name))));
  const shares = weights.map((weight) => (100 * weight) / (weights[0] + weights[1] + weights[2]));
  t.diagnostic(`${percent.toFixed(1)}% whole; ${shares.map((share) => share.toFixed(1))}`);
  for (const [index, expected] of [60, 30, 10].entries())
    assert.ok(Math.abs(shares[index] - expected) <= 5, `${shares}`);
}

/** For the way `churn`. Returns how many of its functions were seen. */
export function assertNoneMisnamed(stacks) {
  const seen = new Set();
  for (const { stack } of stacks.matching(/(outer|inner)_\d/)) {
    const [number, ...others] = new Set(stack.match(/(?<=(outer|inner|made)_)\d+/g));
    assert.ok(others.length === 0 && !new RegExp(`\\blane[^${number % 3}]`, 'i').test(stack), stack);
    seen.add(number);
  }
  return seen.size;
}

/** The same for shop.py, whose functions have other names. */
export function assertNoPythonMisnamed(stacks) {
  const seen = new Set();
  for (const { stack } of stacks.matching(/generated_method.*;(odd|even) /)) {
    const [, number, fileNumber, callee] = /;generated_method_(\d+) \(made(\d+)\.py\).*;(odd|even) /.exec(stack);
    assert.deepEqual([fileNumber, callee], [number, number % 2 ? 'odd' : 'even'], stack);
    seen.add(number);
  }
  return seen.size;
}
