// Each figure on a page is held to the command line's for the same view, or to what must add up.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { formatValue } from '../../src/profile/units.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { BROWSER, openPage, settled } from '../support/browser.js';
import { scratch, stackprobe } from '../support/cli.js';
import { captured, DB, scratchSettings, stackOf, WEB } from '../support/profiles.js';
import { at, START, serve } from './history.js';

const own = (name, line) => ({ name, line, module: '/srv/shop', file: '/src/shop.c' });
const memcpy = { name: 'memcpy', module: '/usr/lib/libc.so.6' };
const settings = scratchSettings();
const writer = new DiskWriter(settings);
// From minute 3, `encode` has less of its own work, and calls `walk` for more.
for (let index = 0; index < 12; index++) {
  const isLate = index >= 6;
  const sample = (process, seconds, ...frames) => ({
    process,
    user: stackOf(...frames),
    weight: seconds * 1e6,
    events: seconds * 100,
  });
  const encode = [own('main', 3), own('encode', 20)];
  const oncpu = [
    sample(WEB, isLate ? 2 : 6, ...encode, memcpy),
    sample(WEB, 1, own('main', 3), own('encode', 21)),
    sample(WEB, isLate ? 9 : 1, ...encode, own('walk', 30), own('visit', 40), own('walk', 30), own('walk', 31)),
    sample(DB, 2, own('main', 5), own('plan', 50), own('scan', 60)),
    { ...sample(DB, 2, own('plan', 50), own('scan', 60)), cut: 'no_rule' },
    ...Array.from({ length: 60 }, (_, callee) =>
      sample(DB, 0.1, own('main', 5), own('fan', 70), own(`f${callee}`, 80)),
    ),
  ];
  const memleak = [{ process: DB, user: stackOf('main', 'malloc'), weight: (index + 1) * 2 ** 20 }];
  await writer.write(
    Object.entries({ oncpu, memleak }).map(([kind, samples]) =>
      captured(kind, START + index * 30_000, 30_000, samples),
    ),
  );
}
const server = await serve(settings.dir);
after(server.stop);

async function json(...args) {
  const { status, stdout, stderr } = await stackprobe([...args, '--json', '--output-dir', settings.dir]);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

const seconds = (weight) => formatValue(weight, 'microseconds');

async function open(t, query) {
  const page = await openPage(t, `${server.url}?${query}`);
  await settled(page);
  return page;
}

async function cells(page, table) {
  await page.waitForSelector(`${table} tbody tr`);
  return page.$$eval(`${table} tbody tr`, (rows) =>
    rows.map((row) => [...row.cells].map(({ textContent }) => textContent)),
  );
}

const sharesIn = async (page, table) =>
  (await page.locator(`${table} td:last-child small`).allTextContents()).map(Number.parseFloat);

test('in a comparison, after less before is the change, and its pprof reads back', BROWSER, async (t) => {
  const page = await open(t, `base-from=${at(0)}&base-until=${at(3)}&from=${at(3)}&until=${at(6)}`);
  const sides = [`${at(0)}..${at(3)}`, `${at(3)}..${at(6)}`];
  const { functions } = await json('diff', ...sides);
  const { creditedBefore, credited } = functions.find(({ name }) => name === 'encode');
  assert.deepEqual([creditedBefore, credited], [42e6, -24e6]);
  assert.deepEqual(
    (await cells(page, '#shrank')).find(([name]) => name === 'encode'),
    ['encode', '42.00 s', '18.00 s', '-24.00 s'],
  );

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#downloads a:text("pprof")')]);
  const path = join(scratch(), 'change.pb.gz');
  await download.saveAs(path);
  const selves = ({ functions }) =>
    functions.flatMap(({ name, selfBefore, selfAfter }) => `${name} ${selfBefore} ${selfAfter}`).sort();
  assert.deepEqual(selves(await json('diff', path)), selves({ functions }));
  assert.equal((await json('top', path)).total, (await json('top', '--from', at(3))).total);
});

test(
  "no share of a line or of a recursive function's callers is over the whole, and a cut list says so",
  BROWSER,
  async (t) => {
    const page = await open(t, `lines=1&function=${encodeURIComponent('encode (src/shop.c:21)')}`);
    await cells(page, '#its-lines');
    assert.deepEqual(await sharesIn(page, '#its-lines'), [90, 10]);

    await page.goto(`${server.url}?function=walk`);
    const { callers } = await json('top', '--focus', 'walk');
    assert.deepEqual(
      await cells(page, '#callers'),
      callers.map(({ name, weight }) => [name, `${seconds(weight)}100.00%`]),
    );

    await page.goto(`${server.url}?function=fan`);
    assert.deepEqual((await cells(page, '#callees')).slice(50), [['Only the first 50 are listed.']]);
  },
);

test('a function is lit on all its lines, and a match is a share of the zoom', BROWSER, async (t) => {
  const page = await open(t, 'lines=1&function=encode&service=shop/web');
  assert.equal(await page.textContent('#matched'), 'Matched 100.00%');
  assert.equal(await page.locator('rect[fill="#e56bf0"]').count(), 2);
  await page.goto(`${server.url}?search=memcpy`);
  await page.click('g[name=encode]');
  await settled(page);
  assert.equal(await page.textContent('#matched'), 'Matched 40.00% of the zoom');
});

test('an early range of a level gives the level then', BROWSER, async (t) => {
  const page = await open(t, `type=memleak&from=${at(0)}&until=${at(1)}`);
  assert.match(await page.textContent('#scope'), /level at the end 2\.00 MiB/);
});

test("what was grafted in one service is not counted in another's", async () => {
  const graftedIn = async (service) => (await json('top', '--service', service)).grafted;
  assert.deepEqual([await graftedIn(WEB.service), await graftedIn(DB.service)], [0, 24e6]);
});
