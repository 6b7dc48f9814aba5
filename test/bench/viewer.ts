import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import { nameSourcesOf } from '../../src/symbolize/debug-files/sources.js';
import { startViewer } from '../../src/viewer/server.js';
import { childrenOf } from '../agent/running-service.js';
import { scratchSettings } from '../support/profiles.js';

/** The page is opened this long after the viewer's start. `serve` merges the last hour meanwhile, which is not timed. */
const OPENING_MS = 3000;
const SETTLING_MS = 2000;
/** Notes when the first frame of the graph has been painted, and then the table of functions, which has exact figures. */
const WATCH_PAGE = `window.paintedMs = {};
for (const [part, selector] of [['graph', '#graph rect'], ['figures', '#functions']])
  new MutationObserver((_, observer) => {
    if (!document.querySelector(selector)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => (paintedMs[part] = performance.now())));
  }).observe(document, { childList: true, subtree: true })`;

/** Starts a viewer for one measurement. Unless it is standalone, it is the service's, and has read nothing yet. */
async function withViewer(folder, isStandalone, measure) {
  const store = { flameDir: join(folder, 'flamegraph'), names: nameSourcesOf(scratchSettings(), []) };
  const viewer = await startViewer('127.0.0.1:0', { isStandalone, store: () => store, token: async () => undefined });
  return measure(viewer.url).finally(() => viewer.close());
}

export function measureRequest(folder, path) {
  return withViewer(folder, false, async (url) => {
    const startMs = performance.now();
    const response = await fetch(url + path);
    const body = await response.arrayBuffer();
    if (!response.ok) throw new Error(`${path}: ${Buffer.from(body)}`);
    const seconds = (performance.now() - startMs) / 1000;
    const { pid } = childrenOf(process.pid).findLast(({ command }) => command.includes('queries.js'));
    return { seconds, peakMb: Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024 };
  });
}

/** Gives the seconds from an action in the page until the next frame has been painted. */
async function timeAction(page, action) {
  await sleep(SETTLING_MS);
  return page.evaluate(`(async () => {
    const startMs = performance.now();
    ${action};
    await new Promise((resolve) => setTimeout(resolve));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return (performance.now() - startMs) / 1000;
  })()`);
}

/** Opens the last hour in Chromium, zooms into its widest process and out again, searches, and opens two other ranges. */
export async function measurePage(folder, isStandalone) {
  const browser = await chromium.launch({
    executablePath: '/usr/bin/chromium',
    args: ['--disable-background-networking'],
  });
  return withViewer(folder, isStandalone, async (url) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, bypassCSP: true });
    await page.addInitScript(WATCH_PAGE);
    const open = async (query) => {
      await page.goto(url + query);
      await page.waitForFunction('paintedMs.figures', null, { polling: 500 });
      const { graph, figures } = await page.evaluate('paintedMs');
      return [graph / 1000, figures / 1000];
    };
    await sleep(OPENING_MS);
    const [graphSeconds, figuresSeconds] = await open('');
    const zoomSeconds = await timeAction(
      page,
      `[...document.querySelectorAll('#graph g')].filter(({ __data__ }) => __data__.depth === 1)
        .sort((one, other) => other.__data__.value - one.__data__.value)[0]
        .dispatchEvent(new MouseEvent('click', { bubbles: true }))`,
    );
    await timeAction(page, `document.getElementById('reset').click()`);
    const searchSeconds = await timeAction(page, `search.value = 'parse'; search.dispatchEvent(new Event('input'))`);
    await sleep(SETTLING_MS);
    const [otherGraphSeconds, otherFiguresSeconds] = await open('?last=59m');
    const [dayGraphSeconds, dayFiguresSeconds] = await open('?last=24h');
    return {
      ...{ graphSeconds, figuresSeconds, zoomSeconds, searchSeconds },
      ...{ otherGraphSeconds, otherFiguresSeconds, dayGraphSeconds, dayFiguresSeconds },
    };
  }).finally(() => browser.close());
}
