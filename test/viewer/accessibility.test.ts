import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import axe from 'axe-core';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { BROWSER, openPage } from '../support/browser.js';
import { START, writeIncidents } from '../support/incidents.js';
import { serve } from './history.js';

const settings = await writeIncidents();
await maintain(settings, { nowMs: START + 11 * 60_000 });
const server = await serve(settings.dir);
after(server.stop);

async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations, passes } = await page.evaluate('axe.run()');
  const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  assert.ok(passes.length > 5);
  assert.deepEqual(
    serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 120)}`)),
    [],
  );
}

for (const colorScheme of ['light', 'dark']) {
  test(`axe-core finds nothing serious in the ${colorScheme} viewer and index`, BROWSER, async (t) => {
    const viewer = await openPage(t, server.url, { colorScheme });
    await viewer.click('#findings button:has-text("commit")');
    await viewer.waitForSelector('#chosen table');
    await assertAccessible(viewer);
    await assertAccessible(
      await openPage(t, `file://${join(settings.general.svg_dir, 'index.html')}`, { colorScheme }),
    );
  });
}
