import { LRUCache } from 'lru-cache';
import { filtered, picksProcesses } from '../analysis/filter.js';
import type { Profile } from '../profile/profile.js';
import { type Answer, queryStore, type Selection } from '../store/query.js';

/** A debug file that has arrived shows after this long. */
const MAX_AGE_MS = 60_000;
const MAX_NODES = 2_000_000;

/** Keeps the ranges that were merged last, so that another filter or view of one does not read its windows again. */
export class RecentRanges {
  private readonly profiles = new LRUCache<string, Profile>({
    max: 2,
    ttl: MAX_AGE_MS,
    maxSize: MAX_NODES,
    sizeCalculation: ({ tree }) => tree.size,
  });

  /** Takes a selection that wants neither times nor wakers, nor the lines of only some functions. */
  async query(flameDir: string, selection: Selection): Promise<Answer> {
    const { kind, range, filter, detail, names } = selection;
    const key = JSON.stringify([flameDir, kind, range, detail?.places === true, names?.wantsAllLines]);
    const known = this.profiles.get(key);
    if (known) return { profile: filtered(known, filter), warnings: [] };
    const isWhole = !picksProcesses(filter) && !filter.hideIdle;
    const answer = await queryStore(flameDir, selection);
    const { span, accounting } = answer.profile;
    // A range that is not yet over gains samples, and a filter may find more detail in one that had to be shrunk.
    const isFinal =
      span && span.untilMs >= range.untilMs - 1000 && !accounting.resampled && answer.warnings.length === 0;
    if (isWhole && isFinal) this.profiles.set(key, answer.profile);
    return answer;
  }
}
