import '../../base/no-debugger.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { answerParent } from '../../base/side-process.js';
import type { Settings } from '../../config/settings.js';
import { KIND_NAMES } from '../../profile/kinds.js';
import { formatValue } from '../../profile/units.js';
import { DAY_MS } from '../../store/layout.js';
import { rollUp } from '../../store/roll-ups.js';
import { writeDailySvgs } from './daily-svgs.js';
import { IndexPage } from './index-page.js';
import { applyRetention } from './retention.js';

export interface MaintenanceRequest {
  settings: Settings;
  nowMs: number;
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

answerParent(async ({ settings, nowMs }: MaintenanceRequest) => {
  const { general, retention } = settings;
  const oldestMs = nowMs - retention.days * DAY_MS;
  for (const kind of KIND_NAMES) {
    const warnings = await step(`roll up ${kind} profiles`, () => rollUp(general.flame_dir, kind, oldestMs, nowMs));
    for (const warning of warnings ?? []) log.warn(warning, `damaged ${kind}`);
    await step(`draw the daily ${kind} SVG`, () => writeDailySvgs(settings, kind, oldestMs, nowMs));
  }
  const removed = await step('delete old profiles', () => applyRetention(settings, nowMs));
  if (removed && removed.forAge + removed.forSize > 0) {
    const { forAge, forSize, bytes } = removed;
    log.info(
      `retention freed ${formatValue(bytes, 'bytes')}: ${forAge} files for their age, and ${forSize} to stay under ${retention.max_mb} MB`,
    );
  }
  await step('write the index', () => new IndexPage(general.svg_dir).write());
});
