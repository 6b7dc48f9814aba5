import assert from 'node:assert/strict';
import { test } from 'node:test';
import { mapSizesFor } from '../../src/capture/map-sizes.js';
import { parseSettings } from '../../src/config/settings.js';

test('a small host has small sides, unless events may come in bursts', () => {
  const calm = parseSettings('');
  const fast = { ...calm, general: { ...calm.general, sample_period: 1 } };
  const sideOf = (settings, cpus) => mapSizesFor(settings, cpus).stacks_a;
  assert.deepEqual([sideOf(calm, 2), sideOf(calm, 64)], [8192, 131072]);
  assert.deepEqual([sideOf(fast, 2), sideOf(parseSettings('flame_name = { offcpu = true }'), 2)], [16384, 16384]);
});
