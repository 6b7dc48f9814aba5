// What the viewer's controls do together, and over time.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { rollUp } from '../../src/store/roll-ups.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { BROWSER, openPage, settled } from '../support/browser.js';
import { captured, DB, scratchSettings, stackOf } from '../support/profiles.js';
import { at, START, serve, writeHistory } from './history.js';

const server = await serve((await writeHistory()).dir);
after(server.stop);
const COMPARISON = `?base-from=${at(3)}&base-until=${at(9)}&from=${at(36)}&until=${at(42)}`;

async function open(t, query = '', options = {}) {
  const page = await openPage(t, (options.url ?? server.url) + query, options);
  await settled(page);
  return page;
}

async function click(page, selector) {
  await page.click(selector);
  await settled(page);
}

const seconds = async (page) => Number(await page.getAttribute('#scope', 'data-total')) / 1e6;
const clocks = async (page) =>
  (await Promise.all(['#base-from', '#base-until', '#from', '#until'].map((id) => page.inputValue(id)))).map((time) =>
    time.slice(11, 16),
  );

/** A store that a test can go on writing to. Each aggregation has one second of CPU. */
async function growingStore(t) {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  const write = (minute) =>
    writer.write([
      captured('oncpu', START + minute * 60_000, 30_000, [{ process: DB, user: stackOf('main'), weight: 1e6 }]),
    ]);
  const { url, stop } = await serve(settings.dir);
  t.after(stop);
  return { url, write, writer, settings };
}

test('a click and Compare compares a window with the one before it', BROWSER, async (t) => {
  const page = await open(t);
  await page
    .locator('.u-over')
    .click({ position: { x: (await page.locator('.u-over').boundingBox()).width * (31 / 60), y: 60 } });
  await settled(page);
  await click(page, '#compare');
  assert.match(await page.innerText('.facts'), /03:30:00 to 03:33:00.*03:27:00 to 03:30:00/s);
  assert.equal(await page.textContent('#grew tbody button'), 'encode');
});

test('a copied link stays as it was, and Refresh loads an open window after a click', BROWSER, async (t) => {
  const { url, write } = await growingStore(t);
  for (const minute of [0, 0.5]) await write(minute);
  const page = await open(t, '', { url });
  const link = page.url();
  await click(page, '.u-over');
  await write(1);
  await click(page, '#refresh');
  await click(page, '#clear-range');
  assert.equal(await seconds(page), 3);
  assert.equal(await seconds(await open(t, '', { url: link })), 2);
});

test('a page on an empty store shows the first profile, and then the next', BROWSER, async (t) => {
  const { url, write } = await growingStore(t);
  const page = await openPage(t, url);
  await page.clock.install();
  await page.reload();
  for (const count of [1, 2]) {
    await settled(page);
    await write((count - 1) / 2);
    await page.clock.runFor(5000);
    await page.waitForSelector(`#scope[data-total="${count}000000"]`);
  }
  // It would go on asking while its server stops.
  await page.close();
});

test('offcpu opens with idle waits hidden, and a service has the same colour there', BROWSER, async (t) => {
  const page = await open(t);
  const colour = () =>
    page.locator('#services > span[title=postgresql] > :first-child').evaluate(({ style }) => style.background);
  const before = await colour();
  await click(page, '#kinds [value=offcpu]');
  assert.deepEqual([await seconds(page), await colour()], [108 * 5, before]);
});

test(
  'a store of several days shows whole, and "A day earlier" widens the timeline only while it is on',
  BROWSER,
  async (t) => {
    const { url, write, writer, settings } = await growingStore(t);
    for (let hour = 0; hour <= 72; hour += 4) await write(60 * hour);
    await writer.flush();
    await rollUp(settings.general.flame_dir, 'oncpu', START, START + 73 * 3600_000);
    const page = await open(t, '?last=all', { url });
    assert.equal(await seconds(page), 19);
    const shownHours = async (selector) => {
      const [response] = await Promise.all([page.waitForResponse(/api\/timeline/), click(page, selector)]);
      const { fromMs, untilMs } = (await response.json()).ranges.shown;
      return Math.round((untilMs - fromMs) / 3600_000);
    };
    assert.equal(await shownHours('#presets [value="1h"]'), 1);
    await click(page, '#compare');
    assert.deepEqual([await shownHours('#day-before'), await shownHours('#compare')], [25, 1]);
  },
);

test("a download keeps the view, states its filters, and has the page's time zone", BROWSER, async (t) => {
  const page = await open(t, `?comm=nginx&group=service&inverted=1&until=${at(15)}`, { timezoneId: 'Asia/Tokyo' });
  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#downloads a:text("SVG")')]);
  const svg = readFileSync(await download.path(), 'utf8');
  for (const pattern of [/12:00:00 to 12:15:00/, /comm.nginx/, /inverted/i, /\[Service\]shop\/web/])
    assert.match(svg, pattern);
});

