import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { BROWSER, fitsWidth, openPage, settled } from '../support/browser.js';
import { scratch } from '../support/cli.js';
import { foldedTotal } from '../support/profiles.js';
import { at, MARKUP, serve, writeHistory } from './history.js';

const settings = await writeHistory();
const server = await serve(settings.dir);
after(server.stop);

async function open(t, query = '', options) {
  const page = await openPage(t, server.url + query, options);
  await settled(page);
  return page;
}

async function seconds(page) {
  await settled(page);
  return Number(await page.getAttribute('#scope', 'data-total')) / 1e6;
}

async function drag(page, fromMinute, untilMinute) {
  const { x, y, width } = await page.locator('.u-over').boundingBox();
  await page.mouse.move(x + (width * fromMinute) / 60, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + (width * untilMinute) / 60, y + 40);
  await page.mouse.up();
  await settled(page);
}

const names = (page, table) => page.locator(`${table} tbody button`).allTextContents();
const WHOLE = 48 * 30 + 60 * 36;

test('dragging selects a range, a click one window, and Back returns', BROWSER, async (t) => {
  const page = await open(t);
  assert.equal(await seconds(page), WHOLE);
  await drag(page, 45, 36);
  assert.equal(await seconds(page), 18 * 36);
  assert.match(await page.textContent('#scope'), /03:36:00 to 03:45:00/);
  await drag(page, 10, 10);
  assert.equal(await seconds(page), 6 * 30);
  await drag(page, 16, 20);
  assert.equal(await page.textContent('#empty'), 'Nothing is stored in this range.');
  for (const expected of [6 * 30, 18 * 36, WHOLE]) {
    await page.goBack();
    assert.equal(await seconds(page), expected);
  }
});

test('the timeline is in cores by service, and a gap is a gap', BROWSER, async (t) => {
  const page = await open(t);
  const { x, y, width, height } = await page.locator('.u-over').boundingBox();
  for (const [minute, text] of [
    [40, 'shop/web0.80 cores'],
    [18, 'shop/webno data'],
    [5, 'shop/web0.60 cores'],
  ]) {
    await page.mouse.move(x + (width * minute) / 60, y + 40);
    await page.waitForSelector(`#services:has-text("${text}")`);
  }
  const paintedAt = (minute) =>
    page.evaluate(
      ([left, top]) => {
        const canvas = document.querySelector('canvas');
        const box = canvas.getBoundingClientRect();
        return canvas.getContext('2d').getImageData(left - box.x, top - box.y, 1, 1).data[3] > 0;
      },
      [x + (width * minute) / 60, y + height - 8],
    );
  assert.deepEqual(await Promise.all([14.8, 15.2, 20.8, 21.2, 59.8].map(paintedAt)), [true, false, false, true, true]);
});

test('filters narrow the graph and the timeline, and idle waits can be hidden', BROWSER, async (t) => {
  const page = await open(t);
  const filter = async (id, value) => {
    await page.fill(id, value);
    await page.press(id, 'Enter');
    return seconds(page);
  };
  assert.equal(await filter('#namespace', 'shop'), 48 * 18 + 60 * 24);
  assert.deepEqual(await page.locator('#pod-choices option').evaluateAll((all) => all.map(({ value }) => value)), [
    'web-1',
    'web-0',
  ]);
  assert.equal(await filter('#pod', 'web-1'), 60 * 24);
  assert.deepEqual(await page.locator('#services .name').allTextContents(), ['shop/web']);
  assert.equal(await filter('#comm', 'postgres'), 0);
  assert.match(await page.textContent('#empty'), /No stack matches/);
  assert.equal(await page.isVisible('#results'), false);

  await page.goto(`${server.url}?type=offcpu`);
  assert.equal(await seconds(page), 108 * 25);
  await page.check('#hide-idle');
  assert.equal(await seconds(page), 108 * 5);
  assert.deepEqual(await page.locator('#services .name').allTextContents(), ['postgresql']);
  await page.click('#kinds [value=memleak]');
  await settled(page);
  assert.match(await page.textContent('#scope'), /level at the end 120.0 MiB/);
});

