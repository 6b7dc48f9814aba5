import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { readableName } from '../../src/binary/symbols/readable-name.js';
import { propertyRuns } from '../support/fuzz.js';

const DIGITS = '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ';
const NAMES = {
  'memcpy@@GLIBC_2.14': 'memcpy',
  'work.isra.0': 'work.isra.0',
  'work.llvm.12345': 'work',
  _ZNK4shop4Cart5totalEv: 'shop::Cart::total',
  '_ZN4shop4Cart3addEi.cold': 'shop::Cart::add',
  _ZN12_GLOBAL__N_14spinEPFviE: '(anonymous namespace)::spin',
  _Z3maxIiERKT_S2_S2_: 'max<int>',
  _ZZNK1A1fEiENKUliE_clEi: 'A::f::{lambda(int)#1}::operator()',
  _ZlsRSoRK1A: 'operator<<',
  _ZltIiEbRK1AS2_: 'operator< <int>',
  _ZNK1AptEv: 'A::operator->',
  _ZNK1AcvPKcEv: 'A::operator char const*',
  _Znwm: 'operator new',
  _ZN1AD2Ev: 'A::~A',
  _ZThn8_N1B1fEv: 'non-virtual thunk to B::f',
  _Z4nameB5cxx11v: 'name',
  _Z1fIiEDTplfp_Li1EET_: 'f<int>',
  _ZNSt8functionIFviEE4swapERS1_: 'std::function<void (int)>::swap',
  _ZN4core3fmt5write17h05af221e174051e9E: 'core::fmt::write',
  '_ZN4core3ptr13drop_in_place17h05af221e174051e9E.llvm.77': 'core::ptr::drop_in_place',
  '_ZN40_$LT$app..Cart$u20$as$u20$app..Total$GT$5total17h05af221e174051e9E': '<app::Cart as app::Total>::total',
  _RNvNtCs1234_3app4cart5total: 'app::cart::total',
  _Znonsense: '_Znonsense',
};

for (const [symbol, expected] of Object.entries(NAMES)) {
  test(`${symbol} reads as ${expected}`, () => assert.equal(readableName(symbol), expected));
}

test('mutated names give some name', () => {
  const edit = fc.tuple(fc.nat(60), fc.stringMatching(/^[A-Z_a-z0-9]{0,4}$/));
  fc.assert(
    fc.property(fc.constantFrom(...Object.keys(NAMES)), fc.array(edit), (symbol, edits) => {
      const mutated = edits.reduce((name, [at, text]) => name.slice(0, at + 2) + text + name.slice(at + 3), symbol);
      assert.notEqual(readableName(mutated), '');
    }),
    propertyRuns(1000),
  );
});

test("a Rust name that expands without end stays mangled, and costs no other's", () => {
  // Each tuple holds the one before it twice, by back references to its place after `_R`.
  const base62 = (number) => (number >= 62 ? base62(Math.floor(number / 62)) : '') + DIGITS[number % 62];
  let [symbol, last] = ['INvC1a1fTuuE', 8];
  for (let level = 0; level < 60; level++)
    [symbol, last] = [`${symbol}T${`B${base62(last - 1)}_`.repeat(2)}E`, symbol.length];
  for (let round = 0; round < 3; round++) {
    assert.equal(readableName(`_R${symbol}E`), `_R${symbol}E`);
    assert.equal(readableName('_RNvNtCs1234_3app4cart5total'), 'app::cart::total');
  }
});

test('a name that doubles at each back reference stays mangled', () => {
  const levels = Array.from({ length: 34 }, (_, level) => level.toString(36).toUpperCase());
  const symbol = `_Z1f1AIiE${levels.map((id) => `S_IS${id}_S${id}_E`).join('')}`;
  assert.equal(readableName(symbol), symbol);
});
