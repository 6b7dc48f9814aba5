import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FormatError } from '../../src/base/errors.js';
import { FoldedReader } from '../../src/formats/folded-reader.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { encodeFolded } from '../support/folded.js';
import { propertyRuns } from '../support/fuzz.js';
import { parseFolded } from '../support/profiles.js';

const frame = fc.constantFrom('a', 'ab', 'abcd', 'abcde', 'abcdefgh', 'a 1', 'é', '日本語', '[1]x', 'x:y', '7');
const stacks = fc.array(
  fc.tuple(fc.array(frame, { minLength: 1, maxLength: 6 }), fc.integer({ min: 1, max: 2 ** 31 - 1 })),
  { size: 'medium' },
);

test('stacks sum as a plain map sums them, wherever the text is cut into pieces', () => {
  fc.assert(
    fc.property(stacks, fc.integer({ min: 1, max: 300 }), (rows, pieceBytes) => {
      const text = Buffer.from(rows.map(([frames, count]) => `${frames.join(';')} ${count}\n`).join(''));
      const reader = new FoldedReader(new CallTree(), 'x');
      const piece = Buffer.alloc(pieceBytes);
      for (let at = 0; at < text.length; at += pieceBytes) reader.push(piece.subarray(0, text.copy(piece, 0, at)));
      reader.end();
      const sums = new Map();
      for (const [frames, count] of rows) sums.set(frames.join(';'), (sums.get(frames.join(';')) ?? 0) + count);
      const expected = [...sums].map(([stack, count]) => `${stack} ${count}`).sort();
      for (const order of ['name', 'creation']) {
        assert.deepEqual(encodeFolded(reader.tree, { order }).toString().split('\n').slice(0, -1).sort(), expected);
      }
    }),
    propertyRuns(500),
  );
});

test('any bytes give a tree with printable names, or a FormatError that names a line', () => {
  const token = fc.oneof(
    fc.constantFrom(';', ' ', ' 1\n', '\n', '\r', '.', 'e9', '#', '\ufeff').map((text) => Buffer.from(text)),
    fc.uint8Array(),
  );
  fc.assert(
    fc.property(fc.array(token, { size: 'medium' }), fc.boolean(), (tokens, endWell) => {
      const bytes = Buffer.concat(tokens);
      let tree: CallTree;
      try {
        tree = parseFolded(
          endWell ? Buffer.from(`${bytes.toString('latin1').replaceAll('\n', ' 1\n')} 1\n`, 'latin1') : bytes,
        );
      } catch (error) {
        assert.ok(error instanceof FormatError && /line \d+/.test(error.message), error);
        return;
      }
      assert.ok(Number.isFinite(tree.total));
      for (const name of tree.names) assert.doesNotMatch(name, /[\p{Cc};]/u);
    }),
    propertyRuns(1000),
  );
});
