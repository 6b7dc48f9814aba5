import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { FormatError } from '../../src/base/errors.js';
import { shortPath, spell } from '../../src/profile/frames.js';
import { layoutOf } from '../../src/runtimes/python/layout.js';
import { hashOfText, readPythonCode } from '../../src/runtimes/python/python-code.js';
import { UnsupportedRuntime } from '../../src/runtimes/runtime.js';
import { propertyRuns } from '../support/fuzz.js';

const LAYOUT = layoutOf(12, bufferSource(Buffer.alloc(0)), 0);
const [CODE_AT, NAME_AT, FILE_AT] = [0, 256, 1024];

/** Writes a compact `str` in the narrowest form that holds it, as CPython does, and returns its hash. */
function writeText(memory, at, text) {
  const codePoints = [...text].map((character) => character.codePointAt(0));
  const widest = Math.max(0, ...codePoints);
  const Characters = widest < 256 ? Uint8Array : widest < 65536 ? Uint16Array : Uint32Array;
  const bytes = Buffer.from(Characters.from(codePoints).buffer);
  memory.writeUInt32LE(codePoints.length, at + LAYOUT.stringLength);
  memory.writeUInt32LE(
    (Characters.BYTES_PER_ELEMENT | 8 | (widest < 128 ? 16 : 0)) << 2,
    at + LAYOUT.stringLength + 16,
  );
  bytes.copy(memory, at + (widest < 128 ? LAYOUT.asciiData : LAYOUT.compactData));
  return hashOfText(bytes);
}

function codeObject(name, file) {
  const memory = Buffer.alloc(2048);
  memory.writeUInt32LE(NAME_AT, CODE_AT + LAYOUT.codeName);
  memory.writeUInt32LE(FILE_AT, CODE_AT + LAYOUT.codeFilename);
  const [nameHash, fileHash] = [writeText(memory, NAME_AT, name), writeText(memory, FILE_AT, file)];
  return { memory, frame: { type: 4, where: CODE_AT, offset: nameHash, check: (nameHash ^ fileHash) & (2 ** 28 - 1) } };
}

function namesIn(memory, frame) {
  try {
    return readPythonCode(LAYOUT, bufferSource(memory), frame)?.functions.map((row) => spell(row)) ?? [];
  } catch (error) {
    if (error instanceof FormatError) return [];
    throw error;
  }
}

test('any name is read back as one frame of text', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 100 }), (name) => {
      const { memory, frame } = codeObject(name, '/srv/shop/cart.py');
      const expected = name.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029\ufffe\uffff]/gu, '?').replaceAll(';', ':');
      assert.deepEqual(namesIn(memory, frame), [`${expected} (shop/cart.py)_[p]`]);
    }),
    propertyRuns(),
  );
});

test('changed memory gives the right name or none', () => {
  const place = fc.oneof(
    ...[CODE_AT + 112, NAME_AT + 16, FILE_AT + 16].map((min) => fc.integer({ min, max: min + 48 })),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(place, fc.nat(255)), { maxLength: 6 }), (changes) => {
      const { memory, frame } = codeObject('Cart.total', '/srv/shop/cart.py');
      for (const [at, byte] of changes) memory[at] = byte;
      assert.match(namesIn(memory, frame).join(), /^(Cart\.total \(shop\/cart\.py\)_\[p\])?$/);
    }),
    propertyRuns(2000),
  );
});

test('any table of offsets is refused, or keeps the walker within its buffer', () => {
  const words = fc.array(fc.oneof(fc.nat(280), fc.nat()), { minLength: 80, maxLength: 80 });
  fc.assert(
    fc.property(fc.constantFrom(13, 14), words, (minor, values) => {
      const offsets = Buffer.from(BigUint64Array.from(values, BigInt).buffer);
      const table = Buffer.concat([Buffer.from('xdebugpy'), offsets], 4096);
      try {
        assert.ok(layoutOf(minor, bufferSource(table), 0).frameBytes < 256);
      } catch (error) {
        assert.ok(error instanceof UnsupportedRuntime, error);
      }
    }),
    propertyRuns(),
  );
});

test('a path is cut down to its module, or to the file and its folder', () => {
  for (const [path, short] of [
    ['/venv/lib/python3.12/site-packages/django/db/query.py', 'django/db/query.py'],
    ['/usr/lib/python3.11/json/encoder.py', 'json/encoder.py'],
    ['/srv/app/shop/cart.py', 'shop/cart.py'],
    ['<frozen os>', '<frozen os>'],
  ]) {
    assert.equal(shortPath(path), short);
  }
});
