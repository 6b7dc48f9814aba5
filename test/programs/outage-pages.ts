// Checks that the pages lead to an incident's function, on a dark phone and by keyboard.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { FINDINGS_NAME } from '../../src/writers/disk/index-findings.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { fitsWidth, openPage, settled } from '../support/browser.js';
import { scratchSettings } from '../support/profiles.js';
import { serve } from '../viewer/history.js';

const PHONE = { viewport: { width: 375, height: 667 }, colorScheme: 'dark' };
/** A process that died may never have been sampled in its last function, so the finding alone names that. */
const isInProfile = ({ pattern }) => pattern !== 'crash' && pattern !== 'oom';

export async function assertPagesLeadTo(t, folder, findings) {
  const settings = scratchSettings('', folder);
  // If an hour began during the run, the service has listed the findings so far, with the figures that it had then.
  rmSync(join(settings.general.svg_dir, FINDINGS_NAME), { force: true });
  await maintain(settings);
  const server = await serve(folder);
  t.after(server.stop);
  const index = `file://${join(settings.general.svg_dir, 'index.html')}`;
  const [viewer, files] = [await openPage(t, server.url, PHONE), await openPage(t, index, PHONE)];
  for (const finding of findings) {
    await viewer.locator('#findings').getByTitle(finding.summary).press('Enter');
    await settled(viewer);
    assert.ok((await viewer.getAttribute('#findings [aria-current=true]', 'title')).includes(finding.summary));
    if (isInProfile(finding)) assert.match(await viewer.textContent('#matched'), /Matched .*[1-9]/, finding.summary);
    assert.ok(await fitsWidth(viewer));

    await files.goto(index);
    const link = files.locator('#findings li', { hasText: finding.summary }).locator('a');
    assert.equal(await link.textContent(), finding.function);
    await link.press('Enter');
    await files.waitForSelector('#frames [data-frame]');
    if (isInProfile(finding)) assert.match(await files.textContent('#matched'), /Matched .*[1-9]/, finding.summary);
  }
}
