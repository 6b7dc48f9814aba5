import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { flattened } from '../../analysis/flatten.js';
import { spanOf } from '../../analysis/profile-sum.js';
import { titleOf } from '../../analysis/summary.js';
import type { Settings } from '../../config/settings.js';
import type { KindName } from '../../profile/kinds.js';
import { localDate } from '../../profile/local-time.js';
import { renderSvg } from '../../render/svg.js';
import { Catalog } from '../../store/catalog.js';
import { namesIn } from '../../store/folder-listing.js';
import { queryStore } from '../../store/query.js';
import { writeSvg } from './svg-files.js';
import { linkBack, linksOf, neighboursIn } from './svg-links.js';
import { DAILY_SVG_NAME, dailyFolder, readSvgFacts, spanOfDate } from './svg-names.js';

/** Draws each local day that ended between these times, unless its SVG already reaches its last window. */
export async function writeDailySvgs(
  { general }: Settings,
  kind: KindName,
  oldestMs: number,
  nowMs: number,
): Promise<void> {
  const catalog = await Catalog.read(general.flame_dir, kind, { fromMs: oldestMs, untilMs: nowMs });
  const dates = new Set([...catalog.windows.values()].map(({ fromMs, untilMs }) => localDate((fromMs + untilMs) / 2)));
  for (const date of dates) {
    const range = spanOfDate(date);
    const windows = catalog.windowsIn(range);
    if (range.untilMs > nowMs || windows.length === 0 || spanOf(windows).untilMs < oldestMs) continue;
    const folder = dailyFolder(general.svg_dir, kind);
    const path = join(folder, `${date}.svg`);
    const drawn = await readSvgFacts(path);
    if (drawn ? drawn.untilMs >= spanOf(windows).untilMs : existsSync(path)) continue;
    const { profile } = await queryStore(general.flame_dir, { kind, range, filter: {}, inWholeWindows: true });
    if (!profile.span) continue;
    const days = (await namesIn(folder, 'files')).flatMap((name) =>
      DAILY_SVG_NAME.test(name) ? join(folder, name) : [],
    );
    const neighbours = neighboursIn(days, path);
    const links = linksOf(path, general.svg_dir, neighbours);
    await writeSvg(path, renderSvg(flattened(profile), { title: `${titleOf(kind)} on ${date}`, links }));
    await linkBack(path, neighbours);
  }
}
