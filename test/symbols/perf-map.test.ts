import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { PerfMap } from '../../src/symbols/perf-map.js';
import { propertyRuns } from '../support/fuzz.js';

function growingMap() {
  let bytes = Buffer.alloc(0);
  const file = {
    size: 0,
    read: (offset, length) => bufferSource(bytes).read(offset, length),
    refresh() {
      file.size = bytes.length;
    },
  };
  const map = new PerfMap(file);
  const rewrite = (data) => {
    bytes = Buffer.from(data);
    map.update();
  };
  return { map, rewrite, append: (data) => rewrite(Buffer.concat([bytes, Buffer.from(data)])) };
}

test("jcmd's and Node's names become frames", () => {
  for (const [name, frame] of [
    ['int com.example.Cart.total(java.util.List, int[])', 'com.example.Cart.total'],
    ['void App$$Lambda$14/0x0000000800c01000.run()', 'App$$Lambda.run'],
    ['Lcom/example/Cart;::total', 'com.example.Cart.total'],
    ['Interpreter', 'Interpreter'],
    ['JS:*hot /srv/app.js:3:13', 'hot /srv/app.js:3:13'],
    ['a;b\x1b\r', 'a:b?'],
  ]) {
    const { map, append } = growingMap();
    append(`0x00007f0000001000 0x0000000000000020 ${name}\n`);
    assert.equal(map.lookup(0x7f000000101f), `${frame}_[j]`);
    assert.equal(map.lookup(0x7f0000001020), undefined);
  }
});

test('a file written anew is read anew, even when it is longer', () => {
  const { map, rewrite } = growingMap();
  rewrite('100 10 old\n');
  rewrite('200 10 new\n300 10 newer\n');
  assert.deepEqual([map.lookup(0x100), map.lookup(0x200)], [undefined, 'new_[j]']);
});

test('the newest line for an address wins, however the writes are split', () => {
  const entries = fc.array(fc.tuple(fc.nat(100), fc.nat(40)), { maxLength: 30 });
  fc.assert(
    fc.property(entries, fc.integer({ min: 1, max: 200 }), (ranges, step) => {
      const text = ranges.map(([start, size], id) => `${start.toString(16)} ${size.toString(16)} f${id}\n`).join('');
      const { map, append } = growingMap();
      for (let at = 0; at < text.length; at += step) append(text.slice(at, at + step));
      for (let address = 0; address < 145; address++) {
        const id = ranges.findLastIndex(([start, size]) => address >= start && address < start + size);
        assert.equal(map.lookup(address), id < 0 ? undefined : `f${id}_[j]`);
      }
    }),
    propertyRuns(),
  );
});

test('junk and endless lines cost only themselves', () => {
  const junk = fc.oneof(fc.uint8Array(), fc.stringMatching(/^[0-9a-fx \n]*$/), fc.constant('1 '.repeat(600_000)));
  fc.assert(
    fc.property(fc.array(junk, { maxLength: 3 }), (pieces) => {
      const { map, append } = growingMap();
      for (const piece of pieces) append(piece);
      append('\n1000 10 good\n');
      assert.equal(map.lookup(0x1008), 'good_[j]');
    }),
    propertyRuns(100),
  );
});

test('over its cap, a map keeps the newest entries', () => {
  const { map, append } = growingMap();
  append(Array.from({ length: 300_000 }, (_, id) => `${id.toString(16)}0 8 f${id}\n`).join(''));
  assert.deepEqual([map.lookup(0), map.lookup(299_999 * 16)], [undefined, 'f299999_[j]']);
  assert.ok(map.bytes <= 6_000_000);
});
