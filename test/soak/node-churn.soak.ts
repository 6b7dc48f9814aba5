import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { SHOP } from '../node/nodes.js';
import { Stacks } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { assertNoneMisnamed } from '../support/shop.js';

const MINUTES = 10;

test(
  `JavaScript functions come and go for ${MINUTES} minutes, with no wrong name and level memory`,
  needsKernel('gcc'),
  async (t) => {
    const setUp = `'${process.execPath}' --expose-gc '${SHOP}' churn &`;
    const service = await startService(t, 'general = { aggregation_period = 10 }', { setUp });
    const privateMb = [];
    while (privateMb.length < 6 * MINUTES) {
      await service.aggregations(1);
      privateMb.push(Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${service.pid}/status`, 'utf8'))[1]) >> 10);
    }
    await service.stop();
    const stacks = new Stacks(service.stored()).only(/;churn /);
    const named = stacks.assertShare(/^(?!.*\[unknown\])/, 95);
    t.diagnostic(`${assertNoneMisnamed(stacks)} functions; ${named.toFixed(1)}% named; MB: ${privateMb}`);
    const [third, last] = [privateMb.slice(30, 45), privateMb.slice(45)].map((part) => Math.max(...part));
    assert.ok(last <= third + 3, String(privateMb));
  },
);
