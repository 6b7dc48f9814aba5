import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { emptyProfile } from '../../src/profile/profile.js';
import { flameGraphOf } from '../../src/render/flame-graph.js';
import { invertedGraphOf } from '../../src/render/inverted.js';
import { invertedFrames } from '../../src/render/inverted-frames.js';
import { renderSvg } from '../../src/render/svg.js';
import { fittedLabel } from '../../src/render/svg-layout.js';
import { writeProfile } from '../../src/writers/profile-file.js';
import { BROWSER, openPage, settled } from '../support/browser.js';
import { scratch } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';
import { aggregation, captured, DB, parseFolded, stackOf, WEB } from '../support/profiles.js';
import { needsPrograms } from '../support/requirements.js';

process.env.TZ = 'UTC';
const START = Date.parse('2026-03-01T03:10:00Z');
const offcpu = () =>
  aggregation('offcpu', START, 30_000, [
    [WEB, 'main;read;read;schedule_[k]', 6e6, 1200],
    [WEB, '[truncated];lock', 2e6, 1],
    [DB, 'main;libpq.so+0x10', 1e6, 3],
    [undefined, '[lost]', 1e6],
  ]);
const foreign = (text) => ({ ...emptyProfile(), tree: parseFolded(text) });
const HOSTILE = [
  '<&">',
  '</script><script>alert(1)</script>',
  '<img src=x onerror=alert(1)>',
  ']]>',
  '<!--',
  '{{script}}',
  '$&',
  '\x1b[31m',
  '\uffff',
];
const hostile = () =>
  foreign(
    Buffer.concat([
      Buffer.from(HOSTILE.map((name) => `main;${name} 1\n`).join('')),
      Buffer.from('half\xe6\x97 1\n', 'latin1'),
    ]),
  );

async function saved(profile, ending, title, before) {
  const path = join(scratch(), `profile${ending}`);
  await writeProfile({ profile, before }, path, { title });
  return path;
}

test('the SVG states what it shows and how far to trust it, and draws frames to scale', () => {
  const profile = offcpu();
  profile.accounting.grafted = 5e5;
  const svg = renderSvg(profile);
  assert.match(svg, />Off-CPU time</);
  assert.match(svg, />test-host · offcpu · 2026-03-01 03:10:00 to 03:10:30 UTC · total 10.00 s, or 0.33 threads</);
  assert.match(svg, />lost 10.00% · truncated 20.00% · grafted 5.00% · unnamed 10.00%</);
  assert.match(svg, /<title>schedule_\[k\] \(6.00 s, 60.00%, 1,200 waits\)<\/title><rect [^>]*width="705.6"/);
  assert.match(
    renderSvg(aggregation('memleak', START, 1, [[DB, 'malloc', 3 * 2 ** 20]])),
    /malloc \(3.00 MiB, 100.00%\)/,
  );
});

test("a function's own name is the last part of a label to go", () => {
  const labels = (name) =>
    [...new Set([600, 330, 240, 170, 120, 90, 70].map((width) => fittedLabel(name, width)))].slice(1);
  for (const [name, ...shorter] of [
    ['java.util.stream.AbstractPipeline.copyInto_[j]', 'AbstractPipeline.copyInto_[j]', 'copyInto'],
    ['Cart.total (shop/models/cart.py:42)_[p]', 'Cart.total (cart.py:42)_[p]', 'Cart.total:42', 'total:42'],
    ['shop::Cart<std::vector<int, std::allocator<int> > >::total', 'shop::Cart<…>::total', 'Cart<…>::total', 'total'],
    ['github.com/acme/shop/cart.(*Cart).Total', '(*Cart).Total', 'Total'],
    ['std::less<std::basic_string<char> >::operator()', 'std::less<…>::operator()', 'operator()', 'operator…'],
    ['[Pod]checkout-7d9f8b', 'checkout-7d9f8b', 'checkout-7d…', 'checkout…'],
  ]) {
    assert.deepEqual(labels(name), shorter);
  }
});

test('a frame has the same colour in every graph of a kind, and kernel frames another', () => {
  const fillOf = (text, name) =>
    new RegExp(`<title>${name} [^<]*</title><rect [^>]*fill="([^"]+)"`).exec(renderSvg(foreign(text)))[1];
  assert.equal(fillOf('a;work 1', 'work'), fillOf('b 9\nc;d;work 3', 'work'));
  assert.notEqual(fillOf('work_[k] 1', 'work_...'), fillOf('work 1', 'work'));
});

