// What the linker does to code after the compiler has described it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { unlessMalformed } from '../../src/base/errors.js';
import { LineTable } from '../../src/binary/symbols/dwarf/line-table.js';
import { readLines } from '../../src/binary/symbols/file-lines.js';
import { FileSymbols } from '../../src/binary/symbols/file-symbols.js';
import { completedCode } from '../../src/binary/symbols/native-code.js';
import { foldedSymbol, readableName } from '../../src/binary/symbols/readable-name.js';
import { digestSymbols } from '../../src/binary/symbols/symbol-digest.js';
import { OpenFile } from '../../src/linux/target-files.js';
import { forEachFrameAt } from '../../src/profile/code-map.js';
import { spell } from '../../src/profile/frames.js';
import { compile, openElf, symbolsOf } from '../elf/fixtures.js';
import { propertyRuns } from '../support/fuzz.js';
import { needsPrograms } from '../support/requirements.js';

const TOOLS = needsPrograms('gcc', 'ld.lld', 'readelf');
const SOURCE = `#define KEPT __attribute__((noipa))
KEPT long hot(long x) { for (int i = 0; i < 5000; i++) x = x % 1000003 * 31 + 7; return x; }
KEPT long price(long x) { return x * 77 + 5; }
KEPT long tax(long x) { return x * 77 + 5; }
int main(int count, char **words) { return hot(count) + price(count) + tax(count); }
void unused(void (*step)(void)) {
${'  step();\n'.repeat(4000)}}`;

/** The distinct frames of all of a function's addresses. */
function framesOf(path, symbol) {
  const [{ address, size }, elf, file] = [symbolsOf(path).get(symbol), openElf(path), OpenFile.open(path)];
  const symbols = new FileSymbols(digestSymbols(elf));
  const name = readableName(symbols.nameOf(symbols.runAt(elf.offsetOfAddress(address))).symbol);
  const [found] = readLines(file, { path, debugDirs: [] }, [{ start: address, end: address + size }], 1 << 30);
  file.close();
  const [code, frames] = [completedCode(found, { kind: 'native', name }), new Set()];
  for (let at = 0; at < size; at++) forEachFrameAt(code, at, (row, line) => frames.add(spell(row, line)));
  return [...frames].map((frame) => frame.replace(/\(.*\//, '('));
}

for (const flags of [['-gdwarf-5'], ['-gdwarf-4'], ['-gdwarf-5', '-fuse-ld=lld']]) {
  test(`live code has none of the lines of a function that was discarded: ${flags}`, TOOLS, () => {
    const path = compile(SOURCE, ['-O1', '-fPIE', '-pie', '-ffunction-sections', '-Wl,--gc-sections', ...flags]);
    assert.deepEqual(framesOf(path, 'hot'), ['hot (program.c:2)']);
    assert.deepEqual(framesOf(path, 'main'), ['main (program.c:5)']);
  });
}

test('functions that were folded into one have all their names, and no line', TOOLS, () => {
  const path = compile(SOURCE, ['-O1', '-g', '-ffunction-sections', '-fuse-ld=lld', '-Wl,--icf=all']);
  assert.deepEqual(framesOf(path, 'tax'), ['price or tax']);
  assert.deepEqual(framesOf(path, 'hot'), ['hot (program.c:2)']);
});

test("one function's aliases are not folded functions", () => {
  const instance = (hash) => `_ZN4core3ptr13drop_in_place17h${hash.repeat(16)}E`;
  for (const aliases of [
    ['read', '__libc_read'],
    ['malloc', 'je_malloc'],
    ['open', 'open64'],
    ['free', 'cfree@GLIBC_2.2.5', '__libc_free'],
    ['exp10f@@GLIBC_2.32', 'pow10f@GLIBC_2.2.5'],
    ['modff32x', 'modff64'],
    ['free', '_ZdlPv', '_ZdaPv'],
    ['spawn@GLIBC_2.2.5', 'spawn@@GLIBC_2.34', 'spawn.localalias'],
    ['_ZN4CartC1Ev', '_ZN4CartC2Ev'],
    [instance('a'), instance('b')],
  ]) {
    assert.equal(foldedSymbol(aliases), undefined, `${aliases}`);
  }
  assert.equal(readableName(foldedSymbol(['_ZN4Cart3taxEv', 'e', 'd', 'c', 'b'])), 'Cart::tax or b or c or 2 more');
});

test('a damaged table of lines covers each range in order, or gives a FormatError', TOOLS, () => {
  const path = compile(SOURCE.split('void unused')[0], ['-O1', '-g']);
  const [elf, { address }] = [openElf(path), symbolsOf(path).get('hot')];
  const [whole, strings] = ['.debug_line', '.debug_line_str'].map((name) => elf.contentsOf(elf.section(name)));
  const ranges = [0, 40].map((skipped) => ({ start: address + skipped, end: address + skipped + 30 }));
  const property = fc.property(fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 6 }), (edits) => {
    const lines = Buffer.from(whole);
    for (const [at, byte] of edits) lines[at] = byte;
    const table = unlessMalformed(() => new LineTable({ lines, strings, lineStrings: strings }, 0, '/src'));
    for (const [index, rows] of (unlessMalformed(() => table?.rowsIn(ranges)) ?? []).entries()) {
      const ends = [ranges[index].start, ...rows.map(({ until }) => until)];
      assert.ok(ends.every((end, at) => at === 0 || end > ends[at - 1]) && ends.at(-1) === ranges[index].end);
      for (const { file } of rows) assert.notEqual(table.fileName(file), '');
    }
  });
  fc.assert(property, propertyRuns(1000));
});
