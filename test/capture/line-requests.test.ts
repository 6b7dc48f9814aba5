import assert from 'node:assert/strict';
import { test } from 'node:test';
import { batchOf, oneFrame } from '../../src/profile/code-map.js';
import { LineRequests } from '../../src/symbolize/file-lines.js';

test("a crash's lines are read after a read that is under way, and other lines wait for a later drain", async () => {
  const [answers, kept] = [[], []];
  const ask = (_, { functions }) =>
    new Promise((resolve) => answers.push(() => resolve(batchOf(functions.map(({ row }) => oneFrame(row))))));
  const access = { readers: { ask }, handles: { adopt: () => ({ close() {} }) } };
  const mappedFile = { facts: {}, account: {}, debugDirs: [], isBorrowed: true, catch: async () => ({}) };
  const lines = new LineRequests(access, { name: 'app' }, (start) => kept.push(start));
  const drain = (start, hasCrash) => {
    lines.endDrain();
    lines.want({ start, end: start + 1 }, {}, () => ({ kind: 'native', name: `function${start}` }));
    return lines.readWanted(() => [mappedFile], assert.fail, hasCrash);
  };
  const answerNext = () => new Promise(setImmediate).then(() => answers.shift()());

  const slow = drain(1, false);
  await drain(2, false);
  const crashed = drain(3, true);
  await answerNext();
  await answerNext();
  await Promise.all([slow, crashed]);
  assert.deepEqual(kept, [1, 3]);
});
