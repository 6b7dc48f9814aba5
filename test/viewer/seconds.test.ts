// The pages over a store that has times, lines and wakers.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { BROWSER, openPage, settled } from '../support/browser.js';
import { scratch, stackprobe } from '../support/cli.js';
import { second, writeIncidents } from '../support/incidents.js';
import { serve } from './history.js';

const { dir } = await writeIncidents();
const server = await serve(dir);
after(server.stop);

async function open(t, url) {
  const page = await openPage(t, url);
  await settled(page);
  return page;
}

async function drag(page, selector, from, to) {
  const { x, y, width, height } = await page.locator(selector).boundingBox();
  await page.mouse.move(x + width * from[0], y + height * from[1]);
  await page.mouse.down();
  await page.mouse.move(x + width * to[0], y + height * to[1]);
  await page.mouse.up();
  await settled(page);
}

async function rows(page, table) {
  await page.waitForSelector(`${table} tbody tr`);
  return page.locator(`${table} tbody tr`).allInnerTexts();
}

const selection = (page, part = 'search') =>
  ['from', 'until'].map((name) =>
    new Date(new URLSearchParams(new URL(page.url())[part].slice(1)).get(name)).toISOString(),
  );
const AROUND_BURST = `shown-from=${second(130)}&shown-until=${second(140)}`;

test('a drag on the timeline or the heat map selects tenths of a second', BROWSER, async (t) => {
  const page = await open(t, `${server.url}?${AROUND_BURST}`);
  await drag(page, '.u-over', [0.12, 0.5], [0.32, 0.5]);
  assert.deepEqual(selection(page), [131.2, 133.2].map(second));
  assert.match((await rows(page, '#functions'))[0], /^qsort\s+2\.00 s/);
  await drag(page, '#heat canvas', [0.15, 0.75], [0.15, 0.35]);
  assert.deepEqual(selection(page), [131.2, 131.7].map(second));
  assert.match((await rows(page, '#functions'))[0], /^qsort\s+500/);
});

test('a search draws when its function ran, and a trailing space changes nothing', BROWSER, async (t) => {
  const page = await open(t, `${server.url}?${AROUND_BURST}`);
  const answered = page.waitForResponse(/api\/activity/);
  await page.fill('#search', 'reindex ');
  const { fromMs, stepMs, values } = await (await answered).json();
  const edges = [values.findIndex(Boolean), values.findLastIndex(Boolean) + 1];
  assert.deepEqual(
    edges.map((step) => new Date(fromMs + step * stepMs).toISOString()),
    [131.2, 133.2].map(second),
  );
  await page.waitForSelector('#activity');
  assert.match((await rows(page, '#functions')).join(), /^reindex/);
});

test('a finding is marked, and opens the stall with its lines, its waker and what that did', BROWSER, async (t) => {
  const page = await open(t, server.url);
  await page.click('.finding[title*="commit"]');
  await settled(page);
  assert.deepEqual(selection(page), [250, 256].map(second));
  assert.deepEqual(await Promise.all(['#wakers', '#hide-idle'].map((id) => page.isChecked(id))), [true, true]);
  assert.match((await rows(page, '#its-lines'))[0], /web\.c:50/);
  assert.match((await rows(page, '#its-wakers'))[0], /audit/);
  assert.match((await rows(page, '#work'))[0], /^audit\s+on a CPU/);
});

test('on a laptop, findings come without moving the graph, keep their numbers, and lead back', BROWSER, async (t) => {
  const page = await openPage(t, 'about:blank', { viewport: { width: 1366, height: 680 }, expectedError: /^http:/ });
  const held = new Promise((resolve) => page.route(/api\/findings/, resolve, { times: 1 }));
  await page.goto(server.url);
  await settled(page);
  const graph = await page.locator('#graph').boundingBox();
  await (await held).continue();
  await page.waitForSelector('#findings li');
  assert.deepEqual(await page.locator('#graph').boundingBox(), graph);
  assert.ok(graph.y < 560, String(graph.y));

  const listed = () => page.locator('#findings b').allTextContents();
  const names = await listed();
  assert.deepEqual(names.toSorted(), ['commit', 'encode', 'reindex', 'remember']);
  for (const name of names) {
    await page.press(`#findings button:has(b:has-text("${name}"))`, 'Enter');
    await settled(page);
    assert.match(await page.textContent('g:has(> rect[fill="#e56bf0"]) > title'), new RegExp(`^${name} `));
    assert.deepEqual([await listed(), await page.textContent('#findings button:focus b')], [names, name]);
  }
  await page.click('#back');
  await settled(page);
  assert.deepEqual([...new URL(page.url()).searchParams.keys()], ['at']);
  assert.equal(await page.evaluate('document.activeElement.id'), 'timeline');
});

