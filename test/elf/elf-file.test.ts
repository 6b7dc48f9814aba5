import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { bufferSource } from '../../src/base/byte-source.js';
import { ElfFile } from '../../src/binary/elf/elf-file.js';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { needsPrograms } from '../support/requirements.js';
import { compile, openElf, SMALL_PROGRAM, symbolsOf, systemLibrary, withoutSections } from './fixtures.js';

const tools = needsPrograms('gcc', 'readelf');

test('reads the identity and the libraries of a program', tools, () => {
  const path = compile(SMALL_PROGRAM, ['-Wl,--build-id=0x0123456789abcdef,-rpath,$ORIGIN/lib:/opt/lib']);
  for (const elf of [openElf(path), withoutSections(path)]) {
    assert.equal(elf.machine, process.arch);
    assert.equal(elf.buildId, '0123456789abcdef');
    assert.equal(elf.entry, symbolsOf(path).get('_start').address);
    assert.match(elf.interpreter, /ld-linux/);
    assert.deepEqual(elf.neededLibraries(), ['libc.so.6']);
    assert.deepEqual(elf.runPaths(), ['$ORIGIN/lib', '/opt/lib']);
    assert.equal(elf.isGo, false);
  }
});

test('finds defined functions and data, and not imports or the tails of other names', tools, () => {
  const path = compile(SMALL_PROGRAM);
  const expected = symbolsOf(path);
  const found = findSymbols(openElf(path), ['hidden', 'counter', 'puts', 'ported', 'absent']);
  assert.deepEqual(found, new Map(['hidden', 'counter'].map((name) => [name, expected.get(name)])));
});

test('finds dynamic symbols without section headers, by either hash table', tools, () => {
  for (const style of ['gnu', 'sysv']) {
    const path = compile(SMALL_PROGRAM, ['-shared', '-fPIC', `-Wl,--hash-style=${style}`]);
    const names = ['exported', 'counter', 'main'];
    assert.deepEqual(findSymbols(withoutSections(path), names), findSymbols(openElf(path), names));
    assert.equal(findSymbols(withoutSections(path), names).size, 3);
  }
  const libc = systemLibrary('libc.so.6');
  assert.deepEqual(findSymbols(openElf(libc), ['malloc']).get('malloc'), symbolsOf(libc).get('malloc'));
});

test('says why a file is refused', () => {
  const bytes = readFileSync(process.execPath).subarray(0, 4096);
  assert.throws(() => new ElfFile(bufferSource(Buffer.alloc(100))), /not an ELF file/);
  assert.throws(() => new ElfFile(bufferSource(bytes.subarray(0, 100))), /pass the end/);
  assert.throws(() => new ElfFile(bufferSource(Buffer.from(bytes).fill(1, 4, 5))), /x86-64 or arm64/);
});
