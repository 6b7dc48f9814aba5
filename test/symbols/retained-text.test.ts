import assert from 'node:assert/strict';
import { test } from 'node:test';
import { KernelSymbols } from '../../src/symbolize/kernel-symbols.js';
import { codeMappingsIn } from '../../src/targets/mappings.js';
import { collectGarbage } from '../support/garbage.js';

const TEXT_BYTES = 16 << 20;
const FILLER_LINE = `${'x'.repeat(63)}\n`;
const afterManyLines = (line) => `${FILLER_LINE.repeat(TEXT_BYTES / FILLER_LINE.length)}${line}\n`;

function heapBytes() {
  // V8 holds the text that a regular expression matched last.
  /./.exec('.');
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

function assertKeepsOnly(name, find) {
  const before = heapBytes();
  const found = find();
  assert.ok(heapBytes() - before < TEXT_BYTES / 4, 'the whole text is still in memory');
  assert.equal(found, name);
}

test("a kernel function's name does not keep the list of all symbols", () => {
  const readList = () => afterManyLines('ffffffff81000000 t finish_task_switch.isra.0');
  const symbols = new KernelSymbols({ describeAddress: () => '' }, undefined, readList);
  assertKeepsOnly('finish_task_switch.isra.0', () => symbols.functionsNamed(['finish_task_switch'])[0].name);
});

test("a mapped file's path does not keep the list of all mappings", () => {
  const line = '1000-2000 r-xp 00000000 08:01 7    /opt/café/libpython3.11.so';
  assertKeepsOnly('/opt/café/libpython3.11.so', () => codeMappingsIn(afterManyLines(line))[0].path);
});
