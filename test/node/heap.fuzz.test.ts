import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { FormatError, unlessMalformed } from '../../src/base/errors.js';
import { Heap } from '../../src/runtimes/v8/heap.js';
import { instructionStarts, positionsIn } from '../../src/runtimes/v8/positions.js';
import { SCRIPT, Script } from '../../src/runtimes/v8/scripts.js';
import { propertyRuns } from '../support/fuzz.js';
import { collectGarbage } from '../support/garbage.js';

const TYPES = { oneByte: 40, twoByte: 32, cons: 33, sliced: 35, thin: 37 };

/** Writes a string of any shape, and returns its address and its text. */
function writeString(memory, shape, next = { at: 4096 }) {
  const add = (type, length, ...words) => {
    const at = next.at;
    next.at += 128;
    memory.writeUInt16LE(TYPES[type], 32 * TYPES[type] + 12);
    memory.writeUInt32LE(32 * TYPES[type] + 1, at);
    memory.writeUInt32LE(length, at + 12);
    for (const [index, word] of words.entries()) memory.writeBigUInt64LE(BigInt(word), at + 16 + 8 * index);
    return at;
  };
  if (typeof shape === 'string') {
    const isWide = /[^\0-\xff]/.test(shape);
    const at = add(isWide ? 'twoByte' : 'oneByte', shape.length);
    memory.write(shape, at + 16, isWide ? 'utf16le' : 'latin1');
    return { at, text: shape };
  }
  const [first, second] = shape.parts.map((part) => writeString(memory, part, next));
  const from = Math.min(shape.from, first.text.length);
  const [text, word] = {
    cons: [first.text + second.text, second.at + 1],
    sliced: [first.text.slice(from), from * 2 ** 32],
    thin: [first.text, 0],
  }[shape.type];
  return { at: add(shape.type, text.length, first.at + 1, word), text };
}

const { shape: shapes } = fc.letrec((tie) => ({
  shape: fc.oneof(
    { maxDepth: 5 },
    fc.string({ unit: 'binary', maxLength: 20 }),
    fc.record({
      type: fc.constantFrom('cons', 'sliced', 'thin'),
      from: fc.nat(9),
      parts: fc.tuple(tie('shape'), tie('shape')),
    }),
  ),
}));

test('a script whose text is being moved is not taken for one without a text', () => {
  const [memory, script] = [Buffer.alloc(16384), 8192];
  const { at } = writeString(memory, 'one\ntwo');
  memory.writeUInt32LE(at + 1, script + SCRIPT.source);
  const read = () => new Script(new Heap(bufferSource(memory)), script, 96);
  assert.equal(read().placeAt(5).line, 2);
  // Where its map was, the collector leaves its new address.
  memory.writeUInt32LE(12288, at);
  assert.throws(read, FormatError);
});

test("a script's text is let go, and is read again for a function that is new", async () => {
  const [memory, address, text] = [Buffer.alloc(16384), 8192, 'class Cart { add(x) {} sum(y) {} pay(z) {} }'];
  const { at } = writeString(memory, text);
  memory.writeUInt32LE(at + 1, address + SCRIPT.source);
  const script = new Script(new Heap(bufferSource(memory)), address, 96);
  const nameOf = (name) => script.nameOf(new Heap(bufferSource(memory)), name, text.indexOf(name) + name.length);
  const collect = () => new Promise(setImmediate).then(collectGarbage);
  assert.equal(nameOf('add'), 'Cart.add');
  await collect();
  assert.equal(nameOf('sum'), 'Cart.sum');
  await collect();
  memory.writeUInt32LE(0, address + SCRIPT.source);
  assert.equal(nameOf('add'), 'Cart.add');
  assert.throws(() => nameOf('pay'), FormatError);
});

test('a string of any shape is read back, and a damaged one ends', () => {
  const edits = fc.array(fc.tuple(fc.nat(2047), fc.nat(255)), { maxLength: 30 });
  const property = fc.property(shapes, edits, (shape, changes) => {
    const memory = Buffer.alloc(16384);
    const { at, text } = writeString(memory, shape);
    assert.equal(new Heap(bufferSource(memory)).text(at, 4096), text);
    for (const [place, value] of changes) memory[4096 + place] = value;
    assert.ok((unlessMalformed(() => new Heap(bufferSource(memory)).text(at, 100)) ?? '').length <= 100);
  });
  fc.assert(property, propertyRuns());
});

test('any table of positions ascends', () => {
  const property = fc.property(fc.uint8Array(), fc.uint8Array(), fc.boolean(), (table, code, hasFlags) => {
    const offsets = unlessMalformed(() => positionsIn(Buffer.from(table), hasFlags).map(({ from }) => from)) ?? [];
    const starts = unlessMalformed(() =>
      instructionStarts(Buffer.from(table), Buffer.from(code), new Uint8Array(90).fill(2)),
    );
    for (const list of [offsets, [...(starts?.values() ?? [])]])
      assert.deepEqual(
        list,
        list.toSorted((a, b) => a - b),
      );
  });
  fc.assert(property, propertyRuns());
});
