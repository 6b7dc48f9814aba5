import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { filtered } from '../../src/analysis/filter.js';
import { UsageError } from '../../src/base/errors.js';
import { parseRange, parseTime } from '../../src/profile/time-text.js';
import { propertyRuns } from '../support/fuzz.js';
import { aggregation, DB } from '../support/profiles.js';

process.env.TZ = 'Europe/Berlin';
const NOW = Date.parse('2026-03-01T12:00:00Z');

test('times are read as people write them', () => {
  for (const [text, expected] of Object.entries({
    now: '2026-03-01T12:00Z',
    '-15m': '2026-03-01T11:45Z',
    'now-1d2.5h': '2026-02-28T09:30Z',
    '03:10': '2026-03-01T02:10Z',
    '23:00:30': '2026-02-28T22:00:30Z',
    '2026-03-01': '2026-02-28T23:00Z',
    '2026-07-01 03:10': '2026-07-01T01:10Z',
    '2026-03-01T03:10:00.250Z': '2026-03-01T03:10:00.250Z',
    '2026-03-01T03:10+0530': '2026-02-28T21:40Z',
    '2026-03-01 03:10:00 UTC-08:00': '2026-03-01T11:10Z',
    1772366400: '2026-03-01T12:00Z',
  })) {
    assert.equal(parseTime(text, NOW), Date.parse(expected), text);
  }
  assert.deepEqual(parseRange('12:30', '13:30', NOW), { fromMs: NOW - 1800_000, untilMs: NOW + 1800_000 });
});

test('today and yesterday are local days', () => {
  const at = (daysAgo, hours) => {
    const now = new Date(NOW);
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo, hours).getTime();
  };
  assert.deepEqual(parseRange('Yesterday', 'today', NOW), { fromMs: at(1, 0), untilMs: at(0, 0) });
  assert.deepEqual(parseRange('yesterday 02:00', '03:00', NOW), { fromMs: at(1, 2), untilMs: at(1, 3) });
  assert.throws(() => parseTime('yesterday 25:00', NOW), /cannot read the time/);
});

test('an unclear time or a backward range is refused', () => {
  for (const text of [
    '',
    '15m',
    '-15',
    '01/02/2026',
    '2026-02-30',
    '2026-13-01',
    '2026-03-01T25:00',
    '24:00',
    '2026',
  ]) {
    assert.throws(() => parseTime(text, NOW), /cannot read the time/, text);
  }
  assert.throws(() => parseRange('-1h', '-2h', NOW), /before it starts/);
});

test('any text is a time or a UsageError', () => {
  const text = fc
    .array(fc.constantFrom(...'0123456789-:.+TZ mhd', 'now', '2026-03-01', '12:00'))
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(text, (each) => {
      try {
        return Number.isFinite(parseTime(each, NOW));
      } catch (error) {
        return error instanceof UsageError;
      }
    }),
    propertyRuns(2000),
  );
});

test('hiding idle waits keeps locks, I/O and the wait for a CPU', () => {
  const kept = [
    'pthread_mutex_lock;futex_wait_[k]',
    'read;io_schedule_[k]',
    'epoll_wait;ep_poll_[k];[runqueue]',
    'take_gil;pthread_cond_timedwait',
    'poll_sensors',
    ...['reserve', 'populate', 'readNetwork'].map((name) => `${name};recv;tcp_recvmsg_[k]`),
  ];
  const idle = [
    'libc.so.6+0x10;ep_poll.isra.0_[k]',
    '___pthread_cond_wait;futex_wait_[k]',
    'clock_nanosleep',
    ...['serve', 'takeJob', 'eventloop'].map((name) => `${name};recv;tcp_recvmsg_[k]`),
    'runtime.notesleep;runtime.futex',
  ];
  const profile = aggregation('offcpu', 0, 1, [
    ...kept.map((stack) => [DB, stack, 1]),
    ...idle.map((stack) => [DB, stack, 100]),
  ]);
  assert.equal(filtered(profile, { hideIdle: true }).tree.total, kept.length);
});
