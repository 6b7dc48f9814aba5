import { LABEL_NAMES } from '../../src/profile/analysis/filter.js';
import { KINDS } from '../../src/profile/kinds.js';
import { localClock, localDate } from '../../src/profile/local-time.js';
import type { Span } from '../../src/profile/profile.js';
import { DEFAULT_LAST, type TimelineAnswer } from '../../src/viewer/api.js';
import { byId, element, refill } from './dom.js';
import type { UrlState } from './url-state.js';

const PRESETS = ['15m', '1h', '6h', '24h', '7d', 'all'];
const DAY_MS = 86_400_000;

type Prefix = '' | 'base-' | 'shown-';

/** A range as parameters, or their removal. */
export function rangeParameters(prefix: Prefix, range?: Span): Record<string, string> {
  const text = (timeMs?: number) => (timeMs === undefined ? '' : new Date(timeMs).toISOString().replace('.000Z', 'Z'));
  return { [`${prefix}from`]: text(range?.fromMs), [`${prefix}until`]: text(range?.untilMs) };
}

const shifted = ({ fromMs, untilMs }: Span, ms: number): Span => ({ fromMs: fromMs + ms, untilMs: untilMs + ms });
const input = (id: string) => byId<HTMLInputElement>(id);
const inputTime = (timeMs: number) => `${localDate(timeMs)}T${localClock(timeMs)}`;

/** The kind, filters and ranges above the timeline. They only ever change the URL. */
export class Controls {
  private ranges: TimelineAnswer['ranges'];

  constructor(private readonly state: UrlState) {
    for (const name of [...LABEL_NAMES, 'pid'] as const)
      input(name).onchange = () => state.set({ [name]: input(name).value.trim() });
    input('hide-idle').onchange = () => state.set({ 'hide-idle': input('hide-idle').checked ? '1' : '' });
    for (const prefix of ['', 'base-'] as const) {
      byId(`${prefix}range`).onsubmit = (event) => {
        event.preventDefault();
        const [a, b] = ['from', 'until'].map((end) => new Date(input(prefix + end).value).getTime());
        this.pick(prefix, { fromMs: Math.min(a, b), untilMs: Math.max(a, b) });
      };
    }
    const withRanges = (id: string, act: (selected: Span, baseline?: Span) => void) => {
      byId(id).onclick = () => this.ranges && act(this.ranges.selected, this.ranges.baseline);
    };
    withRanges('compare', (selected, baseline) =>
      baseline ? state.set(rangeParameters('base-')) : this.startComparing(selected),
    );
    withRanges('just-before', (selected) => this.pick('base-', shifted(selected, selected.fromMs - selected.untilMs)));
    withRanges('day-before', (selected) => this.pick('base-', shifted(selected, -DAY_MS)));
    withRanges('zoom-in', ({ fromMs, untilMs }) => {
      const marginMs = Math.max(5000, (untilMs - fromMs) / 4);
      state.set(rangeParameters('shown-', { fromMs: fromMs - marginMs, untilMs: untilMs + marginMs }));
    });
    byId('clear-range').onclick = () => state.set({ ...rangeParameters(''), ...rangeParameters('base-') });
  }

  /** Pins the timeline too, so that the link shows the same when it is opened later. */
  pick(prefix: '' | 'base-', range: Span): void {
    const { shown, selected } = this.ranges ?? {};
    this.state.set({
      last: '',
      ...rangeParameters('shown-', shown),
      ...rangeParameters('', selected),
      ...rangeParameters(prefix, range),
    });
  }

  show({ kinds, kind, ranges, timeline }: TimelineAnswer): void {
    const { state } = this;
    this.ranges = ranges;
    const button = (value: string, isOn: boolean, onclick: () => void, title = '') =>
      element('button', { type: 'button', value, ariaPressed: String(isOn), title, onclick }, value);
    refill(
      byId('kinds'),
      kinds.map((name) =>
        button(name, name === kind, () => state.set({ type: name, zoom: '', function: '' }), KINDS[name].title),
      ),
    );
    const last = state.get('shown-from') ? '' : state.get('last') || DEFAULT_LAST;
    const cleared = { ...rangeParameters(''), ...rangeParameters('base-'), ...rangeParameters('shown-') };
    refill(
      byId('presets'),
      PRESETS.map((name) => button(name, name === last, () => state.set({ ...cleared, last: name }))),
    );

    for (const name of [...LABEL_NAMES, 'pid'] as const) input(name).value = state.get(name);
    for (const name of LABEL_NAMES) {
      byId(`${name}-choices`).replaceChildren(...timeline.choices[name].map((value) => element('option', { value })));
    }
    input('hide-idle').checked = !!state.get('hide-idle');
    byId('idle-switch').hidden = kind !== 'offcpu';
    byId('timeline-title').textContent = KINDS[kind].title;

    const hasSelection = !!(state.get('from') || state.get('until'));
    byId('zoom-in').hidden = byId('clear-range').hidden = !hasSelection;
    byId('compare').ariaPressed = String(!!ranges?.baseline);
    byId('base-range').hidden = !ranges?.baseline;
    byId('range-label').textContent = ranges?.baseline ? 'After' : 'Range';
    byId('hint').textContent = ranges?.baseline ? 'Drag for after, Shift-drag for before' : 'Drag to select a range';
    for (const [prefix, range] of [
      ['', ranges?.selected],
      ['base-', ranges?.baseline],
    ] as const) {
      input(`${prefix}from`).value = range ? inputTime(range.fromMs) : '';
      input(`${prefix}until`).value = range ? inputTime(range.untilMs) : '';
    }
  }

  /** With the time just before the selection; without a selection, the timeline's two halves. */
  private startComparing(selected: Span): void {
    const { fromMs, untilMs } = selected;
    const middleMs = Math.round((fromMs + untilMs) / 2);
    if (this.state.get('from') || this.state.get('until')) this.pick('base-', shifted(selected, fromMs - untilMs));
    else {
      const halves = {
        ...rangeParameters('base-', { fromMs, untilMs: middleMs }),
        ...rangeParameters('', { fromMs: middleMs, untilMs }),
      };
      this.state.set({ last: '', ...rangeParameters('shown-', selected), ...halves });
    }
  }
}
