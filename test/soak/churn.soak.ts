import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { dotnetShop } from '../dotnet/dotnets.js';
import { SHOP } from '../node/nodes.js';
import { Stacks, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { assertNoneMisnamed, assertNoPythonMisnamed, listed } from '../support/shop.js';
import { leastPrivateMb, levelAfterCollections } from './memory.js';

/**
 * Names are let go only between windows, and first after the third. From then on memory rises and falls with each
 * window of three minutes, so the levels of two later pairs of windows are compared.
 */
const MINUTES = 21;
const READINGS_PER_WINDOW = 18;
const [DOTNET] = listed('STACKPROBE_TEST_DOTNETS');

test(
  `functions of each runtime come and go for ${MINUTES} minutes, with no wrong name and level memory`,
  needsKernel('gcc', 'ruby', 'php'),
  async (t) => {
    const commands = {
      js: `'${process.execPath}' --expose-gc '${SHOP}' churn`,
      rb: `ruby '${join(WORKLOADS, 'shop.rb')}' churn`,
      p: `/usr/bin/python3 '${join(WORKLOADS, 'shop.py')}' churn 40 >/dev/null`,
      // PHP drops functions only when a request ends.
      php: `while :; do timeout 20 php '${join(WORKLOADS, 'shop.php')}' churn || true; done`,
      ...(DOTNET && { net: dotnetShop(DOTNET, 'churn').join(' ') }),
    };
    // So many busy programs would starve the readers on a small machine.
    const setUp = Object.values(commands).reduce((script, command) => `${script}nice sh -c "${command}" & `, '');
    const service = await startService(t, 'general = { aggregation_period = 10 }', { setUp });
    const privateMb = [];
    while (privateMb.length < 6 * MINUTES) {
      privateMb.push(Math.round(await leastPrivateMb(service.pid, 10_000)));
    }
    await service.stop();
    t.diagnostic(`MB: ${privateMb}; for targets: ${service.statistics().map((line) => line.target_bytes >> 20)}`);
    const all = new Stacks(service.stored());
    for (const suffix of Object.keys(commands)) {
      const stacks = all.only(new RegExp(`[;.#]churn[^;]*_\\[${suffix}\\]`, 'i'));
      const named = stacks.assertShare(/^(?!.*\[unknown\])/, 95);
      const functions = (suffix === 'p' ? assertNoPythonMisnamed : assertNoneMisnamed)(stacks);
      t.diagnostic(`${suffix}: ${functions} functions; ${named.toFixed(1)}% named`);
      assert.ok(functions > 500, suffix);
    }
    const pairFrom = (window) => privateMb.slice(window * READINGS_PER_WINDOW, (window + 2) * READINGS_PER_WINDOW);
    const [earlier, last] = [pairFrom(3), pairFrom(5)].map(levelAfterCollections);
    assert.ok(last <= earlier + 3, String(privateMb));
  },
);