test(
  'hostile names, an empty profile and a very deep stack give well-formed XML',
  needsPrograms('xmllint'),
  async () => {
    const raw = aggregation('oncpu', START, 1, [
      [{ pid: 1, comm: 'a;\n<b>', service: 'x' }, 'new\nline;lone\ud83d', 1],
    ]);
    for (const profile of [
      hostile(),
      { ...raw, host: '<&\0' },
      emptyProfile(),
      foreign(`${'f;'.repeat(150_000)}g 1`),
    ]) {
      const path = await saved(profile, '.svg', HOSTILE.join(''));
      assert.equal(
        execFileSync('xmllint', ['--xpath', 'string(/*/@data-total)', path], { encoding: 'utf8' }).trim(),
        String(profile.tree.total),
      );
    }
  },
);

test('the SVG zooms, searches and resets', BROWSER, async (t) => {
  const page = await openPage(t, `file://${await saved(offcpu(), '.svg')}`);
  const frame = (name) => page.locator(`g:has(> title:text-matches("^${name} ")) > rect`);
  const widthOf = async (name) => Number(await frame(name).getAttribute('width'));
  const shareOf = async (name) => (await widthOf(name)) / (await widthOf('all'));
  assert.ok(Math.abs((await shareOf('lock')) - 0.2) < 0.005);
  await frame('lock').click();
  assert.equal(await shareOf('lock'), 1);
  assert.equal(await frame('read').count(), 0);
  await page.click('#reset');
  assert.equal(await frame('read').count(), 2);

  await page.keyboard.press('/');
  await page.keyboard.type('READ|lock');
  assert.equal(await page.textContent('#matched'), 'Matched 80.00%');
  assert.equal(await page.locator('rect[fill="#e56bf0"]').count(), 3);
  for (const literal of ['[lost]', 'libpq.so+0x10']) {
    await page.fill('#search', literal);
    assert.equal(await page.textContent('#matched'), 'Matched 10.00%');
  }
  await page.keyboard.press('Escape');
  assert.equal(await page.locator('rect[fill="#e56bf0"]').count(), 0);
});

const framesIn = async (page) =>
  (await page.locator('#frames title').allTextContents()).map((title) => title.replace(/, .*/, ')'));

test('an off-CPU SVG opens without idle waits, and its URL holds its view', BROWSER, async (t) => {
  const own = (name) => ({ name, module: '/srv/shop', file: '/src/shop.c' });
  const waits = (weight, ...frames) => ({ process: DB, user: stackOf(own('main'), ...frames), weight });
  const libc = (name) => ({ name, module: '/usr/lib/libc.so.6' });
  const profile = captured('offcpu', START, 30_000, [
    waits(90e6, libc('epoll_wait')),
    waits(6e6, own('commit'), libc('pthread_mutex_lock')),
    waits(4e6, own('audit'), libc('pthread_mutex_lock')),
  ]);
  const page = await openPage(t, `file://${await saved(profile, '.svg')}`);
  assert.deepEqual((await framesIn(page)).slice(0, 1), ['all (10.00 s)']);
  assert.match(await page.textContent('#controls'), /Hide idle waits \(90\.00%\)/);
  await page.check('#inverted');
  assert.deepEqual((await framesIn(page)).slice(0, 3), [
    'all (10.00 s)',
    'pthread_mutex_lock (10.00 s)',
    'audit (4.00 s)',
  ]);
  await page.check('#own');
  await page.uncheck('#hide-idle');
  for (const key of ['ArrowDown', 'ArrowLeft', 'Enter']) await page.press('#frames', key);
  await page.fill('#search', 'main');
  await page.reload();
  assert.deepEqual(await framesIn(page), [
    'all (100.0 s)',
    'commit (6.00 s)',
    'main (6.00 s)',
    '[20]postgres (6.00 s)',
  ]);
  assert.equal(await page.textContent('#matched'), 'Matched 100.00% of the zoom');
});

