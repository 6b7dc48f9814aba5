import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { changesOf } from '../../src/analysis/changes.js';
import { compare } from '../../src/analysis/comparison.js';
import { filtered, splitByProcess } from '../../src/analysis/filter.js';
import { functionsOf } from '../../src/analysis/functions.js';
import { ProfileSum } from '../../src/analysis/profile-sum.js';
import { resampled } from '../../src/analysis/shrink.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { copyStacks, moveAmounts } from '../../src/profile/copy-tree.js';
import { flameGraphOf, matchedWeight } from '../../src/render/flame-graph.js';
import { invertedGraphOf } from '../../src/render/inverted.js';
import { generatedProfile, seededRandom } from '../bench/generated-profiles.js';
import { propertyRuns } from '../support/fuzz.js';
import { aggregation } from '../support/profiles.js';

const processes = Array.from({ length: 6 }, (_, pid) => ({
  pid: pid + 1,
  comm: `p${pid % 2}`,
  service: 's',
  pod: `pod-${pid % 3}`,
}));
const stack = fc.array(fc.constantFrom(...'abcd'), { minLength: 1, maxLength: 7 }).map((frames) => frames.join(';'));
const rows = fc.array(fc.tuple(fc.constantFrom(...processes), stack, fc.integer({ min: 1, max: 9 }), fc.nat(3)), {
  size: 'medium',
});
const profileOf = (list, lengthMs = 1000) => aggregation('offcpu', 0, lengthMs, list);
const weightOf = (list, test = () => true) => list.filter(test).reduce((sum, [, , weight]) => sum + weight, 0);
const holds = (name, property) => test(name, () => fc.assert(fc.property(rows, property), propertyRuns()));

holds('self, total, search and the inverted graph agree with counting stacks', (list) => {
  const { tree } = profileOf(list);
  const [graph, inverted] = [flameGraphOf, invertedGraphOf].map((build) => build(tree, 'offcpu', 10_000));
  for (const { name, self, total } of functionsOf(tree)) {
    assert.equal(
      self,
      weightOf(list, ([, frames]) => frames.endsWith(name)),
    );
    assert.equal(
      total,
      weightOf(list, ([, frames]) => frames.includes(name)),
    );
    for (const each of [graph, inverted])
      assert.equal(
        matchedWeight(
          each,
          each.names.map((other) => other === name),
        ),
        total,
      );
    assert.equal(
      inverted.totals.find((_, at) => inverted.depths[at] === 1 && inverted.names[inverted.nameIds[at]] === name) ?? 0,
      self,
    );
  }
});

holds('a short list of functions has the heaviest by self and by total, with their weights', (list) => {
  const { tree } = profileOf(list);
  const [all, few] = [functionsOf(tree), functionsOf(tree, undefined, 2)];
  for (const row of few)
    assert.deepEqual(
      row,
      all.find(({ name }) => name === row.name),
    );
  for (const key of ['self', 'total']) {
    const heaviest = (rows) =>
      rows
        .map((row) => row[key])
        .filter(Boolean)
        .sort((a, b) => b - a)
        .slice(0, 2);
    assert.deepEqual(heaviest(few), heaviest(all));
  }
});

holds('a tree merged into an empty one is found, added to and renamed like any other', (list) => {
  const { tree } = profileOf(list);
  for (const rename of [(name) => name, (name) => name.replace(/^b$/, 'a')]) {
    const [copy, built] = [new CallTree(), new CallTree()];
    for (let round = 0; round < 2; round++) {
      const placeOf = moveAmounts(
        tree,
        copy,
        copyStacks(tree, copy, (id) => copy.intern(rename(tree.names[id]))),
      );
      for (let node = 1; node < tree.size; node++)
        built.add(built.path(tree.framesOf(node).map(rename)), tree.selfOf(node));
      assert.equal(copy.total, built.total);
      for (let node = 1; node < tree.size; node++) {
        const frames = tree.framesOf(node).map(rename);
        const place = placeOf(node);
        assert.equal(copy.find(frames), place);
        assert.equal(copy.selfOf(place), built.selfOf(built.find(frames)));
      }
      assert.equal(copy.size, built.size);
    }
  }
});

holds('a graph cut to a few frames keeps its total and stays connected', (list) => {
  for (const build of [flameGraphOf, invertedGraphOf]) {
    const { depths, totals } = build(profileOf(list).tree, 'offcpu', 9);
    assert.ok(depths.length <= 10 && depths.every((depth, at) => at === 0 || depth <= depths[at - 1] + 1));
    assert.equal(totals[0], weightOf(list));
  }
});

holds('filters and the split by process keep exactly their stacks', (list) => {
  const profile = profileOf(list);
  assert.equal(
    filtered(profile, { pod: ['*-1'], comm: ['p0'] }).tree.total,
    weightOf(list, ([{ pid }]) => pid === 5),
  );
  assert.equal(
    filtered(profile, { pids: [1, 2] }).tree.total,
    weightOf(list, ([{ pid }]) => pid <= 2),
  );
  assert.equal(filtered(profile, { pod: ['pod'] }).tree.total, 0);
  for (const part of splitByProcess(profile, 10).parts) {
    assert.equal(
      part.tree.total,
      weightOf(list, ([labels]) => labels === part.processes[0]),
    );
  }
});

holds('shrinking bounds the size, and keeps the weight and the waits of every label', (list) => {
  const sum = new ProfileSum('offcpu');
  for (let round = 0; round < 2; round++) {
    sum.add(profileOf(list));
    sum.shrinkTo({ frames: 20, processes: 2 });
  }
  assert.ok(sum.profile.tree.size <= 1 + 9 * (processes.length + 1));
  assert.equal(sum.profile.tree.eventTotals()?.[0] ?? 0, 2 * list.reduce((waits, row) => waits + row[3], 0));
  for (const { comm, pod } of processes) {
    assert.equal(
      filtered(sum.profile, { comm: [comm], pod: [pod] }).tree.total,
      2 * weightOf(list, ([labels]) => labels.comm === comm && labels.pod === pod),
    );
  }
});

holds('the same work under new pids and Pod names, for three times as long, is no change', (list) => {
  const later = list.map(([labels, frames, weight]) => [
    { ...labels, pid: labels.pid + 100, pod: 'other' },
    frames,
    3 * weight,
  ]);
  const comparison = compare(profileOf(list), profileOf(later, 3000));
  assert.ok(changesOf(comparison).every(({ change }) => change === 0));
  assert.ok(flameGraphOf(comparison.tree, 'offcpu', 10_000, comparison.before).changes.every((change) => change === 0));
});

test('resampling to a third of the frames keeps the share of every function within a fifth of a point', () => {
  const whole = generatedProfile(20_000, undefined, seededRandom(1));
  const { tree, accounting } = resampled(whole, whole.tree.size / 3);
  assert.ok(tree.size <= whole.tree.size / 3 + 1 && accounting.resampled > 0 && accounting.resampled < tree.total);
  assert.equal(tree.total, whole.tree.total);
  const kept = new Map(functionsOf(tree).map((row) => [row.name, row]));
  for (const row of functionsOf(whole.tree)) {
    for (const column of ['self', 'total']) {
      assert.ok(Math.abs((kept.get(row.name)?.[column] ?? 0) - row[column]) < tree.total / 500, row.name);
    }
  }
});
