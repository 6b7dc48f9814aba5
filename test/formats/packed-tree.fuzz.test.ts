import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FormatError } from '../../src/base/errors.js';
import { PackedTree, packTree } from '../../src/formats/packed-tree.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { frameName } from '../../src/profile/frames.js';
import { propertyRuns } from '../support/fuzz.js';

const name = fc.oneof(
  fc.constantFrom('a', 'ab', 'abcdefghijk', 'abcdefghijl', 'b', '\ue000', '😀'),
  fc.string({ unit: 'grapheme', minLength: 1, maxLength: 200 }).map(frameName),
);
const stacks = fc.array(fc.tuple(fc.array(name, { minLength: 1, maxLength: 6 }), fc.maxSafeNat(), fc.nat(3)));

function treeOf(rows) {
  const tree = new CallTree();
  for (const [frames, weight, waits] of rows) tree.add(tree.path(frames), Math.floor(weight / 1024), waits);
  return tree;
}

const rowsOf = (tree) =>
  Array.from(
    { length: tree.size },
    (_, node) => `${tree.framesOf(node).join(';')} ${tree.selfOf(node)} ${tree.eventsOf(node)}`,
  ).sort();

test('packed trees merge into the tree that their stacks would make', () => {
  fc.assert(
    fc.property(fc.array(stacks, { maxLength: 4 }), (files) => {
      const merged = new CallTree();
      for (const rows of files) new PackedTree(packTree(treeOf(rows))).addTo(merged);
      assert.deepEqual(rowsOf(merged), rowsOf(treeOf(files.flat())));
    }),
    propertyRuns(200),
  );
});

test('a damaged packed tree is refused, or gives finite weights', () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(stacks, damage, fc.nat(3), (rows, changes, cutBytes) => {
      const bytes = packTree(treeOf(rows));
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      let packed: PackedTree;
      try {
        packed = new PackedTree(bytes.subarray(0, bytes.length - cutBytes));
      } catch (error) {
        return assert.ok(error instanceof FormatError, error);
      }
      const tree = new CallTree();
      packed.addTo(tree);
      assert.ok(tree.size <= bytes.length && Number.isFinite(tree.total) && tree.total >= 0);
    }),
    propertyRuns(500),
  );
});
