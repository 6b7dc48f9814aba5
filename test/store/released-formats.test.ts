// `version-1/` is a store as that version of the formats wrote it: a closed window with its tree and roll-ups, a window
// that a kill left open, and a spool. Hosts hold files like these, so never write it again; a new version gets its own.
import assert from 'node:assert/strict';
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { encodeFolded } from '../../src/formats/folded-writer.js';
import { ALL_TIME, Catalog } from '../../src/store/catalog.js';
import { queryStore } from '../../src/store/query.js';
import { timelineOf } from '../../src/store/timeline.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { Spool } from '../../src/writers/upload/spool.js';
import { DB, filesUnder, scratchSettings, svgTotal, WEB } from '../support/profiles.js';

function storeWithout(...endings) {
  const settings = scratchSettings();
  const { flame_dir } = settings.general;
  cpSync(join(import.meta.dirname, 'version-1'), flame_dir, { recursive: true });
  for (const path of endings.flatMap((ending) => filesUnder(flame_dir, ending))) rmSync(path);
  return settings;
}

async function assertWhole({ general: { flame_dir } }) {
  const { profile, warnings } = await queryStore(flame_dir, { kind: 'offcpu', range: ALL_TIME, filter: {} });
  const { tree, host, span, processes, accounting, buildIds } = profile;
  assert.deepEqual(warnings, []);
  assert.deepEqual(encodeFolded(tree).toString().split('\n').sort(), [
    '',
    '[20]postgres;main;libpq.so+0x10;[runqueue] 100',
    '[Pod]web-0;[Con]web;[10]nginx;main;größe;read 10000',
    '[lost] 4',
  ]);
  assert.equal(tree.waitsOf(tree.path(['[Pod]web-0', '[Con]web', '[10]nginx', 'main', 'größe', 'read'])), 8);
  assert.deepEqual(
    [host, span, processes, buildIds],
    [
      'test-host',
      { fromMs: Date.parse('2026-03-01T23:59Z'), untilMs: Date.parse('2026-03-02T00:01Z') },
      [WEB, DB],
      { 'libpq.so': '0123abcd' },
    ],
  );
  assert.deepEqual([accounting.samples, accounting.lost, accounting.unnamedFrames], [16, { counts_full: 4 }, 4]);
  const { services } = await timelineOf(await Catalog.read(flame_dir, 'offcpu'), span, {});
  assert.deepEqual(
    services.map(({ name }) => name),
    ['shop/web', 'postgresql', '[lost]'],
  );
}

for (const [source, without] of [
  ['its daily roll-up', ['59-00.000Z.folded.gz', 'T23.rollup']],
  ['its hourly roll-up', ['59-00.000Z.folded.gz', '01.rollup']],
  ['its window', ['.rollup']],
  ['its window without the tree', ['.rollup', '.tree']],
]) {
  test(`a store of version 1 opens whole from ${source}`, () => assertWhole(storeWithout(...without)));
}

test('an open window of version 1 is closed and drawn', async () => {
  const settings = storeWithout();
  await new DiskWriter(settings).recover();
  assert.deepEqual(filesUnder(settings.dir, '.open.jsonl'), []);
  assert.equal(svgTotal(join(settings.general.svg_dir, 'offcpu/latest.svg')), 7072);
  await assertWhole(settings);
});

test('a spool of version 1 gives back its uploads, in order', async () => {
  const spool = new Spool(join(storeWithout().general.flame_dir, 'pyroscope-spool'), 2 ** 20, assert.fail);
  await spool.load();
  const uploads = [];
  for (const entry of spool.next(spool.length)) {
    const { query, body } = await spool.read(entry);
    uploads.push([query, body.toString()]);
  }
  assert.deepEqual(uploads, [
    ['name=plain&from=1772409540', 'nginx;main 1000\n'],
    ['name=compressed&from=1772409570', 'nginx;main 2000\n'],
  ]);
});
