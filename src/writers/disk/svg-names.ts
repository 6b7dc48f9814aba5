// Where the service's SVGs are, and how they are told from other files.
import { join } from 'node:path';
import type { KindName } from '../../profile/kinds.js';
import type { Span } from '../../profile/profile.js';
import { SVG_HEAD_BYTES, type SvgFacts, svgFacts } from '../../render/svg.js';
import { readStoredAsync } from '../../store/stored-file.js';

export const WINDOW_SVG_NAME = /^\d{4}(-\d\d){5}(_\d+)?\.svg$/;
export const PROCESS_SVG_NAME = /^\d{4}(-\d\d){5}(_\d+)?-\d+-[\w.-]*\.svg$/;
export const DAILY_SVG_NAME = /^\d{4}-\d\d-\d\d\.svg$/;
/** Inside a day's folder. */
export const PROCESSES_FOLDER = 'processes';

export const dailyFolder = (svgDir: string, kind: KindName): string => join(svgDir, 'daily', kind);

/** Gives nothing for a file that is missing, or that stackprobe did not write. gala-gopher gives its own the same names. */
export async function readSvgFacts(path: string): Promise<SvgFacts | undefined> {
  const head = await readStoredAsync(path, SVG_HEAD_BYTES).catch(() => undefined);
  return head && svgFacts(head.toString('latin1'));
}

/** Midnight to midnight in local time, which is not always 24 hours. */
export function spanOfDate(date: string): Span {
  const [year, month, day] = date.split('-').map(Number);
  return { fromMs: new Date(year, month - 1, day).getTime(), untilMs: new Date(year, month - 1, day + 1).getTime() };
}
