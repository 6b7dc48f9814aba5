import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ReaderLifetime } from '../../src/reader/reader-lifetime.js';

/** When a reader ends that takes 500 ms over its first request, and 1 ms over one in each of the next nine seconds. */
function endAfterTrickle(megabytes, lingers, hasOpener = false) {
  const lifetime = new ReaderLifetime(0, lingers);
  for (let second = 0; second < 10; second++) {
    lifetime.answered(1000 * second, { cpuMs: 500 + second, privateBytes: megabytes << 20 });
  }
  return lifetime.idleDeadlineMs(hasOpener);
}

test('a trickle of small requests keeps a small reader, and not a large one', () => {
  assert.equal(endAfterTrickle(25, false), 19_000);
  assert.equal(endAfterTrickle(100, false), 10_000);
});

test('only a small reader without an opener lingers', () => {
  assert.equal(endAfterTrickle(25, true), 109_000);
  assert.equal(endAfterTrickle(25, true, true), 19_000);
  assert.equal(endAfterTrickle(100, true), 10_000);
});

test('an opener is needed for ten seconds after its last file, however busy its reader is', () => {
  const lifetime = new ReaderLifetime(0, true);
  const needs = [0, 1, 1, 1, 2].map((openings, index) => {
    lifetime.answered(6000 * index, { cpuMs: 100 * index, privateBytes: 0, openings });
    return lifetime.needsOpener;
  });
  assert.deepEqual(needs, [false, true, true, false, true]);
});
