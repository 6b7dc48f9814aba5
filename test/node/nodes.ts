import assert from 'node:assert/strict';
import { join } from 'node:path';
import { WORKLOADS } from '../support/recording.js';

/** This Node, or those that STACKPROBE_TEST_NODES lists, with colons between. */
export const NODES = (process.env.STACKPROBE_TEST_NODES ?? process.execPath).split(':');
export const SHOP = join(WORKLOADS, 'shop.cjs');

const js = (name) => `;${name} \\(workloads/shop\\.cjs\\)_\\[js\\]`;
/** These functions of shop.cjs, each called by the one before. */
export const calls = (...names) => names.map(js).join('');
export const WHOLE_SHARES = new RegExp(`^(?!.*\\[(truncated|unknown)\\]).*;_start;.*${calls('main')}(;|$)`);

/** For the way `churn`. Returns how many of its functions were seen. */
export function assertNoneMisnamed(stacks) {
  const seen = new Set();
  for (const { stack } of stacks.matching(/;(outer|inner)_/)) {
    const [number, ...others] = new Set(stack.match(/(?<=(outer|inner|made)_)\d+/g));
    assert.ok(others.length === 0 && !new RegExp(`;lane[^${number % 3}] `).test(stack), stack);
    seen.add(number);
  }
  return seen.size;
}
