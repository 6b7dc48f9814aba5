import '../../base/no-debugger.js';
import { createTask } from 'node-cron';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { answerParent } from '../../base/side-process.js';
import type { Settings } from '../../config/settings.js';
import { limitGrowth } from '../../linux/memory-limit.js';
import { KIND_NAMES } from '../../profile/kinds.js';
import { formatValue } from '../../profile/units.js';
import { storedBytes } from '../../store/atomic-file.js';
import { rollUp } from '../../store/roll-ups.js';
import { writeDailySvgs } from './daily-svgs.js';
import type { SpaceHistory } from './disk-space.js';
import { findForIndex } from './find-for-index.js';
import { IndexPage } from './index-page.js';
import { applyRetention, type RetentionResult } from './retention.js';
import { dropDeadLinks } from './svg-links.js';

export interface MaintenanceRequest {
  settings: Settings;
  nowMs: number;
  task: 'retention' | 'roll-ups';
  space?: SpaceHistory;
  /** Nothing older than this is rolled up. */
  oldestMs?: number;
}

export interface MaintenanceAnswer {
  retained?: RetentionResult;
  nextRunMs?: number;
}

/** One step's failure does not stop the next: on a full disk, retention is what makes room. */
async function step<T>(what: string, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    log.error(`cannot ${what}: ${messageOf(error)}`);
    return undefined;
  }
}

async function deleteOld({ settings, nowMs, space }: MaintenanceRequest): Promise<RetentionResult | undefined> {
  const result = await step('delete old profiles', () => applyRetention(settings, nowMs, space));
  if (result && result.forAge + result.forSize > 0) {
    const { forAge, forSize, bytes } = result;
    log.info(
      `retention freed ${formatValue(bytes, 'bytes')}: ${forAge} files for their age, and ${forSize} to stay under ` +
        `${settings.retention.max_mb} MB and leave room on the disk`,
    );
    for (const path of result.edgeSvgs.splice(0)) await step(`mend the links of ${path}`, () => dropDeadLinks(path));
    await step('write the index', () => new IndexPage(settings.general.svg_dir).write());
  }
  return result;
}

/** Returns whether it wrote anything. */
async function rollUpAll({ settings, nowMs }: MaintenanceRequest, oldestMs: number): Promise<boolean> {
  const bytesBefore = storedBytes();
  for (const kind of KIND_NAMES) {
    const warnings = await step(`roll up ${kind} profiles`, () =>
      rollUp(settings.general.flame_dir, kind, oldestMs, nowMs),
    );
    for (const warning of warnings ?? []) log.warn(warning, `damaged ${kind}`);
    await step(`draw the daily ${kind} SVG`, () => writeDailySvgs(settings, kind, oldestMs, nowMs));
  }
  const hasWritten = storedBytes() > bytesBefore;
  await step("look for the index's findings", () => findForIndex(settings, nowMs));
  await step('write the index', () => new IndexPage(settings.general.svg_dir).write());
  return hasWritten;
}

answerParent(async (request: MaintenanceRequest): Promise<MaintenanceAnswer> => {
  limitGrowth();
  if (request.task === 'retention') return { retained: await deleteOld(request) };
  const retained = (await rollUpAll(request, request.oldestMs ?? 0)) ? await deleteOld(request) : undefined;
  const [next] = createTask(request.settings.retention.schedule, () => {}).getNextRuns(1);
  return { retained, nextRunMs: next?.getTime() };
});
