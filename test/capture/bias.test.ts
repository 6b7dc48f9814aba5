import assert from 'node:assert/strict';
import { test } from 'node:test';
import { samplingStretches } from '../../src/capture/probes/oncpu.js';
import { seededRandom } from '../bench/generated-profiles.js';
import { start } from '../support/cli.js';
import { assertNear, build, record, Stacks } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const MEAN_PERIOD_MS = 10.309;

test("the sampler's ticks stand for all the time that passes, at the mean rate", () => {
  let [seed, passedNs, weighedNs, ticks] = [1, 0, 0, 0];
  const random = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  for (const { periodNs, tickNs, lengthNs } of samplingStretches(MEAN_PERIOD_MS * 1e6, random)) {
    passedNs += lengthNs;
    ticks += Math.floor(lengthNs / periodNs);
    weighedNs += Math.floor(lengthNs / periodNs) * tickNs;
    if (passedNs > 600e9) break;
  }
  assertNear(weighedNs, passedNs, 0.05);
  assertNear(passedNs / ticks, MEAN_PERIOD_MS * 1e6, 1.5);
});

const PERIODS_MS = [...[0.5, 1, 2, 3].map((times) => times * MEAN_PERIOD_MS), 10];

test('in an hour the timer is restarted only a few hundred times, and stays out of step with loops in each window', () => {
  const windows = Array.from({ length: 20 }, () => PERIODS_MS.map(() => ({ first: 0, all: 0 })));
  let [passedNs, restarts] = [0, 0];
  for (const { periodNs, tickNs, lengthNs } of samplingStretches(MEAN_PERIOD_MS * 1e6, seededRandom(1))) {
    for (let atNs = passedNs + periodNs; atNs < passedNs + lengthNs; atNs += periodNs) {
      for (const [index, seen] of windows[Math.floor(atNs / 180e9)]?.entries() ?? []) {
        seen.all += tickNs;
        if ((atNs / 1e6 / PERIODS_MS[index]) % 1 < 0.2) seen.first += tickNs;
      }
    }
    restarts++;
    passedNs += lengthNs;
    if (passedNs > 3600e9) break;
  }
  assert.ok(restarts < 420, `${restarts} restarts`);
  for (const { first, all } of windows.flat()) assert.ok(Math.abs(first / all - 0.2) < 0.02, String(first / all));
});

for (const periodMs of variants(PERIODS_MS, (each) => each === MEAN_PERIOD_MS)) {
  test(`a loop of ${periodMs.toFixed(3)} ms gives each function its share`, KERNEL, async (t) => {
    const stacks = await record(['--', build('loops.c'), 'periodic', periodMs, 20]);
    const [seen, real] = [stacks.only(/;(first|second|third)\b/), new Stacks(stacks.stdout)];
    for (const name of ['first', 'second', 'third']) {
      const [share, realShare] = [seen, real].map((each) => each.percent(new RegExp(`\\b${name}\\b`)));
      t.diagnostic(`${name}: ${share.toFixed(1)}% for ${realShare.toFixed(1)}%`);
      assert.ok(Math.abs(share - realShare) <= 5, `${name} has ${share}%, not ${realShare}%`);
    }
    assertNear(seen.total, real.total, 10);
  });
}

test('a loop of as many page faults as there are between samples gives each half its share', KERNEL, async () => {
  const config = 'mem = { sample_faults = 64 }';
  const stacks = await record(['--type', 'mem', '--', build('loops.c'), 'faults', 32], { config });
  assertNear(stacks.weight(/touches_front/), stacks.weight(/touches_back/), 20);
});

test("a busy thread's callers get its waits by their length, and a long wait its own stack", KERNEL, async (t) => {
  const stacks = await record(['--type', 'offcpu', '--', build('loops.c'), 'callers', 1500]);
  const real = new Stacks(stacks.stdout);
  for (const [name, percent] of Object.entries({ often: 20, seldom: 20, once: 2 })) {
    const pattern = new RegExp(`\\b${name}\\b`);
    t.diagnostic(`${name}: ${stacks.weight(pattern)} µs of ${real.weight(pattern)}`);
    assertNear(stacks.weight(pattern), real.weight(pattern), percent, name);
  }
  assert.equal(stacks.weight(/\[lost\]/), 0);
});

test('on busy CPUs, every process waits for all of its life that it does not run', KERNEL, async (t) => {
  const hogs = Array.from({ length: 4 }, () => start(['sh', '-c', 'while :; do :; done']));
  t.after(() => hogs.map(({ child }) => child.kill()));
  const stacks = await record(['--type', 'offcpu', '--', build('loops.c'), 'children', 600]);
  const lives = new Stacks(stacks.stdout).all;
  const short = lives.filter(({ stack: pid, weight }) => stacks.weight(new RegExp(`\\[${pid}\\]`)) < 0.9 * weight);
  assert.deepEqual([lives.length, short], [600, []]);
});
