import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ReaderLifetime } from '../../src/reader/reader-lifetime.js';
import { Readers } from '../../src/reader/readers.js';

/** When a reader ends that takes 500 ms over its first request, and 1 ms over one in each of the next nine seconds. */
function endAfterTrickle(megabytes, lingers) {
  const lifetime = new ReaderLifetime(0);
  for (let second = 0; second < 10; second++) {
    lifetime.answered(1000 * second, { cpuMs: 500 + second, privateBytes: megabytes << 20 });
  }
  return lifetime.idleDeadlineMs(lingers);
}

test('a trickle of small requests keeps a small reader, and not a large one', () => {
  assert.equal(endAfterTrickle(25, false), 19_000);
  assert.equal(endAfterTrickle(100, false), 10_000);
});

test('only a small reader lingers', () => {
  assert.equal(endAfterTrickle(25, true), 109_000);
  assert.equal(endAfterTrickle(100, true), 10_000);
});

test('an opener is needed for ten seconds after its last file, however busy its reader is', () => {
  const lifetime = new ReaderLifetime(0);
  const needs = [0, 1, 1, 1, 2].map((openings, index) => {
    lifetime.answered(6000 * index, { cpuMs: 100 * index, privateBytes: 0, openings });
    return lifetime.needsOpener;
  });
  assert.deepEqual(needs, [false, true, true, false, true]);
});

test('a reader that is soon needed again lingers, but never beside another, nor with an opener', async (t) => {
  const readers = new Readers();
  t.after(() => readers.close());
  const now = performance.now.bind(performance);
  let skippedMs = 0;
  t.mock.method(performance, 'now', () => now() + skippedMs);
  // These requests lack their targets and fail, but each sort is still sent to a reader of its own.
  const ask = (name, pace) => assert.rejects(readers.ask(name, {}, { uid: 0, source: name, pace }));
  const living = () => [...readers.readers].filter(({ state }) => state === 'ready');
  const livingAfter = (seconds) => {
    skippedMs += 1000 * seconds;
    readers.check();
    return living().length;
  };

  await ask('code');
  assert.equal(livingAfter(11), 0);
  await ask('code');
  assert.equal(livingAfter(11), 1);
  await ask('table', 'long');
  await ask('code');
  assert.equal(livingAfter(0), 2);
  assert.equal(livingAfter(11), 1);
  assert.equal(livingAfter(100), 0);

  await ask('code');
  assert.equal(livingAfter(11), 1);
  t.mock.getter(living()[0].process, 'hasOpener', () => true);
  assert.equal(livingAfter(0), 0);
});
