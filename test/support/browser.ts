import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after } from 'node:test';
import { chromium, firefox } from 'playwright-core';
import { needsPrograms } from './requirements.js';

/** `STACKPROBE_TEST_BROWSER=firefox-esr` runs the same tests in Firefox. */
const PROGRAM = process.env.STACKPROBE_TEST_BROWSER ?? 'chromium';
export const IS_FIREFOX = PROGRAM.startsWith('firefox');
export const BROWSER = needsPrograms(PROGRAM);

/** Firefox takes its colour scheme only at its start. Playwright from 1.65 sets it by a command that Firefox 153 lacks. */
function launch(colorScheme) {
  const executablePath = execFileSync('sh', ['-c', 'command -v "$0"', PROGRAM], { encoding: 'utf8' }).trim();
  if (!IS_FIREFOX) return chromium.launch({ executablePath, args: ['--disable-background-networking'] });
  // Loopback bypasses a proxy, so this one, which is not there, keeps Firefox from asking anything of its makers.
  const firefoxUserPrefs = {
    'layout.css.prefers-color-scheme.content-override': colorScheme === 'dark' ? 0 : 1,
    'network.proxy.type': 1,
    'network.proxy.socks': '127.0.0.1',
    'network.proxy.socks_port': 1,
    'network.proxy.socks_remote_dns': true,
    'network.proxy.failover_direct': false,
    'network.proxy.allow_bypass': false,
  };
  return firefox.launch({ channel: 'moz-firefox', executablePath, firefoxUserPrefs });
}

const browsers = {};
after(() => Promise.all(Object.values(browsers).map(async (launching) => (await launching).close())));

/** Opens a page in the browser. The test fails on a console error, a dialog, or a request to anywhere else. */
export async function openPage(t, url, { expectedError, ...options } = {}) {
  const scheme = IS_FIREFOX ? options.colorScheme : undefined;
  browsers[scheme] ??= launch(scheme);
  const page = await (await browsers[scheme]).newPage({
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

/** Whether nothing sticks out at the side. */
export const fitsWidth = (page) =>
  page.evaluate('document.documentElement.scrollWidth <= document.documentElement.clientWidth');
