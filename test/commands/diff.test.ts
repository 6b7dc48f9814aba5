import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { changesOf, regressionOf } from '../../src/analysis/changes.js';
import { compare } from '../../src/analysis/comparison.js';
import { RANK, rankOf } from '../../src/analysis/ownership.js';
import { guessedKind } from '../../src/analysis/sample-weight.js';
import { rowOfText } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { STACKPROBE, scratch, stackprobe, start } from '../support/cli.js';
import { aggregation, DB, parseFolded, scratchSettings } from '../support/profiles.js';
import { needsPrograms } from '../support/requirements.js';

const USUAL = { 'main;price': 0.5, 'main;tax': 0.3, 'main;ship;memcpy': 0.2 };
const WITH_NEW = {
  'main;price': 0.4,
  'main;tax': 0.24,
  'main;ship;memcpy': 0.16,
  ...Object.fromEntries(['malloc', 'free', 'qsort', 'strlen', 'memcmp'].map((leaf) => [`main;audit;${leaf}`, 0.04])),
};

/** Three seconds at the default rate, as `record` writes them. */
function sampled(shares, random, period = 10_309) {
  const counts = new Map();
  for (let sample = 0; sample < 290; sample++) {
    let left = random();
    const [stack] = Object.entries(shares).find(([, share]) => {
      left -= share;
      return left < 0;
    }) ?? ['main'];
    counts.set(stack, (counts.get(stack) ?? 0) + 1);
  }
  return [...counts].map(([stack, count]) => `[1]app;${stack} ${Math.round(count * period)}\n`).join('');
}

const profileOf = (text) => ({ ...emptyProfile(), tree: parseFolded(text) });

test('chance hardly ever fails the gate, and a new function in library code nearly always does', () => {
  const random = seededRandom(7);
  const gate = (shares, period) =>
    regressionOf(
      compare(...[USUAL, shares].map((each) => profileOf(sampled(each, random, period))), { byShare: true }),
      0.05,
    )?.name;
  for (const period of [10_309, 1030.9, 1e7, 1]) {
    const [same, grown] = [USUAL, WITH_NEW].map((shares) => Array.from({ length: 200 }, () => gate(shares, period)));
    assert.ok(same.filter(Boolean).length <= 4, `${same.filter(Boolean).length} false alarms at ${period}`);
    assert.ok(grown.filter((name) => name === 'audit').length >= 198);
  }
});

test('a change goes to the innermost own function that explains it', () => {
  const helpers = Array.from({ length: 30 }, (_, index) => `main;report;helper${index} ${301 + index}\n`).join('');
  const comparison = compare(profileOf('main;price 100001\nmain;report 1'), profileOf(`main;price 100001\n${helpers}`));
  assert.equal(regressionOf(comparison, 0.05).name, 'report');
  assert.deepEqual(
    changesOf(comparison).flatMap(({ name, credited }) => (credited ? name : [])),
    ['report'],
  );
});

test('our own folded text is known by its counts, and no other is taken for it', () => {
  const kindOf = (text) => guessedKind(parseFolded(text));
  assert.deepEqual(
    [10_309, 1030.9, 5154.5].map((period) => kindOf(sampled(WITH_NEW, seededRandom(1), period))),
    ['oncpu', 'oncpu', 'oncpu'],
  );
  assert.equal(kindOf('[1]app;main;[runqueue] 17\n[1]app;main;read 4'), 'offcpu');
  for (const text of [
    sampled(USUAL, seededRandom(1), 1),
    sampled(USUAL, seededRandom(1), 1e7),
    'main 10309',
    '[1]app;a 600\n[1]app;b 300',
  ])
    assert.equal(kindOf(text), undefined, text);
});

test('a terminal and a pipe both get own code, marks and the gate', needsPrograms('script'), async () => {
  const cwd = scratch();
  const random = seededRandom(3);
  for (const [name, shares] of Object.entries({ a: USUAL, b: WITH_NEW }))
    writeFileSync(join(cwd, name), sampled(shares, random));
  const args = ['diff', 'a', 'b', '--normalize', '--fail-above', '5'];
  const piped = await stackprobe(args, { cwd });
  assert.match(
    piped.stdout,
    /^before: oncpu, total 2.99 s .*\n +CHANGE +OF TOTAL +BEFORE +AFTER +WITH CALLEES +FUNCTION \(SELF\)\n/s,
  );
  assert.match(piped.stderr, /few samples.*regression: audit grew by \d+\.\d ms/s);
  const terminal = (words) => start(['script', '-qec', [...STACKPROBE, ...words].join(' '), '/dev/null'], { cwd }).done;
  const shown = await terminal(args);
  assert.deepEqual([piped.status, shown.status], [3, 3]);
  assert.ok(shown.stdout.replaceAll('\r', '').includes(piped.stdout.slice(piped.stdout.indexOf('What grew most'))));
  assert.match(shown.stdout, /What grew most is audit.*FUNCTION \(SELF\)\r\n[^\n~]* audit\r\n.*~ marks a change/s);
  assert.doesNotMatch((await terminal(['top', 'b'])).stdout, /qsort/);
  const { callers, callees } = JSON.parse(
    (await stackprobe(['top', 'b', '--focus', 'audit', '--json'], { cwd })).stdout,
  );
  assert.deepEqual([callers.map(({ name }) => name), callees.length], [['main'], 5]);
});

test('a range is never compared with itself, and an empty one says why', async () => {
  const settings = scratchSettings();
  await new DiskWriter(settings).write([
    aggregation('oncpu', Date.parse('2026-03-01T03:00Z'), 30_000, [[DB, 'query', 7]]),
  ]);
  const run = (...args) => stackprobe([...args, '--output-dir', settings.dir], { env: { ...process.env, TZ: 'UTC' } });
  const same = await run(
    'diff',
    ...['01..2026-03-01T03:00:05', '06..2026-03-01T03:00:10'].map((rest) => `2026-03-01T03:00:${rest}`),
  );
  assert.deepEqual([same.status, same.stdout], [2, '']);
  assert.match(same.stderr, /compared with itself/);
  assert.match(
    (await run('top', '--from', '2026-03-01', '--until', '2026-03-01')).stderr,
    /a date means the start of its day.*2026-03-02/,
  );
  assert.match(
    (await run('top', '--comm', '[20]postgres ', '--comm', 'other', '--service', 'postgresql')).stdout,
    /query/,
  );
});

test("in folded text, Python's standard library is still not own code", () => {
  const files = ['difflib.py', 'tomllib/_parser.py', '_strptime.py', 'shop/difflib.py', 'app.py'];
  assert.deepEqual(
    files.map((file) => rankOf(rowOfText(`work (${file})_[p]`)) === RANK.own),
    [false, false, false, true, true],
  );
});
