import { basename, dirname, join } from 'node:path';
import { splitByProcess } from '../../analysis/filter.js';
import { titleOf } from '../../analysis/summary.js';
import { log } from '../../base/log.js';
import type { KindName } from '../../profile/kinds.js';
import { localClock, localDate } from '../../profile/local-time.js';
import type { CapturedProfile } from '../../profile/profile.js';
import { COMPACT_DETAIL, renderSvg } from '../../render/svg.js';
import { makeFolder, writeAtomically } from '../../store/atomic-file.js';
import { datesIn, statIfThere } from '../../store/folder-listing.js';
import type { SvgFolders } from './svg-folders.js';
import { linkBack, linksOf, movedSvg, type Neighbours, neighboursIn, type Related } from './svg-links.js';
import { PROCESSES_FOLDER, readSvgFacts } from './svg-names.js';

/** A fork storm must not become a storm of files. */
const MAX_PROCESS_SVGS = 256;

/** An SVG can be drawn again from the store, so it is not worth waiting for the disk. */
export async function writeSvg(path: string, svg: string | Buffer): Promise<void> {
  await makeFolder(dirname(path));
  await writeAtomically(path, svg, { durable: false });
}

/**
 * A window's SVG is named by its start in local time. Gives nothing if a window that was found on disk was drawn before
 * the crash.
 */
export async function windowSvgPath(
  svgDir: string,
  { kind, span }: CapturedProfile,
  isRecovered: boolean,
): Promise<string | undefined> {
  const date = localDate(span.fromMs);
  const start = join(svgDir, kind, date, `${date}-${localClock(span.fromMs).replaceAll(':', '-')}`);
  for (let repeat = 1; ; repeat++) {
    const path = `${start}${repeat > 1 ? `_${repeat}` : ''}.svg`;
    if (!(await statIfThere(path))) return path;
    if (isRecovered && (await readSvgFacts(path))?.fromMs === span.fromMs) return undefined;
  }
}

export interface WindowSvgOptions {
  /** The path of the window's SVG in each kind. */
  paths: Map<KindName, string | undefined>;
  folders: SvgFolders;
  perProcess: boolean;
  /** The window was found on disk, and later ones may have been drawn. */
  isRecovered: boolean;
}

/** Writes a window's SVG, and makes it the latest. */
export async function writeWindowSvgs(
  svgDir: string,
  profile: CapturedProfile,
  options: WindowSvgOptions,
): Promise<void> {
  const { kind, span } = profile;
  const path = options.paths.get(kind);
  if (!path) return;
  const neighbours = await neighbouringWindows(options.folders, path, span.fromMs);
  const kinds = [...options.paths].flatMap(([label, to]): Related | [] =>
    to && to !== path ? { rel: 'alternate', label, to } : [],
  );
  const processes = options.perProcess ? await writeProcessSvgs(svgDir, path, neighbours, profile) : [];
  const links = linksOf(path, svgDir, neighbours, [...kinds, ...processes]);
  // On-CPU stacks are so many and so varied that a second view of them would add to the service's cost.
  const detail = { ...COMPACT_DETAIL, hasOwnFrames: kind !== 'oncpu' };
  const svg = Buffer.from(renderSvg(profile, { detail, links, listsServices: true }));
  await writeSvg(path, svg);
  const latest = join(svgDir, kind, 'latest.svg');
  if (!options.isRecovered || ((await readSvgFacts(latest))?.untilMs ?? 0) <= span.untilMs)
    await writeSvg(latest, movedSvg(svg, path, latest));
  await linkBack(path, neighbours);
}

/**
 * Finds the windows before and after this one by their times. A change of zone may have put them in the folder of the day
 * before or after.
 */
async function neighbouringWindows(folders: SvgFolders, path: string, fromMs: number): Promise<Neighbours> {
  const [day, kindFolder] = [dirname(path), dirname(dirname(path))];
  const { previous, next } = neighboursIn(
    (await datesIn(kindFolder)).map((date) => join(kindFolder, date)),
    day,
  );
  const windows: { path: string; fromMs: number }[] = [];
  for (const folder of [previous, day, next].flatMap((each) => each ?? [])) {
    const inDay = await folders.windowsIn(folder);
    for (const window of [inDay.findLast((each) => each.fromMs <= fromMs), inDay.find((each) => each.fromMs > fromMs)])
      if (window) windows.push({ path: join(folder, window.name), fromMs: window.fromMs });
  }
  windows.sort((a, b) => a.fromMs - b.fromMs);
  return {
    previous: windows.findLast((each) => each.fromMs <= fromMs)?.path,
    next: windows.find((each) => each.fromMs > fromMs)?.path,
  };
}

const processSvgOf = (window: string, name: string): string =>
  join(dirname(window), PROCESSES_FOLDER, `${basename(window, '.svg')}-${name}.svg`);

/** Finds the same process's SVG in a neighbouring window, if it is there. */
async function existingProcessSvg(window: string | undefined, name: string): Promise<string | undefined> {
  return window && (await statIfThere(processSvgOf(window, name))) && processSvgOf(window, name);
}

/** Returns the links to them, heaviest first. */
async function writeProcessSvgs(
  svgDir: string,
  window: string,
  windows: Neighbours,
  profile: CapturedProfile,
): Promise<Related[]> {
  const written: Related[] = [];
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
    const links = linksOf(path, svgDir, neighbours, [{ rel: 'up', label: 'All processes', to: window }]);
    await writeSvg(path, renderSvg(part, { title, detail: COMPACT_DETAIL, links }));
    written.push({ rel: 'item', label: `[${pid}]${comm}`, to: path });
    await linkBack(path, neighbours);
  }
  if (omitted > 0) {
    log.warn(
      `multi_instance: the ${omitted} lightest processes got no SVG of their own, as ${MAX_PROCESS_SVGS} is the limit for a window`,
      'process SVGs',
    );
  }
  return written;
}
