import { join } from 'node:path';
import type { Finding } from '../../analysis/findings/finding.js';
import type { Settings } from '../../config/settings.js';
import { KINDS } from '../../profile/kinds.js';
import { DAY_MS, HOUR_MS, localDate } from '../../profile/local-time.js';
import { sharedMs } from '../../profile/profile.js';
import { writeAtomically } from '../../store/atomic-file.js';
import { explainRange } from '../../store/explain.js';
import { storedKinds } from '../../store/extent.js';
import { FINDINGS_NAME, type IndexFindings, readIndexFindings } from './index-findings.js';
import { SvgFolders, type WindowSvg } from './svg-folders.js';

const MAX_FINDINGS = 50;
/** After a long stop, no more than this is looked at. */
const MAX_RANGE_MS = 3 * HOUR_MS;

/** Adds what was unusual in the windows that have been drawn since the last time. */
export async function findForIndex({ general }: Settings, nowMs: number): Promise<void> {
  const { flame_dir, svg_dir } = general;
  const [kinds, earlier, folders] = [await storedKinds(flame_dir), await readIndexFindings(svg_dir), new SvgFolders()];
  const windows: (WindowSvg & { kind: string; svg: string })[] = [];
  for (const kind of kinds) {
    for (const date of new Set([localDate(nowMs - DAY_MS), localDate(nowMs)])) {
      for (const window of await folders.windowsIn(join(svg_dir, kind, date)))
        if (window.untilMs <= nowMs) windows.push({ ...window, kind, svg: `${kind}/${date}/${window.name}` });
    }
  }
  const untilMs = windows.reduce((latest, window) => Math.max(latest, window.untilMs), 0);
  if (windows.length === 0 || untilMs === earlier?.untilMs) return;
  // A clock that has gone back leaves the mark in the future.
  const doneMs = earlier && earlier.untilMs < untilMs ? earlier.untilMs : 0;
  const range = { fromMs: Math.max(doneMs, untilMs - MAX_RANGE_MS), untilMs };

  /** A level has grown most in its last window. */
  const svgOf = (finding: Finding): string | undefined => {
    const touching = windows.filter((window) => window.kind === finding.kind && sharedMs(window, finding) > 0);
    if (!KINDS[finding.kind].isLevel) touching.sort((a, b) => sharedMs(a, finding) - sharedMs(b, finding));
    return touching.at(-1)?.svg;
  };
  const found = (await explainRange(flame_dir, { kinds, range, filter: {} })).findings.flatMap((finding) => {
    const [{ kind, fromMs, untilMs, service, name, summary }, svg] = [finding, svgOf(finding)];
    return svg ? { kind, fromMs, untilMs, service, name, summary, svg } : [];
  });
  // One that has gone on is found again, with a later end.
  const isFoundAgain = (old: IndexFindings['findings'][number]) =>
    found.some(
      (now) =>
        now.kind === old.kind && now.service === old.service && now.name === old.name && now.fromMs <= old.untilMs,
    );
  const findings = [...found, ...(earlier?.findings.filter((old) => !isFoundAgain(old)) ?? [])];
  const kept: IndexFindings = {
    untilMs,
    findings: findings.sort((a, b) => b.fromMs - a.fromMs).slice(0, MAX_FINDINGS),
  };
  await writeAtomically(join(svg_dir, FINDINGS_NAME), JSON.stringify(kept), { durable: false });
}
