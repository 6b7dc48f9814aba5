import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { bufferSource } from '../../src/base/byte-source.js';
import { ElfFile } from '../../src/binary/elf/elf-file.js';
import { forEachCodeRule } from '../../src/binary/unwind/x64-code-rules.js';
import { compile, SMALL_PROGRAM } from '../elf/fixtures.js';
import { propertyRuns } from '../support/fuzz.js';
import { needsPrograms } from '../support/requirements.js';

/** Pushes, pops, calls, jumps, returns and moves of the stack pointer, among any other bytes. */
const PIECES = [
  '55',
  '5d',
  '53',
  'c3',
  'c9',
  '4889e5',
  '4883ec18',
  '4883c418',
  '4883e4f0',
  'ffe0',
  'e800000000',
  'e8f0ffffff',
  'ebf8',
  '7404',
];
const EM_X86_64 = 62;

test('any code gives rules that ascend and stay inside it', needsPrograms('gcc'), () => {
  const program = readFileSync(compile(SMALL_PROGRAM));
  program.writeUInt16LE(EM_X86_64, 18);
  const piece = fc.oneof(
    fc.constantFrom(...PIECES).map((hex) => Buffer.from(hex, 'hex')),
    fc.uint8Array({ maxLength: 3 }),
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 200, size: 'max' }), (pieces) => {
      const elf = new ElfFile(bufferSource(program));
      const [{ offset, size }, [segment]] = [elf.section('.text'), elf.codeSegments];
      Buffer.concat(pieces, size).copy(program, offset);
      let previous = segment.address - 1;
      const check = (start, end, rule) => {
        assert.ok(start > previous && end > start && end <= segment.address + segment.fileSize && rule.cfaOffset >= 8);
        previous = start;
      };
      forEachCodeRule(elf, () => true, check);
    }),
    propertyRuns(),
  );
});
