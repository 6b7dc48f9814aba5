// `explain` on a rig of real services. RIG_SEED changes the order and the times of the incidents.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { needsKernel } from '../support/requirements.js';
import { assertPagesLeadTo } from './outage-pages.js';
import { judge, startRig } from './outage-rig.js';

const KERNEL = needsKernel('gcc', 'go', 'javac', 'puma', 'php', 'psql', 'chromium');
const SEED = Number(process.env.RIG_SEED ?? 1);
const QUIET_MINUTES = Number(process.env.RIG_QUIET_MINUTES ?? 10);
const WITH_WAITS = 'flame_name = { offcpu = true; memleak = true; }; application = ({ comm = "avatars"; });';
const WITH_RUNTIMES = `flame_name = { alloc = true; tasks = true; memleak = true; };
  application = ({ comm = "rates"; }, { comm = "java"; });`;
const RISE = 'burst|step';

const incident = (name, service, at, patterns, seconds, more) => ({
  name,
  service,
  function: at,
  patterns,
  seconds,
  ...more,
});
const INCIDENTS = [
  incident('n-plus-one', 'orders', 'order_total', 'stall', 12, { cause: 'postgres' }),
  incident('row-lock', 'orders', 'reserve_stock', 'stall', 8, { cause: 'postgres' }),
  incident('large-invoices', 'orders', 'render_invoice', RISE, 8),
  incident('many-discounts', 'quotes', 'apply_discounts', RISE, 5),
  incident('slower-ranking', 'catalog', 'rankProducts', RISE, 45),
  incident('blocking-index', 'catalog', 'rebuildIndex', 'recurring', 28),
  incident('audit-lock', 'Ledger', 'postEntry', 'stall', 6),
  incident('full-recompute', 'Ledger', 'recomputeBalances', RISE, 6),
  incident('collections', 'Ledger', '[garbage collector]', 'gc', 10),
  incident('table-rebuilds', 'rates', 'rebuildTable', RISE, 5),
  incident('thumbs-fault', 'thumbs', 'decode_header', 'crash', 2),
  incident('thumbs-abort', 'thumbs', 'check_size', 'crash', 2),
  incident('thumbs-hoard', 'thumbs', 'cache_originals', 'oom', 4),
  incident('avatars-leak', 'avatars', 'remember_image', 'growth'),
  incident('quota', 'avatars', 'resize_image', 'throttled', 12),
  incident('slow-upstream', 'mailer', 'fetch_template', 'stall', 8),
  incident('long-digests', 'mailer', 'render_digest', RISE, 6),
  incident('nested-markup', 'wiki', 'parse_markup', RISE, 6),
  incident('file-lock', 'wiki', 'save_page', 'stall', 8, { cause: 'backup' }),
  incident('noisy-neighbour', 'wiki', 'parse_markup', 'starved', 12, { cause: 'backup' }),
];
/** A heap's level, and Go's allocations, are known only once an aggregation. */
const COARSE = { within: 40 };
const IN_RUNTIMES = [
  incident('go-leak', 'rates', 'rememberQuote', 'growth', undefined, COARSE),
  incident('goroutine-leak', 'rates', 'watchRate', 'pileup', undefined, COARSE),
  incident('java-leak', 'Ledger', '[JVM heap', 'growth', undefined, COARSE),
  incident('table-lock', 'rates', 'lookupRate', 'stall', 15),
  incident('slow-await', 'quotes', 'fetch_price', 'stall', 15),
  incident('large-statements', 'Ledger', 'buildStatement', RISE, 15),
];

async function run(t, config, incidents, lastMs = 0) {
  const rig = await startRig(t, config);
  const planted = await rig.plant(incidents, SEED);
  await sleep(lastMs);
  const { findings } = await rig.explain();
  for (const { summary } of findings) t.diagnostic(summary);
  const { found, untrue } = judge(planted, findings);
  const missed = found.filter(({ finding }) => !finding).map(({ name }) => name);
  t.diagnostic(`${planted.length - missed.length} named; missed: ${missed}; ${untrue.length} false`);
  assert.ok(untrue.length <= 1, untrue.map(({ summary }) => summary).join('\n'));
  return { found, missed, folder: rig.folder };
}

test('of twenty incidents, eighteen are named by service, function and time', KERNEL, async (t) => {
  const { found, missed, folder } = await run(t, WITH_WAITS, INCIDENTS);
  assert.ok(missed.length <= 2, String(missed));
  const findings = found.flatMap(({ finding }) => finding ?? []);
  await t.test('the viewer and the index each lead to them in one step', (t) => assertPagesLeadTo(t, folder, findings));
});

test('incidents inside Go, asyncio and the JVM are named with their lines', KERNEL, async (t) => {
  const { found, missed } = await run(t, WITH_RUNTIMES, IN_RUNTIMES, 60_000);
  assert.deepEqual(missed, []);
  for (const { name, finding } of found) {
    const site = name === 'java-leak' ? finding.candidates.find((each) => /openSession/.test(each.function)) : finding;
    assert.ok(site?.line > 0, finding.summary);
  }
});

test('steady services give no finding', KERNEL, async (t) => {
  const rig = await startRig(t, WITH_WAITS);
  await sleep(60_000 * QUIET_MINUTES);
  assert.deepEqual((await rig.explain()).findings, []);
});
