import { spanOf } from '../analysis/profile-sum.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { DAY_MS } from '../profile/local-time.js';
import type { Span } from '../profile/profile.js';
import { Catalog, unreadableStore } from './catalog.js';
import type { DecodedLogs } from './decoded-logs.js';
import { datesIn } from './folder-listing.js';
import { rollUpsFolder, startOf, windowsFolder } from './layout.js';

async function storedDates(flameDir: string, kind: KindName): Promise<string[]> {
  const listings = [windowsFolder(flameDir, kind), rollUpsFolder(flameDir, kind)].map(datesIn);
  const dates = await Promise.all(listings).catch((error: unknown) => Promise.reject(unreadableStore(flameDir, error)));
  return [...new Set(dates.flat())].sort();
}

export async function storedKinds(flameDir: string): Promise<KindName[]> {
  const dates = await Promise.all(KIND_NAMES.map((kind) => storedDates(flameDir, kind)));
  return KIND_NAMES.filter((_, index) => dates[index].length > 0);
}

/** Hosts' clocks may differ by this much. What is dated later than that was stored under a wrong one. */
export const MAX_AHEAD_MS = 60_000;

/**
 * Gives the span from a kind's oldest window to its newest, and reads only the days at each end. Windows that are dated in
 * the future count only if there are no others.
 */
export async function storedSpan(
  flameDir: string,
  kind: KindName,
  nowMs = Date.now(),
  logs?: DecodedLogs,
): Promise<Span | undefined> {
  return (await spanUntil(flameDir, kind, nowMs + MAX_AHEAD_MS, logs)) ?? spanUntil(flameDir, kind, Infinity, logs);
}

async function spanUntil(
  flameDir: string,
  kind: KindName,
  latestMs: number,
  logs?: DecodedLogs,
): Promise<Span | undefined> {
  const dates = (await storedDates(flameDir, kind)).filter((date) => startOf(date) <= latestMs);
  const ends: Span[] = [];
  for (const order of [dates, dates.toReversed()]) {
    for (const date of order) {
      const day = { fromMs: startOf(date), untilMs: startOf(date) + DAY_MS - 1 };
      const { windows } = await Catalog.read(flameDir, kind, day, logs);
      const past = [...windows.values()].filter(({ fromMs }) => fromMs <= latestMs);
      if (past.length === 0) continue;
      ends.push(spanOf(past));
      break;
    }
  }
  return ends.length > 0 ? spanOf(ends) : undefined;
}
