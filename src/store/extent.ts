import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import { Catalog, unreadableStore } from './catalog.js';
import { datesIn } from './folder-listing.js';
import { DAY_MS, rollUpsFolder, startOf, windowsFolder } from './layout.js';
import { spanOf } from './query.js';

async function storedDates(flameDir: string, kind: KindName): Promise<string[]> {
  const listings = [windowsFolder(flameDir, kind), rollUpsFolder(flameDir, kind)].map(datesIn);
  const dates = await Promise.all(listings).catch((error: unknown) => Promise.reject(unreadableStore(flameDir, error)));
  return [...new Set(dates.flat())].sort();
}

export async function storedKinds(flameDir: string): Promise<KindName[]> {
  const dates = await Promise.all(KIND_NAMES.map((kind) => storedDates(flameDir, kind)));
  return KIND_NAMES.filter((_, index) => dates[index].length > 0);
}

/** From the oldest window of a kind to the newest, reading only the days at each end. */
export async function storedSpan(flameDir: string, kind: KindName): Promise<Span | undefined> {
  const dates = await storedDates(flameDir, kind);
  const ends: Span[] = [];
  for (const order of [dates, dates.toReversed()]) {
    for (const date of order) {
      const { windows } = await Catalog.read(flameDir, kind, {
        fromMs: startOf(date),
        untilMs: startOf(date) + DAY_MS - 1,
      });
      if (windows.size === 0) continue;
      ends.push(spanOf([...windows.values()]));
      break;
    }
  }
  return ends.length > 0 ? spanOf(ends) : undefined;
}
