import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { ALL_TIME } from '../../src/store/catalog.js';
import { OUTLINE_SHARE } from '../../src/store/outlines.js';
import { queryOutline, queryStore } from '../../src/store/query.js';
import { rollUp } from '../../src/store/roll-ups.js';
import { scratch } from '../support/cli.js';
import { filesUnder } from '../support/profiles.js';
import { START, writeHistory, writeLargeWindows } from '../viewer/history.js';

const { general } = await writeLargeWindows(6);

function copyOfStore() {
  const folder = scratch();
  cpSync(general.flame_dir, folder, { recursive: true });
  return folder;
}

const outlineIn = (folder, range = ALL_TIME, names) => queryOutline(folder, { kind: 'oncpu', range, names });
const wholeIn = (folder, range = ALL_TIME) => queryStore(folder, { kind: 'oncpu', range, filter: {} });

async function assertOutlines(folder, range) {
  const [outline, { profile: whole }] = [await outlineIn(folder, range), await wholeIn(folder, range)];
  assert.deepEqual([outline.tree.total, outline.span], [whole.tree.total, whole.span]);
  // The windows at a range's edges are read whole.
  assert.ok(outline.tree.size < whole.tree.size / (range ? 3 : 10), `${outline.tree.size} of ${whole.tree.size} nodes`);
  const [totals, outlined] = [whole.tree.totals(), outline.tree.totals()];
  const most = OUTLINE_SHARE * whole.tree.total;
  for (let node = 1; node < whole.tree.size; node++) {
    const lacking = totals[node] - (outlined[outline.tree.find(whole.tree.framesOf(node))] ?? 0);
    assert.ok(lacking >= 0 && lacking < most, `${whole.tree.framesOf(node)} lacks ${lacking}`);
  }
}

test('a sum of outlines has the whole total, and no frame is heavier than it should be, or visibly lighter', async () => {
  await assertOutlines(general.flame_dir);
  await assertOutlines(general.flame_dir, { fromMs: START + 70_000, untilMs: START + 1000_000 });
});

test("a roll-up's outline does the same", async () => {
  const folder = copyOfStore();
  await rollUp(folder, 'oncpu', 0, START + 2 * 3600_000);
  for (const path of filesUnder(`${folder}/oncpu`)) rmSync(path);
  await assertOutlines(folder);
});

test('there is no outline of a short range, of small windows, or where debug files may give other names', async () => {
  assert.equal(await outlineIn(general.flame_dir, { fromMs: START, untilMs: START + 2 * 180_000 }), undefined);
  assert.equal(await outlineIn((await writeHistory()).general.flame_dir), undefined);
  assert.equal(await outlineIn(general.flame_dir, ALL_TIME, { mayRename: () => true }), undefined);
});

test('a damaged outline is not drawn, and costs the whole profile nothing', async () => {
  const folder = copyOfStore();
  const [path] = filesUnder(folder, '.json');
  const description = JSON.parse(readFileSync(path, 'utf8'));
  for (const damage of [{ stacks: description.outline.stacks.slice(0, 400) }, { total: 1 }]) {
    writeFileSync(path, JSON.stringify({ ...description, outline: { ...description.outline, ...damage } }));
    assert.equal(await outlineIn(folder), undefined);
    const { profile, warnings } = await wholeIn(folder);
    assert.deepEqual([profile.tree.total, warnings], [6 * 4000 * 10_000, []]);
  }
});
