import { LABEL_NAMES } from '../../src/analysis/filter.js';
import { KINDS } from '../../src/profile/kinds.js';
import { DAY_MS, localClock, localDate } from '../../src/profile/local-time.js';
import type { Span } from '../../src/profile/profile.js';
import type { TimelineAnswer } from '../../src/viewer/api.js';
import type { UrlState } from '../url-state.js';
import { byId, element, isEdited, showValue } from './dom.js';

const MIN_SHOWN_MS = 2000;

/** A range as parameters, or their removal. */
export function rangeParameters(prefix: '' | 'base-' | 'shown-', range?: Span): Record<string, string> {
  const text = (timeMs?: number) => (timeMs === undefined ? '' : new Date(timeMs).toISOString().replace('.000Z', 'Z'));
  return { [`${prefix}from`]: text(range?.fromMs), [`${prefix}until`]: text(range?.untilMs) };
}

const shifted = ({ fromMs, untilMs }: Span, ms: number): Span => ({ fromMs: fromMs + ms, untilMs: untilMs + ms });
const justBefore = (span: Span): Span => shifted(span, span.fromMs - span.untilMs);
const widened = ({ fromMs, untilMs }: Span, ms: number): Span => ({
  fromMs: Math.round(fromMs - ms),
  untilMs: Math.round(untilMs + ms),
});
const input = (id: string) => byId<HTMLInputElement>(id);
const inputTime = (timeMs: number) =>
  `${localDate(timeMs)}T${localClock(timeMs)}${timeMs % 1000 >= 100 ? `.${Math.floor((timeMs % 1000) / 100)}` : ''}`;

/** Gives nothing unless one of the range's two fields has been typed in. */
function typedRange(prefix: '' | 'base-'): Span | undefined {
  const fields = ['from', 'until'].map((end) => input(prefix + end));
  const [a, b] = fields.map(({ value }) => new Date(value).getTime());
  return fields.some(isEdited) && a >= 0 && b >= 0 ? { fromMs: Math.min(a, b), untilMs: Math.max(a, b) } : undefined;
}

/** The filters and ranges around the timeline. They only ever change the URL. */
export class Controls {
  /** What the selection came to, which is whole windows where their times are gone. */
  merged?: Span;
  private ranges: TimelineAnswer['ranges'];

  constructor(private readonly state: UrlState) {
    for (const name of [...LABEL_NAMES, 'pid'] as const) {
      const apply = () =>
        input(name).value.trim() === state.get(name) || state.set({ [name]: input(name).value.trim() });
      input(name).onchange = apply;
      // In Firefox, Enter in a field with a list of choices is not always a change.
      input(name).addEventListener('keyup', ({ key }) => key === 'Enter' && apply());
    }
    // Whichever button is pressed, what was typed in either form counts.
    const withRanges = (act: (selected: Span, baseline?: Span) => Record<string, string>) => (event: Event) => {
      event.preventDefault();
      if (!this.ranges) return;
      const [selected, baseline] = [
        typedRange('') ?? this.ranges.selected,
        typedRange('base-') ?? this.ranges.baseline,
      ];
      state.set({
        ...rangeParameters('', selected),
        ...rangeParameters('base-', baseline),
        ...act(selected, baseline),
      });
    };
    const coveredBy = (selected: Span) =>
      selected === this.ranges?.selected && this.merged && this.merged.fromMs < selected.fromMs
        ? this.merged
        : selected;
    byId('range').onsubmit = byId('base-range').onsubmit = withRanges(() => ({}));
    byId('compare').onclick = withRanges((selected, baseline) => {
      if (baseline) return rangeParameters('base-');
      if (typedRange('') || state.get('from') || state.get('until'))
        return rangeParameters('base-', justBefore(coveredBy(selected)));
      const middleMs = Math.round((selected.fromMs + selected.untilMs) / 2);
      return {
        ...rangeParameters('base-', { ...selected, untilMs: middleMs }),
        ...rangeParameters('', { ...selected, fromMs: middleMs }),
      };
    });
    byId('just-before').onclick = withRanges((selected) => rangeParameters('base-', justBefore(coveredBy(selected))));
    byId('day-before').onclick = withRanges((selected) => rangeParameters('base-', shifted(selected, -DAY_MS)));
    byId('zoom-in').onclick = withRanges((selected) => {
      const lengthMs = selected.untilMs - selected.fromMs;
      return rangeParameters('shown-', widened(selected, Math.max(lengthMs / 4, (MIN_SHOWN_MS - lengthMs) / 2)));
    });
    byId('zoom-out').onclick = () => state.set(rangeParameters('shown-'));
    byId('clear-range').onclick = () => state.set({ ...rangeParameters(''), ...rangeParameters('base-') });
  }

  pick(range: Span, isBaseline: boolean): void {
    const selected = isBaseline ? this.ranges?.selected : range;
    this.state.set({ ...rangeParameters('', selected), ...(isBaseline && rangeParameters('base-', range)) });
  }

  show({ kind, ranges, timeline }: TimelineAnswer): void {
    const { state } = this;
    this.ranges = ranges;
    this.merged = undefined;
    for (const name of [...LABEL_NAMES, 'pid'] as const) showValue(input(name), state.get(name));
    for (const name of LABEL_NAMES)
      byId(`${name}-choices`).replaceChildren(...timeline.choices[name].map((value) => element('option', { value })));
    byId('timeline-title').textContent = KINDS[kind].title;

    byId('zoom-in').hidden = byId('clear-range').hidden = !(state.get('from') || state.get('until'));
    byId('zoom-out').hidden = !state.get('shown-from');
    byId('compare').ariaPressed = String(!!ranges?.baseline);
    byId('base-range').hidden = !ranges?.baseline;
    byId('range-label').textContent = ranges?.baseline ? 'After' : 'Range';
    byId('hint').hidden = !byId('clear-range').hidden;
    byId('timeline').title = ranges?.baseline ? 'Drag for after, Shift-drag for before' : '';
    for (const [prefix, range] of [
      ['', ranges?.selected],
      ['base-', ranges?.baseline],
    ] as const) {
      showValue(input(`${prefix}from`), range ? inputTime(range.fromMs) : '');
      showValue(input(`${prefix}until`), range ? inputTime(range.untilMs) : '');
    }
  }
}
