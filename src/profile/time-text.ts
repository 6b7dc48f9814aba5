import { UsageError } from '../base/errors.js';
import type { Span } from './profile.js';

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3600_000, d: 86_400_000, w: 604_800_000 };
const DURATION = /^(\d+(\.\d+)?[smhdw])+$/;
const DATE_TIME = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(z|utc|(?:utc)?[+-]\d\d(?::?\d\d)?)?)?$/;
const DAY = /^(today|yesterday)(?: +(\S+))?$/;
const CLOCK = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$/;

/** `90s`, `15m` or `1h30m`; NaN for anything else. */
export function parseDuration(text: string): number {
  if (!DURATION.test(text)) return Number.NaN;
  return [...text.matchAll(/([\d.]+)(\w)/g)].reduce((ms, [, count, unit]) => ms + Number(count) * UNIT_MS[unit], 0);
}

function parseDateTime([, date, clock = '00:00', zone = '']: RegExpExecArray): number {
  // Date.parse would take 30 February for a day in March.
  if (!new Date(date).toJSON()?.startsWith(date)) return Number.NaN;
  const offset = /([+-]\d\d):?(\d\d)?/.exec(zone);
  return Date.parse(`${date}T${clock}${offset ? `${offset[1]}:${offset[2] ?? '00'}` : zone && 'Z'}`);
}

/** Gives that time on the local day so many days ago. A day is not always 24 hours long. */
function timeOfDay(clock: RegExpExecArray | null, nowMs: number, daysAgo: number): number {
  const [, hours, minutes, seconds = '0'] = clock ?? [];
  const now = new Date(nowMs);
  const day = new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo, 12);
  return day.setHours(Number(hours), Number(minutes), 0, Math.round(Number(seconds) * 1000));
}

function timeOf(text: string, nowMs: number): number {
  if (text === 'now') return nowMs;
  const [, day, time = '00:00'] = DAY.exec(text) ?? [];
  if (day) return timeOfDay(CLOCK.exec(time), nowMs, day === 'today' ? 0 : 1);
  if (/^(now)?-/.test(text)) return nowMs - parseDuration(text.replace(/^(now)?-/, ''));
  if (/^\d{10}(\d{3})?$/.test(text)) return Number(text.padEnd(13, '0'));
  if (/^\d{10}\.\d+$/.test(text)) return Math.round(Number(text) * 1000);
  const [dateTime, clock] = [DATE_TIME.exec(text), CLOCK.exec(text)];
  if (dateTime) return parseDateTime(dateTime);
  return timeOfDay(clock, nowMs, Number(timeOfDay(clock, nowMs, 0) > nowMs));
}

/** Without a zone, a time is local. */
export function parseTime(text: string, nowMs: number): number {
  const timeMs = text.length > 64 ? Number.NaN : timeOf(text.trim().toLowerCase(), nowMs);
  if (Number.isFinite(timeMs)) return Math.max(0, timeMs);
  throw new UsageError(
    `cannot read the time "${text.slice(0, 64)}": write now, -15m, -2h, -1d, 03:10, yesterday 14:00, 2026-03-01 or 2026-03-01T03:10:00Z`,
  );
}

/** A missing end is open. */
export function parseRange(from: string | undefined, until: string | undefined, nowMs: number): Span {
  const fromMs = from ? parseTime(from, nowMs) : 0;
  let untilMs = until ? parseTime(until, nowMs) : Number.POSITIVE_INFINITY;
  // "03:00 until 03:30", asked at 03:10, does not end yesterday, and "yesterday 14:00 until 15:00" does not end today.
  const startsYesterday = /^yesterday +\S/i.test(from?.trim() ?? '');
  if ((untilMs < fromMs || startsYesterday) && until && CLOCK.test(until))
    untilMs = parseTime(until, fromMs + UNIT_MS.d);
  if (untilMs < fromMs) throw new UsageError(`the range ends (${until}) before it starts (${from})`);
  return { fromMs, untilMs };
}
