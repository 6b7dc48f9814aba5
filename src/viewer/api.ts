import type { KindName } from '../profile/kinds.js';
import type { Span } from '../profile/profile.js';
import type { ProfileView, Timeline } from '../profile/view/view.js';

/** What the page and the server agree on. The page's own URL uses the same names, and adds those that only it needs. */
export const FILTER_PARAMETERS = ['type', 'namespace', 'pod', 'container', 'comm', 'pid', 'hide-idle'] as const;
export const RANGE_PARAMETERS = ['from', 'until', 'base-from', 'base-until'] as const;
export const TIMELINE_PARAMETERS = ['last', 'shown-from', 'shown-until'] as const;
export type Parameter =
  (typeof FILTER_PARAMETERS | typeof RANGE_PARAMETERS | typeof TIMELINE_PARAMETERS)[number] | 'inverted' | 'format';

export const DEFAULT_LAST = '1h';

export interface TimelineAnswer {
  kinds: KindName[];
  kind: KindName;
  /** Absent when nothing of the kind is stored. */
  ranges?: { shown: Span; selected: Span; baseline?: Span };
  timeline: Timeline;
  warnings: string[];
}

export interface ProfileAnswer {
  view: ProfileView;
  warnings: string[];
}
