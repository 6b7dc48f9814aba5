// What `explain` finds must not depend on the length of the range, nor on whether a window's charges were stored.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { CHARGE_COLUMNS } from '../../src/analysis/findings/charges.js';
import { summaryOf } from '../../src/analysis/findings/finding.js';
import { quantile } from '../../src/analysis/findings/rises.js';
import { RiseSearch } from '../../src/analysis/findings/search.js';
import { NumberRows } from '../../src/base/number-rows.js';
import { explainRange } from '../../src/store/explain.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { propertyRuns } from '../support/fuzz.js';
import { MINUTES, START, writeIncidents } from '../support/incidents.js';
import { filesUnder, WEB } from '../support/profiles.js';

const [WINDOW_S, HOUR_S] = [180, 3600];

/** `coresAt` has a function of the second for each of the service's functions. */
function search(coresAt, [fromS, untilS]) {
  const [random, names] = [seededRandom(3), ['', '', ...Object.keys(coresAt)]];
  const found = new RiseSearch('oncpu', { fromMs: START + 1000 * fromS, untilMs: START + 1000 * untilS }, {});
  for (let first = fromS; first < untilS; first += WINDOW_S) {
    const rows = new NumberRows(CHARGE_COLUMNS);
    let samples = 0;
    for (const [name, cores] of Object.entries(coresAt)) {
      for (let second = 0; second < WINDOW_S; second++) {
        const count = Math.round(100 * cores(first + second) * (0.8 + 0.4 * random()));
        if (count > 0) rows.addAll([0, names.indexOf(name), second, 10_000 * count]);
        samples += count;
      }
    }
    const span = { fromMs: START + 1000 * first, untilMs: START + 1000 * (first + WINDOW_S) };
    found.add({ span, accounting: { samples }, charges: { processes: [WEB], names, rows, hasTimes: true } });
  }
  const secondOf = (timeMs) => (timeMs - START) / 1000;
  return found.finish().map((each) => ({ ...each, from: secondOf(each.fromMs), until: secondOf(each.untilMs) }));
}

const gist = (found) => found.map(({ pattern, name, from, until }) => [pattern, name, from, until]);
const parse = () => 0.2;

test('three days have each brief burst once, with the times that its own hour gives', () => {
  // The second is where two parts meet.
  const starts = [2 * HOUR_S + 77, 3 * 85 * 60 - 1, 50 * HOUR_S + 1234];
  const work = { parse, reindex: (at) => (starts.some((start) => at >= start && at < start + 2) ? 0.5 : 0) };
  const expected = starts.map((start) => ['burst', 'reindex', start, start + 2]);
  assert.deepEqual(gist(search(work, [0, 72 * HOUR_S])), expected);
  assert.deepEqual(gist(search(work, [50 * HOUR_S, 51 * HOUR_S])), expected.slice(2));
});

test('a step that lasts for hours is one finding, from its second to its end', () => {
  const [from, until] = [5 * HOUR_S + 1001, 14 * HOUR_S];
  const [step, ...others] = search({ parse, encode: (at) => (at >= from && at < until ? 0.5 : 0.1) }, [0, 24 * HOUR_S]);
  assert.deepEqual([step.pattern, step.name, step.from, step.isOngoing, others], ['step', 'encode', from, false, []]);
  assert.ok(Math.abs(step.until - until) <= 12, String(step.until));
  assert.ok(Math.abs(step.weight / (0.4e6 * (until - from)) - 1) < 0.05, String(step.weight));
});

test('a burst that keeps coming all day is one finding, with all its bursts', () => {
  const found = search({ parse, flush: (at) => (at % 20 === 7 ? 0.8 : 0) }, [0, 24 * HOUR_S]);
  const [{ count, periodMs, isOngoing }, ...others] = found.filter(({ pattern }) => pattern === 'recurring');
  assert.deepEqual([periodMs, isOngoing, others], [20_000, true, []]);
  assert.ok(Math.abs(count / ((24 * HOUR_S) / 20) - 1) < 0.02, String(count));
});

test('an hourly job is one finding in a day, and a run that is far longer than the others is another', () => {
  const longRun = 9 * HOUR_S + 600;
  const compact = (at) => (at % HOUR_S >= 600 && at % HOUR_S < 603) || (at >= longRun && at < longRun + 30);
  const found = search({ parse, compact: (at) => (compact(at) ? 0.8 : 0) }, [0, 24 * HOUR_S]);
  assert.deepEqual(gist(found), [
    ['burst', 'compact', longRun, longRun + 30],
    ['recurring', 'compact', 600, 23 * HOUR_S + 603],
  ]);
  assert.deepEqual([found[1].count, found[1].periodMs, found[1].isOngoing], [23, 1000 * HOUR_S, true]);
});

test('windows whose charges are missing or damaged give the same findings from their stacks', async () => {
  const { flame_dir } = (await writeIncidents()).general;
  const range = { fromMs: START, untilMs: START + MINUTES * 60_000 };
  const explain = () => explainRange(flame_dir, { kinds: ['oncpu', 'offcpu'], range, filter: {} });
  const stored = await explain();
  assert.equal(stored.findings.length, 3);
  for (const [index, path] of filesUnder(flame_dir, '.json').entries()) {
    const { charges, ...description } = JSON.parse(readFileSync(path, 'utf8'));
    assert.equal(typeof charges, description.profile.kind === 'memleak' ? 'undefined' : 'string');
    writeFileSync(path, JSON.stringify({ ...description, charges: index % 2 ? charges?.slice(0, 40) : undefined }));
  }
  assert.deepEqual(await explain(), stored);
});

test('a quantile is the value that sorting puts there', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(6)), fc.constantFrom(0, 0.2, 0.5, 0.85, 1), (values, share) => {
      const expected = values.toSorted()[Math.floor(share * (values.length - 1))] ?? 0;
      assert.equal(quantile(Float64Array.from(values), share), expected);
    }),
    propertyRuns(2000),
  );
});

test('a summary has the date only if the range is longer than a day', () => {
  const [burst] = search({ parse, reindex: (at) => (at === 1000 ? 0.9 : 0) }, [0, HOUR_S]);
  const summaryIn = (hours) => summaryOf(burst, { fromMs: START, untilMs: START + 1000 * hours * HOUR_S });
  assert.match(summaryIn(24), /^At \d\d:\d\d:\d\d, for 1 s, /);
  assert.match(summaryIn(25), /^At \d{4}-\d\d-\d\d \d\d:\d\d:\d\d, for 1 s, /);
});
