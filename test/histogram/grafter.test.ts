import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { WindowTree } from '../../src/histogram/histogram.js';
import { profileOf } from '../../src/profile/aggregation.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { propertyRuns } from '../support/fuzz.js';

const CUT = '[truncated]';

function newWindow() {
  const frames = new FrameTable();
  return { frames, window: new WindowTree('offcpu', frames) };
}

/** Stacks are `process;frames…`, and each has as many waits as weight. A function's module is its process. */
function graft(stacks, { frames, window } = newWindow(), cause = 'no_rule', id = 0) {
  for (const [stack, weight] of stacks) {
    const [comm, ...names] = stack.split(';');
    const process = { id: id + comm.charCodeAt(0), labels: { pid: 1, comm, service: comm } };
    const ids = names
      .slice(Number(names[0] === CUT))
      .map((name) => frames.internRow({ kind: 'native', name, module: comm }));
    const cut = names[0] === CUT ? cause : undefined;
    window.add({ kind: 'offcpu', process, frames: Int32Array.from(ids), cut, weight, events: weight });
  }
  const { tree, accounting } = profileOf(window.finishAggregation({ fromMs: 0, untilMs: 1 }));
  const folded = {};
  for (let node = 1; node < tree.size; node++) {
    const stack = tree.framesOf(node).join(';').slice('[1]'.length);
    assert.equal(tree.eventsOf(node), tree.selfOf(node));
    assert.ok([undefined, stack[0]].includes(tree.rowOf(node).module), "a caller is another program's");
    if (tree.selfOf(node)) folded[stack] = (folded[stack] ?? 0) + tree.selfOf(node);
  }
  return { folded, grafted: accounting.grafted };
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

test('recent windows count, whatever their size and their table of frames, and old ones are forgotten', () => {
  const state = newWindow();
  const many = Array.from({ length: 3000 }, (_, index) => [`p;f${index}${';x'.repeat(100)}`, 1]);
  graft([['p;main;a;b', 1], ...many], state);
  const grafted = Array.from({ length: 3 }, () => {
    state.frames = new FrameTable();
    state.window.beginWindow(state.frames);
    return graft([[`p;${CUT};a;b;c`, 5]], state).grafted;
  });
  assert.deepEqual(grafted, [5, 5, 0]);
});

test('neither a graft nor an earlier program of the same pid and name is evidence for another', () => {
  const state = newWindow();
  assert.equal(
    graft(
      [
        ['p;main;a;b', 1],
        [`p;${CUT};a;b;c;d`, 2],
      ],
      state,
    ).grafted,
    2,
  );
  assert.equal(graft([[`p;${CUT};c;d`, 4]], state).grafted, 0);
  assert.equal(graft([[`p;${CUT};a;b`, 8]], state, 'no_rule', 1000).grafted, 0);
});

test('a single frame that came before its table is grafted, if whole stacks reach it by one path', () => {
  const stacks = ['p;main;a', 'p;main;x;b', 'p;main;y;b', `p;${CUT};a`, `p;${CUT};b`].map((stack) => [stack, 1]);
  const { folded } = graft(stacks, undefined, 'table_pending');
  assert.deepEqual([folded['p;main;a'], folded[`p;${CUT};b`], graft(stacks).grafted], [2, 1, 0]);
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
  const stacks = ['p', 'q'].flatMap((process) => [
    [`${process};_start;main;a;b`, 1],
    [`${process};${CUT};a;b`, 1],
  ]);
  assert.equal(graft(stacks).grafted, 2);
});