test('search, zoom, inversion and sorting all survive a reload', BROWSER, async (t) => {
  const page = await open(t, `?from=${at(0)}&until=${at(15)}`);
  assert.deepEqual((await names(page, '#functions')).slice(0, 2), ['parse', 'query']);
  await page.click('th button:text("Total")');
  await settled(page);
  assert.deepEqual((await names(page, '#functions')).slice(0, 2), ['main', 'serve']);
  await page.click('#functions button[title=query]');
  await settled(page);
  assert.deepEqual(await page.locator('g:has(> rect[fill="#e56bf0"]) > title').allTextContents(), [
    'query (270.0 s, 30.00%)',
  ]);

  await page.check('#inverted');
  await settled(page);
  await page.click('g[name=encode]');
  await page.fill('#search', 'enc|serve');
  const shown = async () => {
    await settled(page);
    return [
      await page.textContent('#matched'),
      await names(page, '#functions'),
      await page.locator('g.frame').evaluateAll((all) => all.map((g) => g.getAttribute('name'))),
    ];
  };
  const expected = [
    'Matched 100.00% of the zoom',
    ['serve', 'encode'],
    ['all', 'encode', 'serve', 'main', '[10]nginx', '[Con]web', '[Pod]web-0'],
  ];
  assert.deepEqual(await shown(), expected);
  await page.reload();
  assert.deepEqual(await shown(), expected);
});

test('a comparison ranks the change, across a restart and ranges of unequal length', BROWSER, async (t) => {
  const page = await open(t);
  await drag(page, 36, 57);
  await page.click('#compare');
  await settled(page);
  await page.keyboard.down('Shift');
  await drag(page, 3, 9);
  await page.keyboard.up('Shift');
  await page.reload();
  await settled(page);
  assert.deepEqual([await names(page, '#grew'), await names(page, '#shrank')], [['encode'], ['parse']]);
  assert.equal(await page.textContent('#grew .change'), '+378.0 s');
  const redness = async (name) => {
    const fill = await page.getAttribute(`g[name=${name}] > rect`, 'fill');
    return Math.sign(Number.parseInt(fill.slice(1, 3), 16) - Number.parseInt(fill.slice(5), 16));
  };
  assert.deepEqual([await redness('encode'), await redness('parse'), await redness('query')], [1, -1, 0]);
});

test('a comparison with a side that is empty still lists the change', BROWSER, async (t) => {
  const page = await open(t, `?pod=web-0&base-until=${at(15)}&from=${at(30)}`);
  assert.deepEqual([await names(page, '#grew'), await names(page, '#shrank')], [[], ['parse', 'encode']]);
  await page.click('#day-before');
  await settled(page);
  assert.match(await page.textContent('#warnings'), /nothing is stored in the earlier range/);
});

test('a Pod, a process and a frame named like HTML stay text', BROWSER, async (t) => {
  const page = await open(t, `?pod=${encodeURIComponent(MARKUP)}&search=${encodeURIComponent(MARKUP)}`);
  await page.locator('g.frame').last().hover();
  assert.deepEqual([await page.textContent('#services .name'), ...(await names(page, '#functions'))], [MARKUP, MARKUP]);
  assert.ok((await page.textContent('#frame-details')).startsWith(MARKUP));
  assert.equal(await page.locator('img').count(), 0);
});

test('it works by keyboard, on a narrow screen', BROWSER, async (t) => {
  const page = await open(t, '', { viewport: { width: 360, height: 700 }, colorScheme: 'dark' });
  await page.fill('#from', '2026-03-01T03:54');
  await page.press('#from', 'Enter');
  assert.equal(await seconds(page), 12 * 36);
  for (const key of ['ArrowDown', 'ArrowLeft', 'ArrowLeft', 'Enter']) await page.press('#graph', key);
  await settled(page);
  assert.deepEqual(
    await page.locator('g.frame > title').evaluateAll((all) => all.map(({ textContent }) => textContent.split(' ')[0])),
    ['all', '[20]postgres', 'main', 'query'],
  );
  assert.ok(await fitsWidth(page));
});

test('a download holds what is shown', BROWSER, async (t) => {
  const page = await open(t, '?comm=postgres');
  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#downloads a:text("folded")')]);
  assert.equal(foldedTotal(readFileSync(await download.path(), 'utf8')) / 1e6, await seconds(page));
});

test('a bad link and an empty store each say what to do', BROWSER, async (t) => {
  const page = await open(t, '?from=teatime', { expectedError: /status of 400/ });
  assert.match(await page.innerText('#error'), /cannot read the time "teatime"/);
  const empty = await serve(join(scratch(), 'none'));
  t.after(empty.stop);
  const other = await openPage(t, empty.url);
  await settled(other);
  assert.match(await other.innerText('main'), /No oncpu profiles are stored yet/);
});

test('index.html opens from disk, and a bar opens its SVG', BROWSER, async (t) => {
  const page = await openPage(t, `file://${settings.general.svg_dir}/index.html`);
  const bars = page.locator('svg a[href^="oncpu/"]');
  assert.equal(await bars.count(), 18);
  await bars.last().click();
  assert.equal(await page.getAttribute('svg', 'data-total'), String(6 * 36e6));
});
