import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ReusedBuffer } from '../../src/base/reused-buffer.js';

test('the parts of a reused buffer never overlap, even once it is full', () => {
  const reused = new ReusedBuffer();
  const allocate = reused.takeInParts(10);
  const parts = [4, 7, 6, 1, 0].map((length, index) => allocate(length).fill(index));
  assert.deepEqual(
    parts.map((part) => part.join('')),
    ['0000', '1111111', '222222', '3', ''],
  );
  assert.equal(reused.takeInParts(10)(4).buffer, parts[0].buffer);
});
