import { linkSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { aggregationOf } from '../../src/profile/aggregation.js';
import { DAY_MS, HOUR_MS } from '../../src/profile/local-time.js';
import { DESCRIPTION, ROLL_UP, rollUpPath, STACKS, TREE, windowId, windowPath } from '../../src/store/layout.js';
import { encodeRollUp, RollUpFile } from '../../src/store/roll-up-file.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { applyRetention } from '../../src/writers/disk/retention.js';
import { STACKPROBE, scratch } from '../support/cli.js';
import { filesUnder, scratchSettings } from '../support/profiles.js';
import { generatedProfile, seededRandom } from './generated-profiles.js';
import { measureCommand, spreadOf } from './measure-command.js';
import { measureRequest } from './viewer.js';

const AGGREGATION_MS = 30_000;
const START_MS = Date.parse('2026-03-01T00:00Z');
const iso = (timeMs) => new Date(timeMs).toISOString();
const megabytes = (paths) => Math.round(paths.reduce((bytes, path) => bytes + statSync(path).size, 0) / 2 ** 20);

/** Writes a day as the service would. Returns the writer's CPU time for one aggregation, its threads included. */
async function writeFirstDay(settings, stacks) {
  const writer = new DiskWriter(settings);
  const random = seededRandom(1);
  let cpuMs = 0;
  for (let fromMs = START_MS; fromMs < START_MS + DAY_MS; fromMs += AGGREGATION_MS) {
    const profile = generatedProfile(stacks, { fromMs, untilMs: fromMs + AGGREGATION_MS }, random);
    const before = process.cpuUsage();
    await writer.write([aggregationOf(profile)]);
    const { user, system } = process.cpuUsage(before);
    cpuMs += (user + system) / 1000;
  }
  return cpuMs / (DAY_MS / AGGREGATION_MS);
}

/** Later days repeat the first one's windows and roll-ups under their own times, which saves most of the work. */
function repeatFirstDay(flameDir, days) {
  const shifted = (text, day) =>
    JSON.parse(text, (key, value) => (key === 'fromMs' || key === 'untilMs' ? value + day * DAY_MS : value));
  const laterDays = Array.from({ length: days - 1 }, (_, index) => index + 1);
  for (const description of filesUnder(flameDir, DESCRIPTION)) {
    for (const day of laterDays) {
      const record = shifted(readFileSync(description, 'utf8'), day);
      const path = windowPath(flameDir, 'oncpu', windowId(record.profile.span.fromMs));
      mkdirSync(dirname(path), { recursive: true });
      for (const ending of [STACKS, TREE]) linkSync(description.slice(0, -DESCRIPTION.length) + ending, path + ending);
      writeFileSync(path + DESCRIPTION, JSON.stringify(record));
    }
  }
  for (const original of filesUnder(flameDir, ROLL_UP)) {
    const file = new RollUpFile(original);
    const profile = file.profile();
    const times = JSON.stringify({ span: profile.span, windows: file.windows, totals: file.totals() });
    for (const day of laterDays) {
      const { span, windows, totals } = shifted(times, day);
      const path = rollUpPath(flameDir, 'oncpu', windowId(span.fromMs).slice(0, basename(original, ROLL_UP).length));
      const renamed = windows.map((window) => ({ ...window, id: windowId(window.fromMs) }));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, encodeRollUp({ ...profile, span }, renamed, totals));
    }
  }
}

/** Fills a folder with on-CPU history at the default periods, rolled up. Returns what that cost, and its size. */
export async function generateHistory(dir, { days = 7, stacks = 2000 } = {}) {
  const settings = scratchSettings('retention = { max_mb = 1000000; };', dir);
  const { flame_dir, svg_dir } = settings.general;
  const writeCpuMsPerAggregation = Number((await writeFirstDay(settings, stacks)).toFixed(1));
  const startMs = performance.now();
  await maintain(settings, { nowMs: START_MS + DAY_MS });
  const maintenanceSecondsPerHour = Number(((performance.now() - startMs) / 1000 / 24).toFixed(2));
  repeatFirstDay(flame_dir, days);
  const sizesMb = {
    windows: megabytes([STACKS, DESCRIPTION].flatMap((ending) => filesUnder(flame_dir, ending))),
    trees: megabytes(filesUnder(flame_dir, TREE)),
    rollUps: megabytes(filesUnder(join(flame_dir, 'rollups'))),
    svgs: days * megabytes(filesUnder(svg_dir, '.svg')),
  };
  const total = sizesMb.windows + sizesMb.trees + sizesMb.rollUps + sizesMb.svgs;
  return {
    days,
    stacks,
    writeCpuMsPerAggregation,
    maintenanceSecondsPerHour,
    sizesMb: { ...sizesMb, total },
  };
}

/** What is left of the week under the default cap. Only the first day has its SVGs, so the others' room is set aside. */
async function underDefaultCap(dir, { days, sizesMb }) {
  const missingMb = Math.round((sizesMb.svgs * (days - 1)) / days);
  const settings = scratchSettings(
    `retention = { days = 99; max_mb = ${scratchSettings().retention.max_mb - missingMb}; };`,
    dir,
  );
  await applyRetention(settings, START_MS + days * DAY_MS);
  const daysOf = (ending) => Number((filesUnder(dir, ending).length / (DAY_MS / (6 * AGGREGATION_MS))).toFixed(2));
  return {
    totalMb: megabytes(filesUnder(dir)) + missingMb,
    daysOfWindows: daysOf(STACKS),
    daysOfSeconds: daysOf(TREE),
  };
}

/** Times queries over a generated history. The hour and the day start at half past, the worst case for roll-ups. */
export async function measureQueries(dir, { runs = 5 } = {}) {
  const fromMs = START_MS + 12.5 * HOUR_MS;
  const range = (lengthMs) => `from=${iso(fromMs)}&until=${iso(fromMs + lengthMs)}`;
  const requests = {
    timeline: 'api/timeline?last=all',
    tenthOfTimeline: `api/timeline?last=${(7 * 24 * 60) / 10}m`,
    minute: `api/profile?from=${iso(fromMs + 150_000)}&until=${iso(fromMs + 210_000)}`,
    hour: `api/profile?${range(HOUR_MS)}`,
    tenthOfDay: `api/profile?${range(DAY_MS / 10)}`,
    day: `api/profile?${range(DAY_MS)}`,
    everything: `api/profile?from=${iso(START_MS)}`,
  };
  const results = {};
  for (const [name, path] of Object.entries(requests)) {
    const measured = [];
    for (let run = 0; run < runs; run++) measured.push(await measureRequest(dir, path));
    results[name] = spreadOf(measured);
  }
  const top = [...STACKPROBE, 'top', '--output-dir', dir, '--from', iso(fromMs), '--until', iso(fromMs + DAY_MS)];
  const explain = [
    ...STACKPROBE,
    'explain',
    '--output-dir',
    dir,
    '--from',
    iso(fromMs),
    '--until',
    iso(fromMs + HOUR_MS),
  ];
  const timed = (command) => spreadOf(Array.from({ length: runs }, () => measureCommand(command)));
  return { ...results, topOfDay: timed(top), explainOfHour: timed(explain) };
}

/** A generated week: what it takes to write and to keep, and how fast it answers. Takes several minutes. */
export async function benchmarkHistory(options = {}) {
  const dir = scratch();
  const history = await generateHistory(dir, options);
  return { ...history, queries: await measureQueries(dir, options), capped: await underDefaultCap(dir, history) };
}
