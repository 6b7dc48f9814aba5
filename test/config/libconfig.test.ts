import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { parseLibconfig, plainValue, readLibconfig } from '../../src/config/libconfig-parser.js';
import { scratch } from '../support/cli.js';

const parse = (text) => plainValue(parseLibconfig(text, 'x.conf'));

/** Writes the files to a new folder, and reads the one called main. */
function readFiles(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return plainValue(readLibconfig(join(folder, 'main')));
}

test('comments, separators and terminators come in every style', () => {
  const text = `# one\n a = 1; // two\n b : 2, /* three\n */ c = { d: TRUE e = fAlSe } f = (1, "x", [2, 3,], (), {},)`;
  assert.deepEqual(parse(text), { a: 1, b: 2, c: { d: true, e: false }, f: [1, 'x', [2, 3], [], {}] });
});

test('numbers keep their value in every base and width', () => {
  const integers = '[-7, +7, 0x1F, 0b101, 0o17, 10000000000L, 0xFFFFFFFFFFFFFFFFL, 9223372036854775807LL]';
  assert.deepEqual(parse(`i = ${integers}; f = [1.5, .5, 2., -1e3]`), {
    i: [-7, 7, 31, 5, 15, 1e10, -1, 2n ** 63n - 1n],
    f: [1.5, 0.5, 2, -1000],
  });
});

test('strings join, unescape, and keep an unknown escape and comment marks', () => {
  assert.deepEqual(parse(String.raw`s = "a\n\t\"\\" /* c */ "\xC3\xA9\d # //"`), { s: 'a\n\t"\\é\\d # //' });
});

test('a BOM, CRLF, UTF-16, and Latin-1 in a comment change nothing', () => {
  const text = '\ufeffa = "é\r\n"; # c\r\nb = 2\r\n';
  const utf16 = Buffer.from(text, 'utf16le');
  const latin1Comment = Buffer.concat([Buffer.from(text), Buffer.from('# é', 'latin1')]);
  for (const main of [text, utf16, Buffer.from(utf16).swap16(), latin1Comment]) {
    assert.deepEqual(readFiles({ main }), { a: 'é\n', b: 2 });
  }
});

test('an error names the file, the line and the cause', () => {
  for (const [text, message] of [
    ['a = 1\r\nb = "x\n', /^x.conf:2: this string has no closing quote/],
    ['\n/* open', /^x.conf:2: this comment has no closing/],
    ['g = {\n a = 1\n', /^x.conf:1: this \{ has no closing \}/],
    ['a = 1\n\na = 2', /^x.conf:3: a is already set at x.conf:1/],
    ['a = on', /expected a value for a .* found a word without quotes/],
    ['a 1', /expected = or : after a/],
    ['a = 10ms', /this is not a number/],
    ['a = “x”', /straight double quotes/],
    ['a = 9223372036854775808L', /does not fit in 64 bits/],
    ['a = [1, "x"]', /plain values of one type/],
    ['a = (1 2)', /expected a comma or \)/],
    [`a = ${'('.repeat(10_000)}`, /nests more than 64 deep/],
  ]) {
    assert.throws(() => parse(text), { exitStatus: 2, message }, text);
  }
});

test('an include is looked for beside the file that names it, at any depth of groups', () => {
  const files = { main: 'g = {\n@include "sub/a"\n}', 'sub/a': 'a = 1\n@include "b"', 'sub/b': 'b = 2' };
  assert.deepEqual(readFiles(files), { g: { a: 1, b: 2 } });
  assert.throws(() => readFiles({ ...files, 'sub/b': '\nb = ;' }), /sub\/b:2: expected a value/);
});

test('includes have limits', () => {
  const chain = Object.fromEntries(Array.from({ length: 12 }, (_, n) => [`f${n}`, `@include "f${n + 1}"`]));
  for (const [files, message] of [
    [{ main: '@include "absent"' }, /main:1: cannot include .*absent: there is no such file/],
    [{ main: '@include "a"', a: '@include "main"' }, /includes itself/],
    [{ main: '@include "f0"', ...chain }, /nest more than 10 deep/],
    [{ main: '@include "a"\n'.repeat(300), a: '' }, /more than 256 includes/],
    [{ main: '@include "a"\n'.repeat(3), a: ' '.repeat(500_000) }, /together are larger than 1 MiB/],
    [{ main: ' '.repeat(2_000_000) }, /larger than 1 MiB/],
  ]) {
    assert.throws(() => readFiles(files), { exitStatus: 2, message });
  }
});
