import { dirname } from 'node:path';
import type { SizeLimits } from '../analysis/profile-sum.js';
import { TotalsBuilder } from '../analysis/totals.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import type { CapturedProfile } from '../profile/profile.js';
import { makeFolder, writeAtomically } from './atomic-file.js';
import { Catalog } from './catalog.js';
import { dayOf, endOfPeriod, hourOf, rollUpPath } from './layout.js';
import { mergeWindows } from './query.js';
import { encodeRollUp, type WindowSpan } from './roll-up-file.js';

/** A day is two dozen hourly roll-ups to merge, and a week seven daily ones. */
const LIMITS: Record<'hour' | 'day', SizeLimits> = {
  hour: { frames: 300_000, processes: 4000 },
  day: { frames: 1_000_000, processes: 10_000 },
};
/** A little over the default window, so that a roll-up's timeline has a point for each. */
const MAX_POINT_MS = 190_000;

/**
 * Rolls up each hour and day (UTC) that ended between these times. A roll-up lists its windows, so one that lacks a
 * window that closed late is extended, and running this twice changes nothing. Returns warnings.
 */
export async function rollUp(flameDir: string, kind: KindName, oldestMs: number, nowMs: number): Promise<string[]> {
  const warnings: string[] = [];
  for (const tier of ['hour', 'day'] as const) {
    const catalog = await Catalog.read(flameDir, kind, { fromMs: oldestMs, untilMs: nowMs });
    const periodOf = tier === 'hour' ? hourOf : dayOf;
    const periods = new Map<string, Map<string, WindowSpan>>();
    for (const piece of catalog.pieces) {
      if (piece.tier === 'open window' || (piece.tier === 'day' && tier === 'hour')) continue;
      for (const window of piece.windows) {
        periods.set(periodOf(window.id), (periods.get(periodOf(window.id)) ?? new Map()).set(window.id, window));
      }
    }
    for (const [period, windows] of periods) {
      const endMs = endOfPeriod(period);
      if (endMs > oldestMs && endMs <= nowMs) await writeRollUp(catalog, tier, period, [...windows.values()]);
    }
    warnings.push(...catalog.warnings);
  }
  return [...new Set(warnings)];
}

async function writeRollUp(
  catalog: Catalog,
  tier: 'hour' | 'day',
  period: string,
  wanted: WindowSpan[],
): Promise<void> {
  const path = rollUpPath(catalog.flameDir, catalog.kind, period);
  const present = catalog.pieces.find((piece) => piece.path === path);
  if (present?.windows.length === wanted.length || catalog.newerPaths.has(path)) return;

  const { sum, windows, pieces } = await mergeWindows(
    catalog,
    wanted,
    (missing) => catalog.exactCover(missing),
    {},
    { places: true },
  );
  if (pieces.every((piece) => piece === present)) return;
  const totals = new TotalsBuilder();
  for (const piece of pieces) {
    await piece.totals().then(
      (each) => totals.add(each),
      (error: unknown) => catalog.skip(piece.path, error),
    );
  }
  sum.shrinkTo(LIMITS[tier]);
  await makeFolder(dirname(path));
  const points = totals.totals(KINDS[catalog.kind].isLevel, MAX_POINT_MS);
  await writeAtomically(path, encodeRollUp(sum.profile as CapturedProfile, windows, points));
}
