import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { shaped } from '../../src/analysis/shape.js';
import { sliced } from '../../src/analysis/slice.js';
import { FormatError } from '../../src/base/errors.js';
import { readPprof } from '../../src/formats/foreign/pprof.js';
import { encodePprof } from '../../src/formats/pprof.js';
import { profileOf } from '../../src/profile/aggregation.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { fromPortable, toPortable } from '../../src/render/portable.js';
import { StackDecoder } from '../../src/store/stack-decoder.js';
import { StackEncoder } from '../../src/store/stack-encoder.js';
import { encodeFolded } from '../support/folded.js';
import { propertyRuns } from '../support/fuzz.js';
import { captured, DB, stackOf, WEB } from '../support/profiles.js';

const START = 1_772_000_000_000;
const own = { module: '/srv/app', buildId: 'abcd' };
const frame = fc.constantFrom(
  { ...own, name: 'main', file: '/src/app.c', line: 3 },
  { ...own, name: 'größe;<b>', file: '/src/size.h', line: 9, address: 0x1200, isInlined: true },
  { ...own, kind: 'unnamed', name: 'app+0x40', address: 0x44 },
  { kind: 'python', name: 'Cart.total', file: '/srv/shop/cart.py', line: 42 },
  { kind: 'java', name: 'shop.Cart.total', file: 'Cart.java', line: 7 },
  'read_[k]',
);
const runner = fc.record({
  process: fc.constantFrom(WEB, DB),
  user: fc.array(frame, { minLength: 1, maxLength: 5 }).map((frames) => stackOf(...frames)),
});
const sample = fc
  .tuple(runner, runner, fc.nat(8), fc.integer({ min: 1, max: 2000 }))
  .map(([waiter, waker, second, ms]) => ({
    ...waiter,
    weight: 1000 * ms,
    moments: [START + 1000 * second, Math.min(ms, 1000), START + 1000 * second + 1000, Math.max(0, ms - 1000)],
    longWaits: [
      { fromMs: START + 1000 * second, untilMs: START + 1000 * second + ms, threadId: 1, wakerThreadId: 2, waker },
    ],
  }));
const profiles = fc.array(sample, { minLength: 1 }).map((samples) => captured('offcpu', START, 10_000, samples));
const textOf = (profile, shape = { lines: true }) => encodeFolded(shaped(profile, shape).tree).toString();
const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });

function survives(bytes, edits, read) {
  for (const [at, byte] of edits) bytes[at % bytes.length] = byte;
  try {
    read(bytes);
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
  }
}

test('pprof gives back the frames, lines, counts and labels that went in', () => {
  const property = fc.property(profiles, (profile) => {
    const back = readPprof(gunzipSync(encodePprof(profile)));
    for (const shape of [{ lines: true }, { frames: 'own', group: 'service' }])
      assert.equal(textOf(back, shape), textOf(profile, shape));
    assert.deepEqual(
      [back.kind, back.host, back.span, back.accounting.samples],
      ['offcpu', 'test-host', profile.span, profile.accounting.samples],
    );
  });
  fc.assert(property, propertyRuns());
});

test('damaged pprof is a profile or a FormatError', () => {
  const read = (bytes) =>
    assert.ok(Number.isFinite(shaped(readPprof(bytes), { frames: 'own', lines: true }).tree.total));
  fc.assert(
    fc.property(profiles, damage, (profile, edits) => survives(gunzipSync(encodePprof(profile)), edits, read)),
    propertyRuns(1000),
  );
});

test('stored times and a saved page give the same seconds and wakers, and the seconds add up', () => {
  const property = fc.property(profiles, fc.nat(10), (profile, second) => {
    const halves = [
      { fromMs: START, untilMs: START + 1000 * second },
      { fromMs: START + 1000 * second, untilMs: START + 10_000 },
    ];
    const body = new StackEncoder(profile.window).encode(profile);
    const stored = profileOf({ ...profile, ...new StackDecoder(new FrameTable(), true).decode(body) });
    const shown = (subject) => halves.map((half) => textOf(sliced(subject, half), { lines: true, wakers: true }));
    assert.deepEqual(shown(fromPortable(JSON.parse(JSON.stringify(toPortable(profile))))), shown(profile));
    const [first, last] = halves.map((half) => sliced(stored, half).tree.total);
    assert.equal(first + last, profile.tree.total);
    assert.deepEqual(shown(stored), shown(profile));
  });
  fc.assert(property, propertyRuns());
});

test('pprof keeps the weights that were grafted and resampled, which its stacks do not show', () => {
  const profile = captured('oncpu', START, 30_000, [{ process: WEB, user: stackOf('main'), weight: 1000 }]);
  const accounting = { ...profile.accounting, grafted: 333, resampled: 20 };
  const read = readPprof(gunzipSync(encodePprof({ ...profile, accounting })));
  assert.deepEqual([read.accounting.grafted, read.accounting.resampled, read.host], [333, 20, 'test-host']);
});
