import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chooseReader } from '../../src/reader/reader-choice.js';

const reader = (specialty, job, spentMs = 0) => ({ specialty, hasStarted: true, job: job && { ...job, spentMs } });
const LARGE_TABLE = { name: 'table', pace: 'long' };
const [URGENT, BATCH] = ['urgent', 'batch'].map((pace) => ({ name: 'code', pace }));

test("a large file does not go to the reader that has a runtime's scripts", () => {
  const [fresh, ofCode] = [reader(), reader('code')];
  assert.equal(chooseReader([ofCode], LARGE_TABLE, true), 'start');
  assert.equal(chooseReader([ofCode, fresh], LARGE_TABLE, true), fresh);
  assert.equal(chooseReader([ofCode], LARGE_TABLE, false), ofCode);
});

test('tables and symbols wait for the reader of large files, unless that has been at one for a second', () => {
  const ofCode = reader('code');
  assert.equal(chooseReader([ofCode, reader('large files', LARGE_TABLE, 900)], { name: 'table' }, true), 'wait');
  assert.equal(chooseReader([ofCode, reader('large files', LARGE_TABLE, 1100)], { name: 'table' }, true), ofCode);
  assert.equal(chooseReader([ofCode], { name: 'symbols' }, true), ofCode);
});

test('the lines of a large file start no reader', () => {
  const ofCode = reader('code');
  assert.equal(chooseReader([ofCode], { name: 'lines', pace: 'long' }, true), ofCode);
});

test('code that may vanish does not wait for a large file, and waits for other work only as long as a start takes', () => {
  assert.equal(chooseReader([reader('large files', LARGE_TABLE)], URGENT, true), 'start');
  assert.equal(chooseReader([reader('large files', LARGE_TABLE)], BATCH, true), 'wait');
  assert.equal(chooseReader([reader('code', BATCH, 100), reader('large files')], URGENT, true), 'wait');
  assert.equal(chooseReader([reader('code', BATCH, 200)], URGENT, true), 'start');
  assert.equal(chooseReader([reader('code', BATCH, 200)], URGENT, false), 'wait');
});
