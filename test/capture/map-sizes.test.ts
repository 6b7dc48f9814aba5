import assert from 'node:assert/strict';
import { test } from 'node:test';
import { mapSizesFor } from '../../src/capture/map-sizes.js';
import { parseSettings } from '../../src/config/settings.js';

test('the maps grow with the CPUs and with the rate, up to a limit', () => {
  const usual = parseSettings('');
  const fast = { ...usual, general: { ...usual.general, sample_period: 1 } };
  const sizesOf = (settings, cpus) => [
    mapSizesFor(settings, cpus).stacks_a,
    mapSizesFor(settings, cpus).samples / 2 ** 20,
  ];
  assert.deepEqual(
    [sizesOf(usual, 2), sizesOf(fast, 2), sizesOf(usual, 256)],
    [
      [16384, 2],
      [16384, 16],
      [131072, 64],
    ],
  );
});
