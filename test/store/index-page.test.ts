import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { BROWSER, fitsWidth, openPage } from '../support/browser.js';
import { START, writeIncidents } from '../support/incidents.js';
import { aggregation, DB, scratchSettings, WEB } from '../support/profiles.js';

process.env.TZ = 'UTC';
const PHONE = { viewport: { width: 375, height: 667 }, colorScheme: 'dark' };
const indexOf = ({ general }) => join(general.svg_dir, 'index.html');

test('each finding is listed once, and its link lights its function, by keyboard on a phone', BROWSER, async (t) => {
  const settings = await writeIncidents();
  // The second run finds again what has gone on.
  for (const minutes of [9.5, 11]) await maintain(settings, { nowMs: START + minutes * 60_000 });
  const page = await openPage(t, `file://${indexOf(settings)}`, PHONE);
  const names = await page.locator('#findings a').allTextContents();
  assert.deepEqual(names.toSorted(), ['commit', 'encode', 'reindex', 'remember']);
  assert.ok(await fitsWidth(page));
  for (const name of names) {
    await page.goto(`file://${indexOf(settings)}`);
    await page.press(`#findings a:text-is("${name}")`, 'Enter');
    assert.match(await page.textContent('g:has(> rect[fill="#e56bf0"]) > title'), new RegExp(`^${name} `));
    if (name === 'commit') assert.ok(await page.isChecked('#own'));
  }
});

test(
  "yesterday's spike is a few stops away, its bar leaves out idle waits, and a service's name stays text",
  BROWSER,
  async (t) => {
    const settings = scratchSettings('general = { aggregation_period = 600; period = 600 }');
    const [writer, odd] = [new DiskWriter(settings), { ...DB, service: '<img src=x onerror=alert(1)>' }];
    for (let hour = 0; hour < 30; hour++) {
      const rows = [
        [WEB, 'main;epoll_wait', (hour === 9 ? 50 : 10) * 600e6],
        [odd, 'main;pthread_mutex_lock', (hour === 7 ? 2 : 0.1) * 600e6],
      ];
      await writer.write([aggregation('offcpu', START + hour * 3600_000, 600_000, rows)]);
    }
    const page = await openPage(t, `file://${indexOf(settings)}`, PHONE);
    assert.equal(await page.textContent('.heaviest li'), `2026-03-01 10:00:00 2.00 threads, most in ${odd.service}`);
    assert.deepEqual(await page.locator('.legend span').allTextContents(), [odd.service, 'others']);
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.waitForURL(/2026-03-01-10-00-00\.svg$/);
  },
);
