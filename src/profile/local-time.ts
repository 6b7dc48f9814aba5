import type { Span } from './profile.js';

export const HOUR_MS = 3600_000;
export const DAY_MS = 24 * HOUR_MS;
/** No time after the year 9999 is accepted, as its date would not fit a file's name. */
export const MAX_TIME_MS = 253402300799999;

const twoDigits = (value: number): string => String(value).padStart(2, '0');

/** Gives a date such as `2026-03-01`. */
export function localDate(timeMs: number): string {
  const time = new Date(timeMs);
  return `${time.getFullYear()}-${twoDigits(time.getMonth() + 1)}-${twoDigits(time.getDate())}`;
}

/** Gives a time of day such as `03:10:00`. */
export function localClock(timeMs: number): string {
  const time = new Date(timeMs);
  return [time.getHours(), time.getMinutes(), time.getSeconds()].map(twoDigits).join(':');
}

/** The time of day tells the moments of a range apart only if that is no longer than a day, so a longer one has dates too. */
export function localTimeIn({ fromMs, untilMs }: Span, timeMs: number): string {
  return untilMs - fromMs > DAY_MS ? `${localDate(timeMs)} ${localClock(timeMs)}` : localClock(timeMs);
}

/** Gives `UTC`, or a zone such as `UTC+05:30`. */
export function localZone(timeMs: number): string {
  const minutes = -new Date(timeMs).getTimezoneOffset();
  if (minutes === 0) return 'UTC';
  const size = Math.abs(minutes);
  return `UTC${minutes < 0 ? '-' : '+'}${twoDigits(Math.floor(size / 60))}:${twoDigits(size % 60)}`;
}

/** `2026-03-01 03:10:00 to 03:13:00 UTC+01:00`, with the date and the zone twice only where they differ. */
export function formatSpan({ fromMs, untilMs }: Span): string {
  const fromZone = localZone(fromMs) === localZone(untilMs) ? '' : ` ${localZone(fromMs)}`;
  const untilDate = localDate(fromMs) === localDate(untilMs) ? '' : `${localDate(untilMs)} `;
  // A range that was cut to tenths of a second says so. A window's own odd milliseconds do not matter.
  const hasTenths =
    [fromMs, untilMs].every((timeMs) => timeMs % 100 === 0) && (fromMs % 1000 > 0 || untilMs % 1000 > 0);
  const clock = (timeMs: number) => localClock(timeMs) + (hasTenths ? `.${(timeMs % 1000) / 100}` : '');
  return `${localDate(fromMs)} ${clock(fromMs)}${fromZone} to ${untilDate}${clock(untilMs)} ${localZone(untilMs)}`;
}
