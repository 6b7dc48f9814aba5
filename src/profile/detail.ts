import type { FunctionRow } from './frames.js';
import type { Span } from './profile.js';

/** Which functions' lines and addresses to read. Without them, a tree has far fewer nodes. */
export type PlaceChoice = boolean | ((row: FunctionRow) => boolean);

export const wantsPlaces = (choice: PlaceChoice | undefined, row: FunctionRow): boolean =>
  typeof choice === 'function' ? choice(row) : !!choice;

/** What to read of a stored profile beside its functions and their amounts. */
export interface Detail {
  places?: PlaceChoice;
  times?: boolean;
  wakes?: boolean;
  /** A wait's waker is stored where the wait ends. This is how far past the range to look. */
  wakersAheadMs?: number;
  /** Of a level's snapshots, only those that end in this span count. */
  snapshots?: Span;
  /** Aggregations that have no sample in this span may be left out. */
  during?: Span;
  /** Times and wakers are then left out of a long range, and not missed where they are gone. */
  isOptional?: boolean;
  /** A file's outline, which has only its heavier frames, stands in for its stacks unless times are wanted. */
  isOutline?: boolean;
}

export const ALL_DETAIL: Detail = { places: true, times: true, wakes: true };
