import { type Filter, matchesProcess } from '../analysis/filter.js';
import type { ServiceEvent } from '../profile/events.js';
import type { Span } from '../profile/profile.js';
import { Catalog } from './catalog.js';

/** A start is recorded once its process has lived for a while, which may be in a later window. */
const MAX_DELAY_MS = 15 * 60_000;

/** Gives the events of the processes that a filter picks, oldest first. It reads descriptions, and no stacks. */
export async function eventsIn(flameDir: string, range: Span, filter: Filter): Promise<ServiceEvent[]> {
  const searched = { fromMs: range.fromMs, untilMs: range.untilMs + MAX_DELAY_MS };
  const catalog = await Catalog.read(flameDir, 'oncpu', searched);
  const found: ServiceEvent[] = [];
  for (const piece of catalog.piecesOver(searched))
    found.push(...((await piece.events().catch(() => undefined))?.lives ?? []));
  return found
    .filter(
      ({ timeMs, process }) => timeMs >= range.fromMs && timeMs < range.untilMs && matchesProcess(filter, process),
    )
    .sort((one, other) => one.timeMs - other.timeMs);
}
