import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { KIND_NAMES } from '../../src/profile/kinds.js';
import { readProfileFiles } from '../../src/store/profile-files.js';
import { writeProfile } from '../../src/writers/profile-file.js';
import { scratch, stackprobe } from '../support/cli.js';
import { aggregation, DB, foldedTotal } from '../support/profiles.js';

async function written(kind, weight) {
  const path = join(scratch(), `${weight}.folded`);
  await writeProfile({ profile: aggregation(kind, 0, 1000, [[DB, 'main;work', weight]]) }, path);
  return path;
}

async function read(...paths) {
  const { kind, tree } = await readProfileFiles(paths);
  return [kind, tree.total];
}

test('a folded file comes back as its own kind, and adds up the same for a tool that knows no comments', async () => {
  for (const kind of KIND_NAMES) {
    for (const weight of [4096, 3 * 10_309]) {
      const path = await written(kind, weight);
      assert.deepEqual(await read(path), [kind, weight]);
      assert.equal(foldedTotal(readFileSync(path, 'utf8')), weight);
    }
  }
  assert.equal(readFileSync(await written('oncpu', 10_309), 'utf8'), '[20]postgres;main;work 10309\n');
});

test('folded files of two kinds are not added up, and neither are levels', async () => {
  assert.deepEqual(await read(await written('mem', 5), await written('mem', 7)), ['mem', 12]);
  assert.deepEqual(await read(await written('memleak', 5), await written('memleak', 7)), ['memleak', 7]);
  await assert.rejects(
    read(await written('mem', 5), await written('io', 7)),
    /holds io, which cannot be merged with mem/,
  );
});

test('--lines warns of folded text only if its names have no lines', async () => {
  const path = join(scratch(), 'a.folded');
  for (const [text, isWarned] of [
    ['main (a.py:3)_[p];work (a.c:7) 5\n', false],
    ['main;work 5\n', true],
  ]) {
    writeFileSync(path, text);
    assert.equal(/no frame has a line/.test((await stackprobe(['top', '--lines', path])).stderr), isWarned);
  }
});
