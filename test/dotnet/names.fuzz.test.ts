import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { Metadata } from '../../src/runtimes/dotnet/metadata.js';
import { readableName } from '../../src/runtimes/dotnet/names.js';
import { entriesOf, methodOfFunction } from '../../src/runtimes/dotnet/ready-to-run.js';
import { propertyRuns } from '../support/fuzz.js';

const [TABLES, STRINGS] = [128, 2048];

/** Metadata that has only types in the namespace `Shop`, and their methods. */
function metadataOf(types) {
  const bytes = Buffer.alloc(8192);
  let stringsEnd = STRINGS + 1;
  const text = (name) => {
    const offset = stringsEnd - STRINGS;
    stringsEnd += bytes.write(name, stringsEnd) + 1;
    return offset;
  };
  const methods = types.flatMap(([, names]) => names);
  const firstOf = (index) => 1 + types.slice(0, index).flatMap(([, names]) => names).length;
  const halves = [
    ...[0, 0, 0, 0, (1 << 2) | (1 << 6), 0, 0, 0, 0, 0, 0, 0, types.length, 0, methods.length, 0],
    ...types.flatMap(([name], index) => [0, 0, text(name), text('Shop'), 0, 1, firstOf(index)]),
    ...methods.flatMap((name) => [0, 0, 0, 0, text(name), 0, 1]),
  ];
  bytes.write('BSJB');
  bytes.writeUInt16LE(2, 18);
  for (const [at, offset, name] of [
    [20, TABLES, '#~'],
    [32, STRINGS, '#Strings'],
  ]) {
    bytes.set(Buffer.from(Uint32Array.of(offset, 4096).buffer), at);
    bytes.write(name, at + 8);
  }
  bytes.set(Buffer.from(Uint16Array.from(halves).buffer), TABLES);
  return bytes;
}

const word = fc.stringMatching(/^[A-Z]\w{0,12}$/);
const types = fc.array(fc.tuple(word, fc.array(word, { maxLength: 5 })), { minLength: 1, maxLength: 8 });

test('each method gets its own type, and damaged metadata gives a name or a format error', () => {
  const edits = fc.array(fc.tuple(fc.nat(400), fc.nat(255)), { maxLength: 12 });
  const property = fc.property(types, edits, (all, changes) => {
    const bytes = metadataOf(all);
    const nameOf = (row) => readableName(new Metadata(bufferSource(bytes), 0).method(row));
    const names = all.flatMap(([type, methods]) => methods.map((method) => `Shop.${type}.${method}`));
    assert.deepEqual(
      names.map((_, index) => nameOf(index + 1)),
      names,
    );
    for (const [at, value] of changes) bytes[at] = value;
    assert.ok((unlessMalformed(() => nameOf(1)) ?? '').length < 40_000);
  });
  fc.assert(property, propertyRuns());
});

test("any bytes as a precompiled image's tables give one of its methods, or none", () => {
  const metadata = new Metadata(bufferSource(metadataOf([['Cart', ['Total', 'Price']]])), 0);
  const small = fc.uint8Array({ max: 40, maxLength: 80 });
  const property = fc.property(fc.oneof(small, fc.uint8Array()), small, fc.nat(9), (methods, instances, index) => {
    const image = { metadata, section: (type) => Buffer.from({ 103: methods, 109: instances }[type] ?? []) };
    const found = unlessMalformed(() => methodOfFunction(image, entriesOf(image), index));
    assert.ok([undefined, 'Total', 'Price'].includes(found?.method));
  });
  fc.assert(property, propertyRuns(500));
});

test("the compiler's numbers do not reach a name", () => {
  const property = fc.property(fc.nat(999), (number) => {
    const names = [
      [['Shop.Cart', `<>c__DisplayClass${number}_0`], `<Total>b__${number}_1`],
      [['Shop.Cart`2', `<Total>d__${number}`], 'MoveNext'],
      [['Shop.Cart'], `<Total>g__Count|${number}_0`],
      [['Program', '<<Main>$>d__0'], 'MoveNext'],
    ].map(([types, method]) => readableName({ types, method }));
    const expected = ['Shop.Cart.Total.lambda1', 'Shop.Cart<T1,T2>.Total', 'Shop.Cart.Total.Count', 'Program.Main'];
    assert.deepEqual(names, expected);
  });
  fc.assert(property, propertyRuns(20));
});
