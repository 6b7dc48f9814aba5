import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { unlessMalformed } from '../../src/base/errors.js';
import { allocatorProbesOf } from '../../src/binary/allocators/probe-points.js';
import { ElfFile } from '../../src/binary/elf/elf-file.js';
import { GoFunctions } from '../../src/binary/elf/go-functions.js';
import { findSymbols } from '../../src/binary/elf/symbol-tables.js';
import { findDebugFile, hasDwarf } from '../../src/binary/symbols/debug-files.js';
import { goLines } from '../../src/binary/symbols/go-lines.js';
import { buildUnwindTable } from '../../src/binary/unwind/table-builder.js';
import { propertyRuns } from '../support/fuzz.js';
import { needsPrograms } from '../support/requirements.js';
import { compile, compileGo, framesByOffset, SMALL_PROGRAM } from './fixtures.js';

/** Counts what is read, which bounds both time and memory without a clock. */
function meteredSource(bytes) {
  const source = bufferSource(bytes);
  let budget = 64 * bytes.length + (16 << 20);
  return {
    size: source.size,
    read(offset, length) {
      const result = source.read(offset, length);
      budget -= length + 64;
      assert.ok(budget > 0, 'reads are out of proportion to the file');
      return result;
    },
  };
}

/** `unlessMalformed` lets through every error but a FormatError. */
function readEverything(bytes, codeOffset) {
  const elf = unlessMalformed(() => new ElfFile(meteredSource(bytes)));
  const symbols = framesByOffset(elf);
  for (let step = -8; step < 24; step++) assert.match(symbols(codeOffset + step * 13), /^[^;\n]+$/);
  if (!elf) return;
  assert.equal(
    findDebugFile(
      elf,
      { path: '/bin/file', openAsTarget() {}, openAsOperator() {}, debugDirs: ['/debug'] },
      hasDwarf,
      assert.fail,
    ),
    undefined,
  );
  unlessMalformed(() => {
    const go = GoFunctions.of(elf);
    if (go)
      goLines(
        go,
        [0, 40, go.count - 1].map((index) => go.at(Math.max(0, Math.min(index, go.count - 1)))),
      );
  });
  unlessMalformed(() => [elf.interpreter, elf.neededLibraries(), elf.runPaths()]);
  unlessMalformed(() => findSymbols(elf, ['main', 'counter']));
  for (const { fileOffset } of unlessMalformed(() => allocatorProbesOf(elf, true))?.points ?? [])
    assert.ok(fileOffset >= 0);
  const table = unlessMalformed(() => buildUnwindTable(elf));
  if (!table) return;
  assert.ok(table.offsets.every((offset, row) => row === 0 || offset > table.offsets[row - 1]));
  assert.ok(table.ruleIndexes.every((index) => index < table.rules.length));
  assert.equal(table.ruleIndexes.at(-1) ?? 0, 0);
}

function survivesDamage(path, sectionNames, runs) {
  const original = readFileSync(path);
  const elf = new ElfFile(bufferSource(original));
  const sectionTable = Number(original.readBigUInt64LE(40));
  const regions = [
    { offset: 0, size: 1024 },
    { offset: sectionTable, size: elf.sections.length * 64 },
    ...sectionNames.flatMap((name) => elf.section(name) ?? []).flatMap((it) => [it, { offset: it.offset, size: 80 }]),
  ];
  const edit = fc.tuple(
    fc.constantFrom(...regions),
    fc.noBias(fc.nat()),
    fc.oneof(fc.uint8Array({ minLength: 1, maxLength: 4 }), fc.constant(Buffer.alloc(4, 255)), fc.constant([0, 0])),
  );
  const length = fc.option(fc.nat(original.length), { freq: 2, nil: undefined });
  fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 6 }), fc.boolean(), length, (edits, isCut, cutAt) => {
      const bytes = Buffer.from(original);
      for (const [{ offset, size }, at, patch] of edits) Buffer.from(patch).copy(bytes, offset + (at % size));
      readEverything(bytes.subarray(0, isCut ? cutAt : undefined), elf.section('.text').offset);
    }),
    propertyRuns(runs),
  );
}

test('truncated and mutated ELF files give a FormatError at worst', needsPrograms('gcc'), () => {
  const sections = ['.eh_frame', '.eh_frame_hdr', '.symtab', '.strtab', '.dynamic', '.rela.plt', '.note.gnu.build-id'];
  survivesDamage(compile(SMALL_PROGRAM, ['-O2']), sections, 1500);
});

test('so does an allocator with damaged code', needsPrograms('gcc'), () => {
  const allocator = `#include <string.h>
    char pool[999], *next = pool;
    void *malloc(size_t n) { while (n % 8) n++; return n > 99 ? 0 : (next += n) - n; }
    void *calloc(size_t n, size_t m) { return memset(malloc(n * m), 1, n * m); }
    void *realloc(void *old, size_t n) { switch (n) { case 1: case 7: return 0; case 2: return old; } return malloc(n); }
    int main() {}`;
  survivesDamage(compile(allocator, ['-O2', '-fno-builtin']), ['.text', '.plt', '.eh_frame', '.symtab'], 500);
});

test('so does a damaged .debug_frame, compressed or not', needsPrograms('gcc'), () => {
  for (const compression of ['-gz=none', '-gz=zlib']) {
    const flags = ['-g', compression, '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'];
    survivesDamage(compile(SMALL_PROGRAM, flags), ['.debug_frame'], 300);
  }
});

test('so do damaged Go tables', needsPrograms('go'), () => {
  survivesDamage(compileGo('package main\nfunc main() {}', ['-ldflags=-s -w']), ['.gopclntab', '.go.module'], 150);
});
