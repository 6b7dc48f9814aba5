import { LRUCache } from 'lru-cache';
import { filtered, picksProcesses } from '../analysis/filter.js';
import { flattened } from '../analysis/flatten.js';
import { scopeOf } from '../analysis/summary.js';
import { ROOT } from '../profile/call-tree.js';
import type { KindName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';
import { flameGraphOf } from '../render/flame-graph.js';
import { type Answer, queryOutline, queryStore, type Selection } from '../store/query.js';
import type { Answers } from './api.js';

/** A debug file that has arrived shows after this long. */
const MAX_AGE_MS = 60_000;
const MAX_NODES = 2_000_000;
/** An outline is kept only from the request for a page until that page asks for it. */
const MAX_OUTLINE_AGE_MS = 5000;
/** The page draws 2,000 frames at most, and an outline cannot be zoomed into. */
const MAX_OUTLINE_FRAMES = 4000;

type Outline = NonNullable<Answers['outline']['outline']>;

function drawnOutline(heavy: Profile): Outline {
  const { tree } = flattened(heavy);
  // The weight of the processes that were left out is the root's own, which no copy takes along.
  tree.add(ROOT, heavy.tree.total - tree.total);
  return { scope: scopeOf(heavy), graph: flameGraphOf(tree, heavy.kind, MAX_OUTLINE_FRAMES) };
}

const keyOf = (flameDir: string, { kind, range, detail, names }: Selection): string =>
  JSON.stringify([flameDir, kind, range, detail?.places === true, names?.wantsAllLines]);

/** Keeps the ranges that were merged last, so that another filter or view of one does not read its windows again. */
export class RecentRanges {
  private readonly profiles = new LRUCache<string, Profile>({
    max: 2,
    ttl: MAX_AGE_MS,
    maxSize: MAX_NODES,
    sizeCalculation: ({ tree }) => tree.size,
  });
  private readonly outlines = new LRUCache<string, Outline>({ max: 1, ttl: MAX_OUTLINE_AGE_MS });

  /** Gives nothing where the whole range is at hand, or is about as quick to read. */
  async outline(flameDir: string, selection: Selection & { kind: KindName }): Promise<Outline | undefined> {
    const key = keyOf(flameDir, selection);
    if (this.profiles.has(key)) return undefined;
    const known = this.outlines.get(key);
    if (known) return known;
    const heavy = await queryOutline(flameDir, selection);
    const outline = heavy && drawnOutline(heavy);
    this.outlines.set(key, outline);
    return outline;
  }

  /** Takes a selection that wants neither times nor wakers, nor the lines of only some functions. */
  async query(flameDir: string, selection: Selection): Promise<Answer> {
    const { range, filter } = selection;
    const key = keyOf(flameDir, selection);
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