test('findings that cannot be looked for say why', BROWSER, async (t) => {
  const page = await openPage(t, server.url, { expectedError: /status of 503/ });
  await page.route(/api\/findings/, (route) => route.fulfill({ status: 503, body: 'too many queries' }));
  await page.click('#refresh');
  await page.waitForSelector('#findings-note:has-text("too many queries")');
});

test('own frames lead with own code, and any function has its callers and callees', BROWSER, async (t) => {
  const page = await open(t, `${server.url}?from=${second(400)}&service=shop/web`);
  assert.match((await rows(page, '#functions'))[0], /^memcpy/);
  await page.click('#frames [value=own]');
  await settled(page);
  assert.match((await rows(page, '#functions'))[0], /^encode/);
  await page.click('#frames [value=all]');
  await page.click('#functions button[title=encode]');
  assert.match((await rows(page, '#callers'))[0], /^main.*100/s);
  assert.match((await rows(page, '#callees'))[0], /^memcpy.*100/s);
});

test('memleak shows its level, and who holds it', BROWSER, async (t) => {
  const page = await open(t, `${server.url}?type=memleak&frames=own`);
  assert.match((await rows(page, '#functions')).slice(0, 2).join(), /^cache.*remember\s+40\.05 MiB/s);
});

test('a saved page has the same timeline and selection', BROWSER, async (t) => {
  const path = join(scratch(), 'x.html');
  await stackprobe(['render', '--output-dir', dir, '--from', second(130), '--until', second(140), '-o', path]);
  const page = await open(t, `file://${path}`);
  await drag(page, '.u-over', [0.12, 0.5], [0.32, 0.5]);
  assert.deepEqual(selection(page, 'hash'), [131.2, 133.2].map(second));
  assert.match((await rows(page, '#functions'))[0], /^qsort\s+2\.00 s/);
});

test('a saved comparison has both sides on its timeline, and the figures of diff', BROWSER, async (t) => {
  const path = join(scratch(), 'x.html');
  const sides = [`${second(100)}..${second(120)}`, `${second(125)}..${second(145)}`];
  await stackprobe(['diff', '--output-dir', dir, '--frames', 'own', ...sides, '-o', path]);
  const page = await open(t, `file://${path}`);
  assert.match((await rows(page, '#grew'))[0], /^reindex\s+0\S* \S*s\s+2\.00 s\s+\+2\.00 s/);
  assert.equal(await page.locator('.band.baseline:visible, .band.selected:visible').count(), 2);
  // The timeline runs from second 100 to 145, so this is the later side's time before the burst.
  await drag(page, '.u-over', [25 / 45, 0.5], [30 / 45, 0.5]);
  assert.doesNotMatch(await page.textContent('#grew'), /reindex/);
});

test("a saved level has its own service's timeline, and no stacks for an earlier time", BROWSER, async (t) => {
  const path = join(scratch(), 'x.html');
  await stackprobe(['render', '--output-dir', dir, '--type', 'memleak', '--frames', 'own', '-o', path]);
  const page = await open(t, `file://${path}`);
  assert.match((await rows(page, '#functions')).slice(0, 2).join(), /^cache.*remember\s+40\.05 MiB/s);
  assert.match(await page.textContent('#services'), /shop\/web/);
  await drag(page, '.u-over', [0.1, 0.5], [0.3, 0.5]);
  assert.match(await page.textContent('#warnings'), /only for a range that ends at 03:10:00/);
  assert.doesNotMatch(await page.textContent('#functions'), /cache|remember/);

  await stackprobe(['render', '--output-dir', dir, '--type', 'memleak', '--service', 'postgresql', '-o', path]);
  assert.doesNotMatch(await (await open(t, `file://${path}`)).textContent('#services'), /shop/);
});

test('a deploy is marked on the timeline at its time', BROWSER, async (t) => {
  const page = await open(t, server.url);
  await page.waitForSelector('#marks .deploy');
  assert.equal(await page.getAttribute('#marks .deploy', 'title'), '03:06:40 shop/web was deployed');
  const [tick, chart] = [
    await page.locator('#marks .deploy').boundingBox(),
    await page.locator('.u-over').boundingBox(),
  ];
  assert.ok(Math.abs((tick.x + tick.width / 2 - chart.x) / chart.width - 400 / 600) < 0.01);
});
