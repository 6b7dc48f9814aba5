import assert from 'node:assert/strict';
import { test } from 'node:test';
import { transformSync } from 'esbuild';
import fc from 'fast-check';
import { log } from '../../src/base/log.js';
import { FunctionNames } from '../../src/runtimes/v8/function-names.js';
import { sourceMapAt } from '../../src/runtimes/v8/source-maps.js';
import { propertyRuns } from '../support/fuzz.js';

const nameIn = (source, name = 'total') => new FunctionNames(source).of(source, name, source.indexOf('(x'));

function mapOf(text, map) {
  const lineStarts = Uint32Array.from([0, ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1)]);
  return sourceMapAt('a.js.map', { path: '/app/a.js', text, lineStarts }, () => Buffer.from(map));
}

test('a method gets its own class, whatever text comes before it', () => {
  const noise = fc.array(
    fc.constantFrom(
      'a() { return /[}]/ }',
      'b() { class Inner { c() {} } }',
      'static Late = class extends Error {};',
      '// } The class of {\n',
      'd = "{";',
      'e() { return `}` }',
    ),
    { maxLength: 8 },
  );
  const headers = fc.constantFrom(
    'class Cart',
    'class Cart // Append only.\n',
    'class Cart extends styled(Base, { wide: true })',
    'const Cart = class extends a.B',
    'var Cart = class _Cart',
    'module.exports = class Cart',
    'let Cart = Cart_1 = class Cart',
    'models = { Cart: class',
  );
  const members = fc.constantFrom('total(x) {}', 'static async *total(x) {}', 'total = (x) => {};');
  const property = fc.property(noise, headers, members, (before, header, member) => {
    const source = `${header} { ${before.join('\n')} ${member} } const other = { total(y) {} }`;
    const names = new FunctionNames(source);
    assert.deepEqual(
      ['(x', '(y'].map((text) => names.of(source, 'total', source.indexOf(text))),
      ['Cart.total', 'total'],
    );
  });
  fc.assert(property, propertyRuns());
});

test('the methods of a long class are named in any order, and its text is read only a few times over', () => {
  const source = `class Cart { ${Array.from({ length: 2000 }, (_, n) => `m${n}(x${n}) { return \`{\` }`).join('\n')} }`;
  const order = fc.shuffledSubarray([...Array(2000).keys()], { minLength: 1, maxLength: 50 });
  const property = fc.property(order, fc.boolean(), (methods, isAscending) => {
    const names = new FunctionNames(source);
    let read = 0;
    const counted = {
      slice(from, end) {
        read += end - from;
        return source.slice(from, end);
      },
    };
    for (const n of isAscending ? methods.toSorted((a, b) => a - b) : methods)
      assert.equal(names.of(counted, `m${n}`, source.indexOf(`(x${n})`)), `Cart.m${n}`);
    assert.ok(read < 5 * source.length, `${read} characters were read`);
  });
  fc.assert(property, propertyRuns());
});

test('a class with no name of its own is not given that of another thing', () => {
  for (const header of ['module.exports = class', 'x = isOld ? Legacy : class', 'return class'])
    assert.equal(nameIn(`${header} { total(x) {} }`), 'total');
  assert.equal(nameIn('class Cart { get total(x) {} }', 'get total'), 'Cart.get total');
});

// A search that takes the square of a word's length would not end within the test runner's time limit.
test('a class is found after a word, or a run of spaces, of four million characters', () => {
  for (const filler of ['A'.repeat(4e6), `class${' '.repeat(4e6)}`, `a =${' '.repeat(4e6)}`])
    assert.equal(nameIn(`/* ${filler} */ class Cart { total(x) {} }`), 'Cart.total');
});

const SOURCE = `class Ledger {
  constructor(opening) { this.balance = opening; }
  post(amount) { return this.balance + amount; }
}
function priceCart(items) { return items.length * 31; }
const addTax = (price, rate) => price * rate;
console.log(new Ledger(1), Ledger, priceCart, priceCart, addTax, addTax);
`;
const built = (source, minify) =>
  transformSync(source, { sourcemap: true, sourcefile: 'shop.js', format: 'iife', minify });

test('a minified function has the name and the line of its source', () => {
  const { code, map } = built(SOURCE, true);
  const [sourceMap, [, owner]] = [mapOf(code, map), /class (\w+)/.exec(code)];
  const found = [/(constructor)\(/, /(post)\(/, /function (\w+)\(/, /(?:let|const) (\w+)=\(/].map((pattern) => {
    const { 0: all, 1: name, index } = pattern.exec(code);
    const start = index + all.length - 1;
    const shown = new FunctionNames(code, sourceMap).of(code, name === 'constructor' ? owner : name, start);
    return `${shown}:${sourceMap.placeAt(start).line}`;
  });
  assert.deepEqual(found, ['Ledger:2', 'Ledger.post:3', 'priceCart:5', 'addTax:6']);
});

test('the map of another build is not used, and a warning says so', (t) => {
  const warn = t.mock.method(log, 'warn', () => {});
  for (const minify of [false, true]) {
    const newer = built(`function audit(books) { return books.length; }\nconsole.log(audit);\n${SOURCE}`, minify);
    assert.equal(mapOf(built(SOURCE, minify).code, newer.map), undefined);
    assert.equal(mapOf(newer.code, built(SOURCE, minify).map), undefined);
  }
  const { code, map } = built(SOURCE, false);
  assert.equal(mapOf(`${code}//# debugId=b`, JSON.stringify({ ...JSON.parse(map), debugId: 'a' })), undefined);
  assert.equal(warn.mock.callCount(), 5);
  assert.match(warn.mock.calls[0].arguments[0], /source map of \/app\/a\.js does not fit/);
});

test('where only the end of a script has changed, only the rest has its places', (t) => {
  t.mock.method(log, 'warn', () => {});
  const start = 'console.log(Math.max(process.pid, 1));\n'.repeat(200);
  const { code } = built(`${start}${SOURCE}`, false);
  const map = mapOf(code, built(`${start}console.log(process.argv);\n${SOURCE}`, false).map);
  assert.equal(map.placeAt(code.indexOf('Math')).line, 1);
  assert.equal(map.placeAt(code.indexOf('(items')), undefined);
});

test('any source map gives a place or nothing', (t) => {
  t.mock.method(log, 'warn', () => {});
  const maps = fc.oneof(
    fc.jsonValue(),
    fc.record({
      mappings: fc.stringMatching(/^[A-Za-z,;]*$/),
      sources: fc.array(fc.oneof(fc.string(), fc.jsonValue())),
    }),
  );
  const property = fc.property(maps, (map) => {
    const place = mapOf(' '.repeat(40), JSON.stringify(map))?.placeAt(8);
    assert.ok(place === undefined || place.file.startsWith('/'));
  });
  fc.assert(property, propertyRuns());
});
