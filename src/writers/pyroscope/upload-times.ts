import type { KindName } from '../../profile/kinds.js';
import type { Span } from '../../profile/profile.js';

/** How far past a profile's end its time may be moved. */
const MAX_DRIFT_SECONDS = 30;

/**
 * Times for the uploads of each kind. A server may take two profiles of a series at one time for a retry and drop
 * one, so the parts of a split profile, and aggregations that begin in the same second, each get their own.
 */
export class UploadTimes {
  private readonly firstFreeSecond: Partial<Record<KindName, number>> = {};

  /** A function from a part's index to its span in milliseconds, which is whole seconds while there are free ones. */
  claim(kind: KindName, { fromMs, untilMs }: Span): (part: number) => Span {
    const first = Math.max(Math.floor(fromMs / 1000), this.firstFreeSecond[kind] ?? 0);
    const last = Math.floor(untilMs / 1000);
    return (part) => {
      const second = first + part;
      if (second > last + MAX_DRIFT_SECONDS) {
        // Odd, so never a whole second.
        const oddMs = Math.floor(fromMs / 2) * 2 + 1 + part * 2;
        return { fromMs: oddMs, untilMs: Math.max(Math.round(untilMs), oddMs + 1) };
      }
      this.firstFreeSecond[kind] = Math.max(this.firstFreeSecond[kind] ?? 0, second + 1);
      return { fromMs: second * 1000, untilMs: Math.max(last, second + 1) * 1000 };
    };
  }
}

/** The ingest API reads ten digits as seconds and thirteen as milliseconds. */
export function ingestTime(ms: number): string {
  return String(ms % 1000 === 0 ? ms / 1000 : ms);
}