test('typed times survive Compare and the other Apply, and letters survive a load', BROWSER, async (t) => {
  const page = await open(t);
  await page.fill('#from', '2026-03-01T03:54');
  await click(page, '#compare');
  assert.deepEqual(await clocks(page), ['03:48', '03:54', '03:54', '04:00']);
  await page.fill('#base-from', '2026-03-01T03:45');
  await page.fill('#from', '2026-03-01T03:57');
  await click(page, '#range button:text("Apply")');
  assert.deepEqual(await clocks(page), ['03:45', '03:54', '03:57', '04:00']);

  const held = new Promise((resolve) => page.route(/api\/timeline/, resolve, { times: 1 }));
  await page.evaluate(() => {});
  await page.click('#clear-range');
  await page.locator('#pod').pressSequentially('web');
  await (await held).continue();
  await settled(page);
  assert.equal(await page.inputValue('#pod'), 'web');
});

test('with idle waits hidden, only the waits that are left are counted', BROWSER, async (t) => {
  const page = await open(t, '?type=offcpu&hide-idle=1');
  assert.match(await page.locator('g.frame > title').first().textContent(), /^all \(540\.0 s.*\b216 waits/);
});

test('the timeline works by keyboard, and a service keeps its colour under a filter', BROWSER, async (t) => {
  const page = await open(t);
  const colour = () =>
    page
      .locator('#services > span[title=postgresql] > :first-child')
      .evaluate((swatch) => getComputedStyle(swatch).backgroundColor);
  const before = await colour();
  for (const key of ['Home', 'ArrowRight', 'Shift+ArrowRight', 'Enter']) await page.press('#timeline', key);
  await settled(page);
  assert.match(page.url(), /from=2026-03-01T03:00:30Z&until=2026-03-01T03:01:30Z/);
  await page.fill('#comm', 'postgres');
  await page.press('#comm', 'Enter');
  await settled(page);
  assert.equal(await colour(), before);
});

test(
  "at 375 px in dark mode, the change is on the screen and a zoomed frame's callers can be read",
  BROWSER,
  async (t) => {
    const page = await open(t, COMPARISON, { viewport: { width: 375, height: 700 }, colorScheme: 'dark' });
    const { x, width } = await page.locator('#grew .change').first().boundingBox();
    assert.ok(x + width <= 375);
    await click(page, 'g[name=encode]');
    const [box, text, body] = await Promise.all(
      ['g[name=serve] > rect', 'g[name=serve] .d3-flame-graph-label', 'body'].map((selector) =>
        page.locator(selector).evaluate((element) => {
          const { fill, color, backgroundColor, opacity, fillOpacity } = getComputedStyle(element);
          return {
            fill,
            color,
            backgroundColor,
            opacity: opacity * fillOpacity * getComputedStyle(element.parentNode).opacity,
          };
        }),
      ),
    );
    const lightness = (colour) =>
      colour
        .match(/[\d.]+/g)
        .slice(0, 3)
        .reduce((sum, part) => sum + Number(part), 0) / 765;
    const behind = box.opacity * lightness(box.fill) + (1 - box.opacity) * lightness(body.backgroundColor);
    assert.ok(Math.abs(lightness(text.color) - behind) > 0.35);
  },
);

test(
  'rows far below the window are drawn for a scroll and for the keyboard, and the page keeps its height',
  BROWSER,
  async (t) => {
    const { url, writer } = await growingStore(t);
    const user = stackOf(...Array.from({ length: 200 }, (_, depth) => `level${depth}`));
    await writer.write([captured('oncpu', START, 30_000, [{ process: DB, user, weight: 1e6 }])]);
    const scrolled = await open(t, '', { url });
    const heightOf = (page) => page.evaluate('document.documentElement.scrollHeight');
    const height = await heightOf(scrolled);
    assert.deepEqual(
      await Promise.all([20, 199].map((depth) => scrolled.locator(`g[name=level${depth}]`).count())),
      [1, 0],
    );
    await scrolled.evaluate('scrollTo(0, document.documentElement.scrollHeight)');
    await scrolled.waitForSelector('g[name=level199]');
    assert.equal(await heightOf(scrolled), height);

    const typed = await open(t, '', { url });
    await typed.focus('#graph');
    for (let depth = 0; depth < 102; depth++) await typed.keyboard.press('ArrowDown');
    assert.match(await typed.textContent('#frame-details'), /^level100 /);
  },
);
