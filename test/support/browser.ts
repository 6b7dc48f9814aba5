import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after } from 'node:test';
import { chromium } from 'playwright-core';
import { needsPrograms } from './requirements.js';

export const BROWSER = needsPrograms('chromium');

let launching: ReturnType<typeof chromium.launch> | undefined;
after(async () => (await launching)?.close());

/** Opens a page in Chromium. The test fails on a console error, a dialog, or a request to anywhere else. */
export async function openPage(t, url, { expectedError, ...options } = {}) {
  launching ??= chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    args: ['--disable-background-networking'],
  });
  const page = await (await launching).newPage({
    viewport: { width: 1280, height: 900 },
    timezoneId: 'UTC',
    ...options,
  });
  const problems = [];
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('dialog', (dialog) => problems.push(dialog.message()) && dialog.dismiss());
  page.on(
    'request',
    (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(
      problems.filter((problem) => !expectedError?.test(problem)),
      [],
    );
  });
  await page.goto(url);
  return page;
}

/** Waits until the viewer has shown what its URL asks for. */
export function settled(page) {
  return page.waitForSelector('body[aria-busy="false"]');
}
