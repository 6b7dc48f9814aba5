// Each `version-N/` is a store as that version of the formats wrote it: a closed window with its tree and roll-ups, and
// a window that a kill left open. Hosts hold files like these, so never write one again; a new version gets its own.
import assert from 'node:assert/strict';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { detailFor, shaped } from '../../src/analysis/shape.js';
import { ALL_TIME } from '../../src/store/catalog.js';
import { queryStore } from '../../src/store/query.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { Spool } from '../../src/writers/upload/spool.js';
import { REPO } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { DB, filesUnder, scratchSettings, storedTimeline, svgTotal, WEB } from '../support/profiles.js';

process.env.TZ = 'UTC';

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
  assert.equal(tree.eventsOf(tree.path(['[Pod]web-0', '[Con]web', '[10]nginx', 'main', 'größe', 'read'])), 8);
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
  const { services } = await storedTimeline(flame_dir, 'offcpu', span, {});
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

const SECOND_START = Date.parse('2026-03-02T23:59Z');
const READ = '[Pod]web-0;[Con]web;[10]nginx;main (src/web.c:12);größe (src/size.h:3);read';

function withVersion(version, settings = scratchSettings()) {
  cpSync(join(import.meta.dirname, `version-${version}`), settings.general.flame_dir, { recursive: true });
  return settings;
}

async function folded({ general }, range, shape) {
  const { profile, warnings } = await queryStore(general.flame_dir, {
    kind: 'offcpu',
    range,
    filter: {},
    detail: detailFor(shape),
  });
  return [...encodeFolded(shaped(profile, shape).tree).toString().trim().split('\n'), ...warnings];
}

test('a store of version 2 opens whole, with its lines, times and wakers, before and after its open window is closed', async () => {
  const settings = withVersion(2);
  for (const step of [() => {}, () => new DiskWriter(settings).recover()]) {
    await step();
    assert.deepEqual(await folded(settings, ALL_TIME, { lines: true }), [
      '[20]postgres;main;libpq.so+0x10 4000',
      `${READ} 6000000`,
    ]);
    for (const startMs of [SECOND_START, SECOND_START + 60_000]) {
      assert.deepEqual(
        await folded(settings, { fromMs: startMs + 2000, untilMs: startMs + 3000 }, { lines: true, wakers: true }),
        [`${READ};[woken by];[20]postgres;commit (db/commit.py:7)_[p] 500000`],
      );
    }
  }
});

test('a store of version 3 opens whole, with its lines, times and wakers, before and after its open window is closed', async () => {
  const settings = withVersion(3);
  for (const step of [() => {}, () => new DiskWriter(settings).recover()]) {
    await step();
    assert.deepEqual(await folded(settings, ALL_TIME, { lines: true }), [
      '[20]postgres;main;libpq.so+0x10 3000',
      `${READ} 6000000`,
    ]);
    for (const startMs of [0, 30_000, 60_000].map((ms) => Date.parse('2026-03-03T23:59Z') + ms)) {
      assert.deepEqual(
        await folded(settings, { fromMs: startMs + 2000, untilMs: startMs + 3000 }, { lines: true, wakers: true }),
        [`${READ};[woken by];[20]postgres;commit (db/commit.py:7)_[p] 1000000`],
      );
    }
  }
  assert.equal(filesUnder(settings.dir, '.folded.gz').length, 2);
});

test("a window of version 3 gives its outline, and the names that a record takes from the first one's", async () => {
  const { flame_dir } = withVersion('3-outline').general;
  const linesOf = async (detail) => {
    const { profile } = await queryStore(flame_dir, { kind: 'oncpu', range: ALL_TIME, filter: {}, detail });
    return encodeFolded(profile.tree).toString().trim().split('\n');
  };
  const heavy = ['read', 'write'].map((verb) => `[20]postgres;main;${verb}_the_ahead_log 1000000`);
  assert.deepEqual(await linesOf({ isOutline: true }), ['[20]postgres;main 240', ...heavy]);
  // The folded text would stand in for a log that cannot be read.
  writeFileSync(filesUnder(flame_dir, '.folded.gz')[0], '');
  assert.deepEqual((await linesOf({})).slice(24), heavy);
});

test('versions 1, 2 and 3 add up in one range, and version 1 says that it has no seconds', async () => {
  const settings = withVersion(3, withVersion(2, storeWithout()));
  assert.deepEqual(await folded(settings, ALL_TIME, {}), [
    '[20]postgres;main;libpq.so+0x10 7000',
    '[20]postgres;main;libpq.so+0x10;[runqueue] 100',
    '[Pod]web-0;[Con]web;[10]nginx;main;größe;read 12010000',
    '[lost] 4',
  ]);
  const fromMs = Date.parse('2026-03-01T23:59:10Z');
  assert.match(
    (await folded(settings, { fromMs, untilMs: fromMs + 1000 }, {})).at(-1),
    /times within windows are not kept.*23:59:00 to/,
  );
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

test('a spool of version 2 gives back its upload, and whom it was for', async () => {
  const spool = new Spool(join(REPO, 'test/store/spool-version-2'), 2 ** 20, assert.fail);
  await spool.load();
  assert.deepEqual(await spool.read(spool.next(1)[0]), {
    query: 'name=plain&from=1772409540',
    body: Buffer.from('nginx;main 1000\n'),
    recipient: { address: 'https://profiles.example.com', tenant: 'shop', user: 'me' },
  });
});
