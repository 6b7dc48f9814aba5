import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Grafter } from '../../src/histogram/grafter.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { propertyRuns } from '../support/fuzz.js';

const CUT = '[truncated]';

/** Stacks are `process;frames…`, and each has as many waits as weight. */
function graft(stacks, grafter = new Grafter()) {
  const input = new CallTree();
  for (const [stack, weight] of stacks) input.add(input.path(stack.split(';')), weight, weight);
  const keys = new Set(stacks.map(([stack]) => stack.split(';')[0]));
  const roots = [...keys].map((key) => ({ key, node: input.find([key]) }));
  const { tree, grafted } = grafter.apply(input, roots);
  const folded = {};
  const totals = tree.totals();
  for (let node = 1; node < tree.size; node++) {
    assert.equal(tree.eventsOf(node), tree.selfOf(node));
    assert.ok(totals[node] > 0);
    if (tree.selfOf(node)) folded[tree.framesOf(node).join(';')] = tree.selfOf(node);
  }
  return { folded, grafted };
}

/** The rule, by brute force. */
function expectedPlace(stack, stacks) {
  const [process, mark, ...fragment] = stack.split(';');
  if (mark !== CUT) return stack;
  const paths = stacks
    .map(([other]) => other.split(';'))
    .filter((frames) => frames[0] === process && frames[1] !== CUT)
    .flatMap((frames) =>
      frames.flatMap((frame, at) =>
        fragment.length > 1 && frame === fragment[0] && frames[at + 1] === fragment[1] ? [frames.slice(0, at)] : [],
      ),
    );
  if (paths.length === 0) return stack;
  const shared = paths[0].filter((_, end) =>
    paths.every((path) => `${path.slice(0, end + 1)}` === `${paths[0].slice(0, end + 1)}`),
  );
  const isUnique = paths.every((path) => path.length === shared.length);
  return [...shared, ...(isUnique ? [] : [CUT]), ...fragment].join(';');
}

test('a fragment goes below the path its matches share, in its own process', () => {
  const { folded, grafted } = graft([
    ['p;main;a;b;c', 1],
    ['p;main;x;r;s', 1],
    ['p;main;y;r;s', 1],
    [`p;${CUT};a;b;leaf`, 10],
    [`p;${CUT};r;s;leaf`, 20],
    [`p;${CUT};no;match`, 40],
    [`q;${CUT};a;b`, 80],
  ]);
  assert.equal(folded['p;main;a;b;leaf'], 10);
  assert.equal(folded[`p;main;${CUT};r;s;leaf`], 20);
  assert.equal(folded[`p;${CUT};no;match`], 40);
  assert.equal(folded[`q;${CUT};a;b`], 80);
  assert.equal(grafted, 30);
});

test('recent periods count, and old ones are forgotten', () => {
  const grafter = new Grafter();
  graft([['p;main;a;b', 1]], grafter);
  const grafted = Array.from({ length: 4 }, () => graft([[`p;${CUT};a;b;c`, 5]], grafter).grafted);
  assert.deepEqual(grafted, [5, 5, 5, 0]);
});

test('unknown frames match nothing', () => {
  const stacks = ['p;main;[unknown];[unknown]', `p;${CUT};[unknown];[unknown]`].map((stack) => [stack, 1]);
  assert.equal(graft(stacks).grafted, 0);
});

test('the deepest stacks are grafted', () => {
  const deep = Array.from({ length: 2048 }, (_, depth) => `f${depth}`).join(';');
  const { folded } = graft([`p;${deep};a;b`, `p;${CUT};a;b;${deep}`].map((stack) => [stack, 1]));
  assert.equal(folded[`p;${deep};a;b;${deep}`], 1);
});

test('every stack keeps its weight and its own frames, by the rule, in any order', () => {
  const frames = fc.array(fc.constantFrom('a', 'b', 'c', 'd'), { maxLength: 6 });
  const stack = fc
    .tuple(fc.constantFrom('p', 'q', `p;${CUT}`, `q;${CUT}`), frames)
    .map((parts) => parts.flat().join(';'));
  fc.assert(
    fc.property(fc.array(fc.tuple(stack, fc.integer({ min: 1, max: 99 })), { maxLength: 14 }), (stacks) => {
      const expected = { folded: {}, grafted: 0 };
      for (const [text, weight] of stacks) {
        const place = expectedPlace(text, stacks);
        expected.folded[place] = (expected.folded[place] ?? 0) + weight;
        if (place !== text) expected.grafted += weight;
      }
      assert.deepEqual(graft(stacks), expected);
      assert.deepEqual(graft(stacks.toReversed()), expected);
    }),
    propertyRuns(1000),
  );
});

test("a fragment gets its own program's callers, not another's of the same name", () => {
  const input = new CallTree();
  const roots = ['one', 'other'].map((key) => ({ key, node: input.path([key]) }));
  for (const { key, node } of roots) {
    const below = (top, names) =>
      names.reduce(
        (at, name) => input.childById(at, input.frames.internRow({ kind: 'native', name, module: key })),
        top,
      );
    input.add(below(node, ['_start', 'main', 'a', 'b']), 1);
    input.add(below(input.child(node, CUT), ['a', 'b']), 1);
  }
  const { tree, grafted } = new Grafter().apply(input, roots);
  assert.equal(grafted, 2);
  for (let node = 1; node < tree.size; node++) {
    if (tree.parentOf(node) !== 0) assert.equal(tree.rowOf(node).module, tree.framesOf(node)[0]);
  }
});
