import { basename, dirname, join } from 'node:path';
import { splitByProcess } from '../../analysis/filter.js';
import { titleOf } from '../../analysis/summary.js';
import { log } from '../../base/log.js';
import type { KindName } from '../../profile/kinds.js';
import { localClock, localDate } from '../../profile/local-time.js';
import type { CapturedProfile } from '../../profile/profile.js';
import { COMPACT_DETAIL, renderSvg, SVG_HEAD_BYTES, type SvgFacts, svgFacts, withLinks } from '../../render/svg.js';
import { makeFolder, writeAtomically } from '../../store/atomic-file.js';
import { datesIn, namesIn, statIfThere } from '../../store/folder-listing.js';
import { readStoredAsync } from '../../store/stored-file.js';
import { linkBack, linksOf, type Neighbours, neighboursIn } from './svg-links.js';

export const WINDOW_SVG_NAME = /^\d{4}(-\d\d){5}(_\d+)?\.svg$/;
export const PROCESS_SVG_NAME = /^\d{4}(-\d\d){5}(_\d+)?-\d+-[\w.-]*\.svg$/;
export const DAILY_SVG_NAME = /^\d{4}-\d\d-\d\d\.svg$/;
/** Inside a day's folder. */
export const PROCESSES_FOLDER = 'processes';
/** A fork storm must not become a storm of files. */
const MAX_PROCESS_SVGS = 256;

export const dailyFolder = (svgDir: string, kind: KindName): string => join(svgDir, 'daily', kind);

/** Nothing for a file that is missing, or that stackprobe did not write: gala-gopher gives its own the same names. */
export async function readSvgFacts(path: string): Promise<SvgFacts | undefined> {
  const head = await readStoredAsync(path, SVG_HEAD_BYTES).catch(() => undefined);
  return head && svgFacts(head.toString('latin1'));
}

/** An SVG can be drawn again from the store, so it is not worth waiting for the disk. */
export async function writeSvg(path: string, svg: string | Buffer): Promise<void> {
  await makeFolder(dirname(path));
  await writeAtomically(path, svg, { durable: false });
}

export interface WindowSvgOptions {
  perProcess: boolean;
  /** The window was found on disk, and may have been drawn before the crash. */
  isRecovered: boolean;
}

/** Writes a window's SVG, named by its start in local time, and makes it the latest. */
export async function writeWindowSvgs(
  svgDir: string,
  profile: CapturedProfile,
  options: WindowSvgOptions,
): Promise<void> {
  const { kind, span } = profile;
  const folder = join(svgDir, kind, localDate(span.fromMs));
  const time = `${localDate(span.fromMs)}-${localClock(span.fromMs).replaceAll(':', '-')}`;
  let name = time;
  for (let repeat = 2; await statIfThere(join(folder, `${name}.svg`)); repeat++) {
    if (options.isRecovered && (await readSvgFacts(join(folder, `${name}.svg`)))?.fromMs === span.fromMs) return;
    name = `${time}_${repeat}`;
  }

  const path = join(folder, `${name}.svg`);
  const neighbours = await neighbouringWindows(path);
  const svg = Buffer.from(renderSvg(profile, { detail: COMPACT_DETAIL, links: linksOf(path, svgDir, neighbours) }));
  await writeSvg(path, svg);
  const latest = join(svgDir, kind, 'latest.svg');
  if (!options.isRecovered || ((await readSvgFacts(latest))?.untilMs ?? 0) <= span.untilMs) {
    await writeSvg(latest, withLinks(svg, linksOf(latest, svgDir, neighbours)) ?? svg);
  }
  await linkBack(path, neighbours);
  if (options.perProcess) await writeProcessSvgs(svgDir, path, neighbours, profile);
}

/** In its own day's folder, or the nearest on each side. */
async function neighbouringWindows(path: string): Promise<Neighbours> {
  const kindFolder = dirname(dirname(path));
  const days = (await datesIn(kindFolder)).map((date) => join(kindFolder, date));
  const inDay = async (day?: string) => {
    const names = day ? (await namesIn(day, 'files')).filter((name) => WINDOW_SVG_NAME.test(name)) : [];
    return neighboursIn(
      names.map((name) => join(day ?? '', name)),
      path,
    );
  };
  const [sameDay, otherDays] = [await inDay(dirname(path)), neighboursIn(days, dirname(path))];
  return {
    previous: sameDay.previous ?? (await inDay(otherDays.previous)).previous,
    next: sameDay.next ?? (await inDay(otherDays.next)).next,
  };
}

const processSvgOf = (window: string, name: string): string =>
  join(dirname(window), PROCESSES_FOLDER, `${basename(window, '.svg')}-${name}.svg`);

/** The same process in a neighbouring window, if it is there. */
async function existingProcessSvg(window: string | undefined, name: string): Promise<string | undefined> {
  return window && (await statIfThere(processSvgOf(window, name))) && processSvgOf(window, name);
}

async function writeProcessSvgs(
  svgDir: string,
  window: string,
  windows: Neighbours,
  profile: CapturedProfile,
): Promise<void> {
  const { parts, omitted } = splitByProcess(profile, MAX_PROCESS_SVGS);
  const taken = new Set<string>();
  for (const part of parts) {
    const [{ pid, comm }] = part.processes;
    let name = `${pid}-${comm.replace(/[^\w.-]/g, '_').slice(0, 64)}`;
    while (taken.has(name)) name += '_';
    taken.add(name);
    const title = `${titleOf(part.kind)} of ${comm} (pid ${pid})`;
    const path = processSvgOf(window, name);
    const neighbours = {
      previous: await existingProcessSvg(windows.previous, name),
      next: await existingProcessSvg(windows.next, name),
    };
    await writeSvg(path, renderSvg(part, { title, detail: COMPACT_DETAIL, links: linksOf(path, svgDir, neighbours) }));
    await linkBack(path, neighbours);
  }
  if (omitted > 0) {
    log.warn(
      `multi_instance: the ${omitted} lightest processes got no SVG of their own, as ${MAX_PROCESS_SVGS} is the limit for a window`,
      'process SVGs',
    );
  }
}
