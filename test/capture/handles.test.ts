import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import { Handles } from '../../src/targets/handles.js';
import { REPO } from '../support/cli.js';

test("a new program's file is caught before the command lines of thousands of earlier processes are read", async () => {
  const [handles, hog] = [new Handles(() => 64), { uid: 1000 }];
  let commandLines = 0;
  const readCommandLine = (owner) =>
    handles.call(owner, () => setImmediate().then(() => commandLines++), undefined, 'bulk');
  const all = [...Array.from({ length: 2000 }, () => ({ uid: 1000 })), hog].map(readCommandLine);
  assert.ok((await handles.call(hog, async () => commandLines)) < 10);
  await Promise.all(all);
  assert.equal(commandLines, 2001);
});

test('a file of many pages is read whole, or up to the limit', async () => {
  const [handles, path] = [new Handles(() => 64), `${REPO}/package-lock.json`];
  assert.equal(await handles.read({ uid: 0 }, path, 1 << 24), readFileSync(path, 'utf8'));
  assert.equal(await handles.read({ uid: 0 }, path, 5000), readFileSync(path).toString('utf8', 0, 5000));
});
