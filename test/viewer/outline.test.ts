import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { BROWSER, openPage, settled } from '../support/browser.js';
import { at, serve, writeLargeWindows } from './history.js';

const server = await serve((await writeLargeWindows(9)).dir);
after(server.stop);

/** Gives the place of each frame that is wide enough to point at, by its path. */
const placesOfFrames = (page) =>
  page.$$eval('#graph g', (frames) => {
    const names = new Map(
      frames.map((frame) => [frame.__data__, frame.querySelector('title').textContent.split(' (')[0]]),
    );
    const places = frames.flatMap((frame) => {
      const path = frame.__data__.ancestors().map((node) => names.get(node));
      const { x, y, width } = frame.querySelector('rect').getBoundingClientRect();
      return width >= 4 ? [[path.join(' '), [x, y + scrollY, width]]] : [];
    });
    return Object.fromEntries(places);
  });

/** Opens the page, and holds back its request for the whole profile. */
async function openHeld(t, query, options) {
  const page = await openPage(t, `${server.url}viewer.css`, { ...options, expectedError: /favicon|404/ });
  const held = new Promise((resolve) => page.route(/api\/profile/, resolve, { times: 1 }));
  await page.goto(server.url + query);
  return { page, held: await held };
}

for (const [width, minute] of [
  [1280, 1],
  [1000, 2],
]) {
  test(
    `a long range is drawn before its figures come, and nothing moves when they do, at ${width} px`,
    BROWSER,
    async (t) => {
      const { page, held } = await openHeld(t, `?from=${at(minute)}&until=${at(26)}`, {
        viewport: { width, height: 900 },
      });
      await page.waitForSelector('#graph rect');
      const [early, total] = [await placesOfFrames(page), await page.getAttribute('#scope', 'data-total')];
      assert.doesNotMatch(await page.textContent('#results'), /%/);
      assert.match(await page.textContent('#trust-brief'), /Adding up/);

      await page.$eval('#graph', (box) => {
        window.firstWidths = [];
        const observer = new MutationObserver(() =>
          firstWidths.push(box.querySelector('rect').getBoundingClientRect().width),
        );
        observer.observe(box, { childList: true });
      });
      await held.continue();
      await settled(page);
      assert.deepEqual(new Set(await page.evaluate('firstWidths')), new Set([early.all[2]]));
      assert.equal(await page.getAttribute('#scope', 'data-total'), total);
      assert.match(await page.textContent('#frame-details'), /^all \(.*100\.00%\)$/);
      assert.match(await page.textContent('#advice'), /much has no symbol in libx\.so/);
      const late = Object.entries(await placesOfFrames(page)).filter(([, [, , frameWidth]]) => frameWidth >= 6);
      assert.ok(late.length > 50, `${late.length} frames`);
      for (const [path, place] of late)
        for (const [axis, pixels] of place.entries())
          assert.ok(Math.abs(pixels - early[path]?.[axis]) < 2, `${path} moved from ${early[path]} to ${place}`);
    },
  );
}

test('a click on a frame of an outline zooms into it, once the figures have come', BROWSER, async (t) => {
  const { page, held } = await openHeld(t, `?from=${at(3)}&until=${at(26)}`);
  await page.locator('#graph g', { hasText: '[20]postgres' }).click();
  await held.continue();
  await settled(page);
  assert.equal(await page.textContent('#chosen-name'), '[20]postgres');
});

test("no figure of the last range stays beside another's outline", BROWSER, async (t) => {
  const page = await openPage(t, `${server.url}?from=${at(0)}&until=${at(6)}&function=f0_28`);
  await page.waitForSelector('#callees tbody button');
  const held = new Promise((resolve) => page.route(/api\/profile/, resolve, { times: 1 }));
  await page.evaluate(`history.pushState(null, '', '?from=${at(5)}&until=${at(26)}&function=f0_28');
    dispatchEvent(new PopStateEvent('popstate'))`);
  await page.waitForSelector('#trust-brief:has-text("Adding up")');
  assert.doesNotMatch(await page.innerText('#results'), /%/);
  await (await held).continue();
  await page.waitForSelector('#callees tbody button');
});

test('a filtered graph has no outline, which would be of everything', BROWSER, async (t) => {
  const query = `from=${at(4)}&until=${at(26)}`;
  const { page, held } = await openHeld(t, `?${query}&service=postgresql`);
  assert.equal(await page.locator('#graph rect').count(), 0);
  await held.continue();
  await settled(page);
  const outlineFor = async (filter) =>
    (await (await fetch(`${server.url}api/outline?${query}${filter}`)).json()).outline;
  assert.equal(await outlineFor('&service=postgresql'), undefined);
  assert.ok(await outlineFor(''));
});
