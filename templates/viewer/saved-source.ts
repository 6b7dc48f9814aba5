// Answers the viewer's questions from the one or two profiles that a saved page holds.

import { filtered } from '../../src/analysis/filter.js';
import { ProfileSum, spanOf } from '../../src/analysis/profile-sum.js';
import { sliced } from '../../src/analysis/slice.js';
import { localClock } from '../../src/profile/local-time.js';
import { emptyProfile, inWholeSlots, type Profile, type Span, sharedMs } from '../../src/profile/profile.js';
import { fromPortable, type SavedPage } from '../../src/render/portable.js';
import type { Source } from '../../src/viewer/answers.js';
import { rangeParameters } from './controls.js';

type Side = Profile & { span: Span };

export class SavedProfiles {
  private readonly after: Profile;
  private readonly before?: Profile;
  /**
   * The sides that are on the timeline. There are none if a side has no times, or if the two are not one host's at
   * different times.
   */
  private readonly sides: Side[];

  constructor(private readonly saved: SavedPage) {
    const [after, before] = [fromPortable(saved.profile), saved.before && fromPortable(saved.before)];
    const all = before ? [before, after] : [after];
    const sides = all.filter((side): side is Side => !!side.span && !!(side.times ?? saved.levels));
    const areApart = sides.length === 2 && before?.host === after.host && sharedMs(sides[0].span, sides[1].span) === 0;
    [this.after, this.before, this.sides] = [after, before, !before || areApart ? sides : []];
  }

  /** The parameters that the page opens with. */
  get view(): string {
    const [before, after] = this.sides;
    const ranges = after ? { ...rangeParameters('', after.span), ...rangeParameters('base-', before.span) } : {};
    return new URLSearchParams([...new URLSearchParams(this.saved.view), ...Object.entries(ranges)]).toString();
  }

  sourceFor(warnings: string[]): Source {
    const { after, before, sides } = this;
    const { byShare, levels } = this.saved;
    const partIn = (range: Span) => (levels ? this.snapshotIn(range, warnings) : this.sumIn(range));
    return {
      fixed: { before: sides.length > 0 ? undefined : before, byShare },
      kinds: async () => (after.kind ? [after.kind] : []),
      spanOf: async () => (sides.length > 0 ? spanOf(sides.map(({ span }) => span)) : undefined),
      totalsIn: async () => levels,
      async *piecesIn() {
        if (!levels) yield* sides;
      },
      read: async (_kind, range, filter) => filtered(range && sides.length > 0 ? partIn(range) : after, filter),
    };
  }

  private sumIn(range: Span): Profile {
    const parts = this.sides
      .filter(({ span }) => sharedMs(span, range) > 0)
      .map((side) => {
        const isWhole = range.fromMs <= side.span.fromMs && range.untilMs >= side.span.untilMs;
        return isWhole ? side : sliced(side, inWholeSlots(range, side.times?.slotMs ?? 1));
      });
    if (parts.length === 1) return parts[0];
    const sum = new ProfileSum(this.after.kind);
    for (const part of parts) sum.add(part);
    return sum.profile;
  }

  /** Each side is the snapshot at its end, and stands for no other. */
  private snapshotIn({ fromMs, untilMs }: Span, warnings: string[]): Profile {
    const endsMs = this.saved.levels?.points.map((point) => point.untilMs) ?? [];
    const lastMs = endsMs.findLast((endMs) => endMs > fromMs && endMs <= untilMs);
    const found = this.sides.find(({ span }) => span.untilMs === lastMs || span.untilMs === untilMs);
    const times = this.sides.map(({ span }) => localClock(span.untilMs)).join(' and ');
    if (!found) warnings.push(`this page has the stacks only for a range that ends at ${times}`);
    return found ?? emptyProfile(this.after.kind);
  }
}