test('an SVG inverts its frames as the viewer inverts the stacks', () => {
  const frame = fc.constantFrom('main', 'work', 'epoll_wait', 'pthread_mutex_lock', 'libc.so.6+0x10', 'schedule_[k]');
  const rows = fc.array(
    fc.tuple(fc.constantFrom(WEB, DB), fc.array(frame, { minLength: 1, maxLength: 5 }), fc.integer({ min: 1, max: 9 })),
    { minLength: 1 },
  );
  const linesOf = ({ names, nameIds, depths, totals, waits }) =>
    depths.map((depth, at) => `${depth} ${names[nameIds[at]]} ${totals[at]} ${waits?.[at] ?? 0}`).sort();
  const property = fc.property(rows, (stacks) => {
    const profile = aggregation(
      'offcpu',
      START,
      1,
      stacks.map(([process, frames, weight]) => [process, frames.join(';'), weight, 1]),
    );
    const [upright, inverted] = [flameGraphOf, invertedGraphOf].map((graphOf) =>
      graphOf(profile.tree, 'offcpu', 10_000),
    );
    assert.deepEqual(linesOf(invertedFrames(upright)), linesOf(inverted));
  });
  fc.assert(property, propertyRuns());
});

test('a deep SVG keeps its details in sight, and Reset returns to its top', BROWSER, async (t) => {
  const page = await openPage(t, `file://${await saved(foreign(`${'f;'.repeat(200)}leaf 1\nother 1`), '.svg')}`);
  await page.click('g:has(> title:text-matches("^leaf ")) > rect');
  await page.waitForFunction(() => scrollY > 1000 && document.querySelector('#status').getBoundingClientRect().top > 0);
  assert.match(await page.textContent('#status'), /^leaf /);
  await page.keyboard.press('Escape');
  assert.equal(await page.evaluate('scrollY'), 0);
});

test('zooming a large graph reveals frames that were too thin to draw', BROWSER, async (t) => {
  const many = Array.from({ length: 3000 }, (_, index) => `big;f${index} 330\n`).join('');
  const path = await saved(foreign(`${many}small 9990\nsmall;tiny 10`), '.svg');
  assert.doesNotMatch(readFileSync(path, 'utf8'), /<title>tiny/);
  const page = await openPage(t, `file://${path}`);
  await page.waitForSelector('#search');
  await page.click('//*[local-name()="title"][starts-with(., "small ")]/following-sibling::*[1]');
  assert.match(await page.textContent('#frames'), /tiny \(10 samples/);
});

for (const ending of ['.svg', '.html']) {
  test(`names stay text in a ${ending} file`, BROWSER, async (t) => {
    const page = await openPage(t, `file://${await saved(hostile(), ending, HOSTILE[1])}`);
    await page.waitForSelector('g > rect');
    const titles = await page.locator('g > title').allTextContents();
    for (const name of HOSTILE.slice(0, 7)) assert.ok(titles.includes(`${name} (1 sample, 10.00%)`), name);
    assert.deepEqual([await page.title(), await page.locator('img').count()], [HOSTILE[1], 0]);
  });
}

test('a saved page inverts, highlights and survives a reload', BROWSER, async (t) => {
  const page = await openPage(t, `file://${await saved(offcpu(), '.html')}`);
  await page.check('#inverted');
  await page.click('#functions button[title="read"]');
  await page.reload();
  await settled(page);
  assert.equal(await page.textContent('#matched'), 'Matched 60.00%');
  assert.match(await page.getAttribute('g[name="schedule_[k]"]', 'transform'), /,19\)$/);
});

test('go tool pprof reads the same totals, waits and differences', needsPrograms('go'), async () => {
  const top = (path, ...args) =>
    execFileSync('go', ['tool', 'pprof', '-top', ...args, path], { encoding: 'utf8', stdio: 'pipe' });
  const path = await saved(offcpu(), '.pb.gz');
  assert.match(top(path), /of 10s total.* 6s +60.00% +schedule_\[k\]/s);
  assert.match(top(path, '-sample_index=waits'), /of 1204 total/);
  assert.match(top(await saved(foreign('a 0.5\nb 0.5\nc 0.5\nd 0.5'), '.pb.gz')), /of 2 total/);
  assert.match(top(await saved(foreign('a 2\nb 4'), '.pb.gz', '', foreign('a 7\nb 1'))), /-5 .* a\n +3 .* b\n/);
});

test('a write that fails leaves what was there', async () => {
  const path = join(scratch(), 'kept.folded');
  writeFileSync(path, 'old');
  const profile = offcpu();
  profile.tree.selfOf = () => assert.fail('out of room');
  await assert.rejects(writeProfile({ profile }, path), /cannot write .*out of room/);
  assert.equal(readFileSync(path, 'utf8'), 'old');
});
