import { join } from 'node:path';
import type { KindName } from '../profile/kinds.js';

import { DAY_MS, HOUR_MS } from '../profile/local-time.js';

/** A window's files share a path up to these endings. Only versions 1 and 2 had a journal. */
export const STACKS = '.folded.gz';
export const JOURNAL = '.open.jsonl';
export const DESCRIPTION = '.json';
export const TREE = '.tree';
export const ROLL_UP = '.rollup';

export const DATE_NAME = /^\d{4}-\d\d-\d\d$/;
/** Gives the id and the ending. */
export const WINDOW_NAME =
  /^(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}Z(?:_\d+)?)(\.folded\.gz|\.open\.jsonl|\.json|\.tree)$/;
/** Gives the period: a day, `2026-03-01`, or an hour, `2026-03-01T03`. */
export const ROLL_UP_NAME = /^(\d{4}-\d\d-\d\d(?:T\d\d)?)\.rollup$/;

/** A window's id is its start in UTC, so it begins with the periods of the roll-ups that it belongs to. */
export function windowId(fromMs: number, repeat = 1): string {
  return new Date(fromMs).toISOString().replaceAll(':', '-') + (repeat > 1 ? `_${repeat}` : '');
}

export const dayOf = (id: string): string => id.slice(0, 10);
export const hourOf = (id: string): string => id.slice(0, 13);

/** The start of a window, an hour or a day. */
export function startOf(id: string): number {
  const full = id + '0000-00-00T00-00-00.000Z'.slice(id.length);
  return Date.parse(`${full.slice(0, 13)}:${full.slice(14, 16)}:${full.slice(17, 24)}`);
}

export function endOfPeriod(period: string): number {
  return startOf(period) + (period === dayOf(period) ? DAY_MS : HOUR_MS);
}

export const windowsFolder = (flameDir: string, kind: KindName): string => join(flameDir, kind);
export const rollUpsFolder = (flameDir: string, kind: KindName): string => join(flameDir, 'rollups', kind);

/** Gives the path without an ending. */
export function windowPath(flameDir: string, kind: KindName, id: string): string {
  return join(windowsFolder(flameDir, kind), dayOf(id), id);
}

export function rollUpPath(flameDir: string, kind: KindName, period: string): string {
  return join(rollUpsFolder(flameDir, kind), dayOf(period), period + ROLL_UP);
}

export const spoolFolder = (flameDir: string, uploader: string): string => join(flameDir, `${uploader}-spool`);
