import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { before, test } from 'node:test';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { BROWSER, IS_FIREFOX, openPage } from '../support/browser.js';
import { aggregation, DB, filesUnder, scratchSettings, svgTotal, WEB } from '../support/profiles.js';

process.env.TZ = 'UTC';
const START = Date.parse('2026-03-01T23:58:00Z');
const settings = scratchSettings('general = { aggregation_period = 60; period = 60; multi_instance = true }');
const svgDir = settings.general.svg_dir;
const WINDOWS = ['01-23-58', '01-23-59', '02-00-00', '02-00-01'].map((time) => `2026-03-${time}-00.svg`);
const PHONE = { viewport: { width: 375, height: 667 }, isMobile: true, hasTouch: true };

// The second window is empty, and is written last, as after a crash.
before(async () => {
  for (const index of [0, 2, 3, 1]) {
    const rows = [
      [WEB, 'main;serve_a_request_with_a_long_name;read', 6e6],
      [DB, 'main;plan', 2e6],
    ];
    await new DiskWriter(settings).write([
      aggregation('oncpu', START + index * 60_000, 60_000, index === 1 ? [] : rows),
    ]);
  }
  await maintain(settings, { nowMs: START + 2 * 86_400_000 });
});

async function staticServer(t) {
  const server = createServer(({ url }, response) => {
    if (!url.startsWith('/some/path/')) return response.writeHead(204).end();
    response.setHeader('Content-Type', url.endsWith('.svg') ? 'image/svg+xml' : 'text/html');
    response.end(readFileSync(join(svgDir, url.slice('/some/path/'.length))));
  });
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}/some/path`;
}

async function follow(page, rel) {
  const from = page.url();
  await page.click(`a[rel=${rel}]`);
  await page.waitForURL((url) => url.href !== from);
  return basename(page.url());
}

for (const [how, baseOf, options] of [
  ['from disk', async () => `file://${svgDir}`],
  ['from a static server', staticServer],
  ['without scripts', async () => `file://${svgDir}`, { javaScriptEnabled: false }],
]) {
  test(`each SVG leads to the one before, the one after and the index, ${how}`, BROWSER, async (t) => {
    const page = await openPage(t, `${await baseOf(t)}/oncpu/2026-03-01/${WINDOWS[0]}`, options);
    assert.equal(await page.getAttribute('a[rel=prev]', 'href'), null);
    for (const name of WINDOWS.slice(1)) assert.equal(await follow(page, 'next'), name);
    assert.equal(await page.getAttribute('a[rel=next]', 'href'), null);
    for (const name of WINDOWS.slice(0, -1).reverse()) assert.equal(await follow(page, 'prev'), name);
    assert.equal(await follow(page, 'index'), 'index.html');
  });
}

const linksOf = (path, rel = '\\w+') =>
  [...readFileSync(path, 'utf8').matchAll(new RegExp(`<a rel="${rel}" href="([^"]+)"`, 'g'))].map(([, href]) =>
    join(path, '..', href),
  );

function assertNoDeadLink(folder) {
  const files = filesUnder(folder);
  for (const path of filesUnder(folder, '.svg'))
    for (const target of linksOf(path)) assert.ok(files.includes(target), `${path}: ${target}`);
}

test('every link of the latest, daily and per-process SVGs leads to a file', () => {
  assertNoDeadLink(svgDir);
  const namesFrom = (path) => linksOf(join(svgDir, path)).map((target) => basename(target));
  assert.deepEqual(namesFrom('oncpu/latest.svg'), [WINDOWS[0], WINDOWS[2], 'index.html']);
  assert.deepEqual(namesFrom('daily/oncpu/2026-03-01.svg'), ['2026-03-02.svg', 'index.html']);
  assert.deepEqual(namesFrom('oncpu/2026-03-02/processes/2026-03-02-00-00-00-10-nginx.svg'), [
    '2026-03-01-23-58-00-10-nginx.svg',
    '2026-03-02-00-01-00-10-nginx.svg',
    'index.html',
    WINDOWS[2],
  ]);
  assert.deepEqual(namesFrom(`oncpu/2026-03-02/${WINDOWS[2]}`).slice(3), [
    '2026-03-02-00-00-00-10-nginx.svg',
    '2026-03-02-00-00-00-20-postgres.svg',
  ]);
});

test('links follow time after local time has gone back, join the kinds, and outlast retention', async (t) => {
  t.after(() => Object.assign(process.env, { TZ: 'UTC' }));
  const own = scratchSettings(
    'general = { aggregation_period = 600; period = 600; multi_instance = true }; retention = { days = 1 }',
  );
  const [writer, folder] = [new DiskWriter(own), own.general.svg_dir];
  const hours = [0, 1, 2, 3, 4, 5];
  for (const hour of hours) {
    process.env.TZ = hour < 3 ? 'Asia/Tokyo' : 'America/Los_Angeles';
    await writer.write(
      ['oncpu', 'mem'].map((kind) => aggregation(kind, START + hour * 3600_000, 600_000, [[DB, 'main', hour + 1]])),
    );
  }
  const first = join(folder, 'oncpu/2026-03-02/2026-03-02-08-58-00.svg');
  const chainFrom = (path) => (path ? [svgTotal(path), ...chainFrom(linksOf(path, 'next')[0])] : []);
  assert.deepEqual(chainFrom(first), [1, 2, 3, 4, 5, 6]);
  assert.deepEqual(linksOf(first, 'alternate'), [first.replace('/oncpu/', '/mem/')]);
  assertNoDeadLink(folder);

  for (let hour = 6; hour < 26; hour++) await writer.write([aggregation('io', START + hour * 3600_000, 600_000, [])]);
  await maintain(own, { nowMs: START + 25.5 * 3600_000 });
  assert.ok(!existsSync(first));
  assertNoDeadLink(folder);
});

test('on a phone in dark mode, an SVG is dark, fits the screen, and zooms at a tap', BROWSER, async (t) => {
  const page = await openPage(t, `file://${svgDir}/oncpu/2026-03-02/${WINDOWS[2]}`, { ...PHONE, colorScheme: 'dark' });
  assert.equal(await page.evaluate('innerWidth'), 375);
  for (const part of ['h1', 'a[rel=index]', '#reset', '#scope', '#trust', '#frames']) {
    const { x, width } = await page.locator(part).boundingBox();
    assert.ok(x >= 0 && x + width <= 375, part);
  }
  const lightnessOf = (selector, property) =>
    page.$eval(selector, (element, name) => Number(/\d+/.exec(getComputedStyle(element)[name])[0]), property);
  assert.ok((await lightnessOf('#paper', 'fill')) < 50 && (await lightnessOf('#scope', 'color')) > 200);
  // Playwright cannot tap in Firefox.
  await page[IS_FIREFOX ? 'click' : 'tap']('g:has(> title:text-matches("^plan ")) > rect');
  await page.waitForURL(/zoom=/);
  assert.doesNotMatch(await page.textContent('#frames'), /nginx/);
});

test("an empty window's bar shows the focus", BROWSER, async (t) => {
  const page = await openPage(t, `file://${svgDir}/index.html`);
  const day = page.locator(`svg:has(a[href$="${WINDOWS[1]}"])`);
  const unfocused = await day.screenshot();
  await page.locator(`svg a[href$="${WINDOWS[1]}"]`).focus();
  assert.ok(!unfocused.equals(await day.screenshot()));
});
