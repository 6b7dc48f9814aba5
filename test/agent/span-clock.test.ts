import assert from 'node:assert/strict';
import { test } from 'node:test';
import { SpanClock } from '../../src/agent/span-clock.js';

process.env.TZ = 'Europe/Berlin';

test('spans keep their true length across steps of the clock and daylight saving, which are reported', (t) => {
  let [wallMs, monotonicMs] = [Date.parse('2026-10-25T00:59:15Z'), 0];
  t.mock.method(Date, 'now', () => wallMs);
  t.mock.method(performance, 'now', () => monotonicMs);
  const write = t.mock.method(process.stderr, 'write', () => true);
  const clock = new SpanClock();
  for (const stepMs of [0, 0, 7200_000, 0, -600_000]) {
    monotonicMs += 30_000;
    wallMs += 30_000 + stepMs;
    assert.deepEqual(clock.spanUntil(wallMs), { fromMs: wallMs - 30_000, untilMs: wallMs });
  }
  const logged = write.mock.calls.map((call) => call.arguments[0]).join('');
  assert.match(logged, /from UTC\+02:00 to UTC\+01:00.*stepped forward by 7200 s/s);
});
