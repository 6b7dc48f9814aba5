import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FormatError } from '../../src/base/errors.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { frameName } from '../../src/profile/frames.js';
import { PackedTree, packTree } from '../../src/store/packed/packed-tree.js';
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
      for (const rows of files) new PackedTree(packTree(treeOf(rows)).stacks).addTo(merged);
      assert.deepEqual(rowsOf(merged), rowsOf(treeOf(files.flat())));
    }),
    propertyRuns(200),
  );
});

test('a damaged packed tree is refused, or gives finite weights', () => {
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(stacks, damage, fc.nat(3), (rows, changes, cutBytes) => {
      const bytes = packTree(treeOf(rows)).stacks;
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

const place = fc.tuple(name, fc.constantFrom(0, 1, 7, 2 ** 31), fc.constantFrom(0, 16, 2 ** 40));
const placedStacks = fc.array(fc.tuple(fc.array(place, { minLength: 1, maxLength: 6 }), fc.nat(1000)));

function placedTreeOf(rows) {
  const tree = new CallTree();
  const enter = (node, [text, line, address]) =>
    tree.childById(node, tree.frames.placeIn(tree.intern(text), line, address));
  for (const [places, weight] of rows) tree.add(places.reduce(enter, 0), weight);
  return tree;
}

const nodesOf = (tree) =>
  Array.from({ length: tree.size }, (_, node) => {
    const id = tree.nameIdOf(node);
    return [tree.parentOf(node), tree.nameOf(node), tree.frames.lineOf(id), tree.frames.addressOf(id)];
  });

function unpacked({ stacks, places }) {
  const tree = new CallTree();
  new PackedTree(stacks).addTo(tree, { places: true, packedPlaces: () => places });
  return tree;
}

test('lines and addresses come back as they went in, and damaged ones are refused or in range', () => {
  fc.assert(
    fc.property(placedStacks, fc.nat(), fc.nat(255), (rows, at, byte) => {
      const tree = placedTreeOf(rows);
      const packed = packTree(tree);
      assert.deepEqual(nodesOf(unpacked(packed)), nodesOf(tree));
      packed.places[at % packed.places.length] = byte;
      try {
        for (const [, , line, address] of nodesOf(unpacked(packed))) assert.ok(line >= 0 && address >= 0);
      } catch (error) {
        assert.ok(error instanceof FormatError, error);
      }
    }),
    propertyRuns(300),
  );
});

test('a tree of more functions than two bytes can number comes back', () => {
  const tree = placedTreeOf(Array.from({ length: 70_000 }, (_, index) => [[[`f${index}`, index, 0]], 1]));
  assert.deepEqual(nodesOf(unpacked(packTree(tree))), nodesOf(tree));
});
