import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { FOLDED_LIMITS, FoldedReader } from '../../src/formats/folded-reader.js';
import { readSourceFile } from '../../src/formats/source-file.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { scratch } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { parseFolded } from '../support/profiles.js';
import { variants } from '../support/requirements.js';

const CLEAN = 'main;café 2\nmain;work (a b) 1.5\nmain;work (a b);inner 30\n';

async function read(bytes) {
  const path = join(scratch(), 'stacks');
  writeFileSync(path, bytes);
  const tree = new CallTree();
  await readSourceFile(path, tree);
  return encodeFolded(tree).toString();
}

for (const [name, bytes] of Object.entries({
  CRLF: CLEAN.replaceAll('\n', '\r\n'),
  'carriage returns alone': CLEAN.replaceAll('\n', '\r'),
  'a byte order mark': `\ufeff${CLEAN}`,
  'a byte order mark before a comment': `\ufeff# recorded in 2026\n${CLEAN}`,
  'blank lines and padding': `\n \n${CLEAN.replaceAll('\n', ' \t\n\n')}`,
  'no final newline': CLEAN.trimEnd(),
  'tabs before the counts': CLEAN.replace(/ (\S+)$/gm, '\t$1'),
  "gala-gopher's separator": CLEAN.replaceAll(';', '; '),
  'repeated stacks and exponents':
    'main;work (a b);inner 1e1\nmain;café 2.0\nmain;work (a b) 1.5\nmain;work (a b);inner; 20\n',
  'UTF-16': Buffer.from(`\ufeff${CLEAN}`, 'utf16le'),
  'big-endian UTF-16': Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16(),
  'gzip in two members': Buffer.concat([gzipSync(CLEAN.slice(0, 20)), gzipSync(CLEAN.slice(20))]),
})) {
  test(`folded text reads the same with ${name}`, async () => assert.equal(await read(bytes), CLEAN));
}

test('a line that cannot be read is named', () => {
  for (const line of ['main;work', '12', 'main -3', 'main 1,234', 'main NaN', 'main 0x10', 'main 1e999', 'main 5 ms']) {
    assert.throws(() => parseFolded(`a 1\n\n${line}\nb 2\n`, 'x.folded'), /x.folded, line 3: /, line);
  }
  assert.throws(() => parseFolded('main\u00a05'), /no-break space/);
  assert.throws(() => parseFolded('\x7fELF\0\0'), /binary data/);
});

test('gzip data that is cut short is an error, not a smaller profile', async () => {
  await assert.rejects(read(gzipSync(CLEAN).subarray(0, -6)), /damaged gzip/);
});

test('gzip data that expands without end is refused at the limit', async () => {
  for (const [unit, limit] of variants(
    [
      ['\n', /over 8 lines/],
      ['main 1\n', /over 8 lines/],
      [`${' '.repeat(1 << 20)}\n`, /over 500 bytes/],
    ],
    ([unit]) => unit.trim() === '',
  )) {
    const member = gzipSync(Buffer.from(unit.repeat(Math.ceil(2 ** 24 / unit.length))), { level: 9 });
    await assert.rejects(read(Buffer.concat(Array(600).fill(member))), limit);
  }
});

test('characters that reorder text are replaced in names', async () => {
  assert.equal(await read('main;safe\u202egnp.exe\u2066;שלום 1\n'), 'main;safe?gnp.exe?;שלום 1\n');
});

test('a line without an end is refused at the limit', () => {
  const reader = new FoldedReader(new CallTree(), 'x');
  reader.push(Buffer.alloc(FOLDED_LIMITS.lineBytes, 'a'));
  assert.throws(() => reader.push(Buffer.from('a')), /line 1: the line is longer than/);
});

test('a file of many pieces, plain or gzipped, and a stack 200,000 deep come back as they were', async () => {
  const lines = Array.from({ length: 40_000 }, (_, i) => `main;${'caller;'.repeat(9)}f${i * 7919} ${i + 1}\n`);
  const text = `${lines.sort().join('')}${'r;'.repeat(200_000)}leaf 1\n`;
  assert.ok((await read(text)) === text && (await read(gzipSync(text))) === text);
});
