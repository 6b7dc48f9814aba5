import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { perfMapFrames } from '../../src/binary/symbols/perf-map.js';
import { propertyRuns } from '../support/fuzz.js';

function framesIn(pieces, ...addresses) {
  const bytes = Buffer.concat([pieces].flat().map((piece) => Buffer.from(piece)));
  return perfMapFrames(bufferSource(bytes), Float64Array.from(addresses));
}

test("jcmd's and Node's names become frames", () => {
  for (const [name, frame] of [
    ['int com.example.Cart.total(java.util.List, int[])', 'com.example.Cart.total'],
    ['void App$$Lambda$14/0x0000000800c01000.run()', 'App$$Lambda.run'],
    ['Lcom/example/Cart;::total', 'com.example.Cart.total'],
    ['Interpreter', 'Interpreter'],
    ['JS:*hot /srv/app.js:3:13', 'hot /srv/app.js:3:13'],
    ['a;b\x1b\r', 'a;b\x1b'],
  ]) {
    const line = `0x00007f0000001000 0x0000000000000020 ${name}\n`;
    assert.deepEqual(framesIn(line, 0x7f000000101f, 0x7f0000001020), [`${frame}`, undefined]);
  }
});

test('the newest whole line for an address wins', () => {
  const entries = fc.array(fc.tuple(fc.nat(100), fc.nat(40)), { maxLength: 30 });
  fc.assert(
    fc.property(entries, fc.nat(12), (ranges, unfinished) => {
      const text = ranges.map(([start, size], id) => `${start.toString(16)} ${size.toString(16)} f${id}\n`).join('');
      const frames = framesIn([text, '0 100 cut_short'.slice(0, unfinished)], ...Array(145).keys());
      for (let address = 0; address < 145; address++) {
        const id = ranges.findLastIndex(([start, size]) => address >= start && address < start + size);
        assert.equal(frames[address], id < 0 ? undefined : `f${id}`);
      }
    }),
    propertyRuns(),
  );
});

test('junk and endless lines cost only themselves', () => {
  const junk = fc.oneof(fc.uint8Array(), fc.stringMatching(/^[0-9a-fx \n]*$/), fc.constant('1 '.repeat(600_000)));
  fc.assert(
    fc.property(fc.array(junk, { maxLength: 3 }), (pieces) => {
      assert.deepEqual(framesIn(['f0000000000 10 first\n', ...pieces, '\n1000 10 good\n'], 0x1008, 0xf0000000001), [
        'good',
        'first',
      ]);
    }),
    propertyRuns(100),
  );
});

test('a long map is read whole, across the pieces that it is read in', () => {
  const ids = [...Array(100_000).keys()];
  const text = ids.map((id) => `${id.toString(16)}0 8 f${id}\n`).join('');
  const frames = perfMapFrames(
    bufferSource(Buffer.from(text)),
    Float64Array.from(ids, (id) => id * 16),
  );
  assert.ok(frames.every((frame, id) => frame === `f${id}`));
});
