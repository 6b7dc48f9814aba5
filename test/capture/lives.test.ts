import assert from 'node:assert/strict';
import { uptime } from 'node:os';
import { test } from 'node:test';
import { Lives } from '../../src/capture/lives.js';

test('an end and the start that follows it at once keep their order, though different drains note them', (t) => {
  const lives = new Lives();
  const beganNs = (uptime() + 1) * 1e9;
  const endNs = beganNs + 20e9;
  const [old, next] = [beganNs, endNs + 2e6].map((ns, index) => ({
    place: { unit: 'api.service' },
    origin: { version: index + 1, beganNs: ns },
    labels: { service: 'api' },
  }));
  lives.ended(old, { timeNs: endNs, status: 0, isOutOfMemory: false });
  lives.update([old], [old], endNs + 1e9);
  // This is more than the uptime's rounding can hide.
  const now = Date.now;
  t.mock.method(Date, 'now', () => now() - 15);
  lives.update([next], [], endNs + 20e9);
  const [start, end, deploy] = lives.take();
  assert.deepEqual([start.event, end.event, deploy.event], ['start', 'end', 'deploy']);
  assert.equal(deploy.timeMs - end.timeMs, 2);
});
