// The script of the served page: it asks for what the URL describes, and shows it.
import {
  FILTER_PARAMETERS,
  type ProfileAnswer,
  RANGE_PARAMETERS,
  TIMELINE_PARAMETERS,
  type TimelineAnswer,
} from '../../src/viewer/api.js';
import { Controls, rangeParameters } from './controls.js';
import { byId, element } from './dom.js';
import { ProfilePanel } from './profile-panel.js';
import { TimelineChart } from './timeline-chart.js';
import { UrlState } from './url-state.js';
import './viewer.css';

const DOWNLOADS = { SVG: 'svg', HTML: 'html', folded: 'folded', pprof: 'pb.gz' };
const MAX_WARNINGS = 5;

/** One route of the server. It keeps its last answer, so that a search or a zoom asks for nothing. */
class Route<Answer> {
  private last?: { url: string; answer: Promise<Answer>; controller: AbortController };

  constructor(private readonly name: string) {}

  ask(parameters: Record<string, string>): Promise<Answer> {
    const url = `api/${this.name}?${new URLSearchParams(parameters)}`;
    if (this.last?.url !== url) {
      this.forget();
      const controller = new AbortController();
      this.last = { url, controller, answer: this.fetch(url, controller.signal) };
    }
    return this.last.answer;
  }

  forget(): void {
    this.last?.controller.abort();
    this.last = undefined;
  }

  private async fetch(url: string, signal: AbortSignal): Promise<Answer> {
    const response = await fetch(url, { signal }).catch(() => {
      throw new Error('The server does not answer. Is stackprobe still running?');
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
}

const state = new UrlState('search', () => void update());
const controls = new Controls(state);
const chart = new TimelineChart((range, withShift) => controls.pick(withShift ? 'base-' : '', range));
const panel = new ProfilePanel(state);
const timelines = new Route<TimelineAnswer>('timeline');
const profiles = new Route<ProfileAnswer>('profile');
let shownTimeline: TimelineAnswer | undefined;
let latestUpdate = 0;

function showWarnings(warnings: string[]): void {
  const all = [...new Set(warnings)];
  const more = all.length > MAX_WARNINGS ? [`and ${all.length - MAX_WARNINGS} more`] : [];
  byId('warnings').replaceChildren(...[...all.slice(0, MAX_WARNINGS), ...more].map((text) => element('li', {}, text)));
}

function showTimeline(answer: TimelineAnswer): void {
  if (answer === shownTimeline) return;
  shownTimeline = answer;
  const { kind, ranges, timeline } = answer;
  byId('nothing-stored').hidden = !!ranges;
  byId('history').hidden = byId('profile').hidden = !ranges;
  byId('missing-kind').textContent = kind;
  controls.show(answer);
  if (!ranges) return;
  chart.show({ kind, timeline, range: ranges.shown });
  chart.mark(state.get('from') || state.get('until') ? ranges.selected : undefined, ranges.baseline);
}

async function load(isCurrent: () => boolean): Promise<void> {
  const filters = state.pick(FILTER_PARAMETERS);
  const timeline = await timelines.ask({ ...filters, ...state.pick([...TIMELINE_PARAMETERS, ...RANGE_PARAMETERS]) });
  if (!isCurrent()) return;
  showTimeline(timeline);
  const { kind, ranges } = timeline;
  if (!ranges) return showWarnings(timeline.warnings);

  const baseline = ranges.baseline && rangeParameters('base-', ranges.baseline);
  const selection = { ...filters, type: kind, ...rangeParameters('', ranges.selected), ...baseline };
  const { view, warnings } = await profiles.ask({ ...selection, ...state.pick(['inverted']) });
  if (!isCurrent()) return;
  const { span, host } = view.summary;
  panel.show(
    view,
    span
      ? 'No stack matches in this range. Filters match whole names; * stands for anything.'
      : 'Nothing is stored in this range.',
  );
  // The bands move to what was merged, which is whole windows.
  if (state.get('from') || state.get('until'))
    chart.mark(span ?? ranges.selected, view.comparison?.baseline.span ?? ranges.baseline);
  showWarnings([
    ...timeline.warnings,
    ...warnings,
    ...(state.get('pid') ? ['the pid filter applies to the graph, not to the timeline'] : []),
  ]);
  const links = Object.entries(DOWNLOADS).map(([label, format]) =>
    element('a', { href: `api/download?${new URLSearchParams({ ...selection, format })}`, download: '' }, label),
  );
  byId('downloads').replaceChildren(...(view.summary.total > 0 ? ['Download', ...links] : []));
  if (host) byId('host').textContent = host;
  document.title = host ? `${kind} on ${host} · stackprobe` : 'stackprobe';
}

async function update(): Promise<void> {
  const thisUpdate = ++latestUpdate;
  const isCurrent = () => thisUpdate === latestUpdate;
  document.body.ariaBusy = 'true';
  const problem = await load(isCurrent).catch((error: Error) => error.message);
  if (!isCurrent()) return;
  document.body.ariaBusy = 'false';
  byId('error').hidden = !problem;
  byId('error-text').textContent = problem ?? '';
  if (!problem) return;
  byId('profile').hidden = true;
  shownTimeline = undefined;
}

byId('refresh').onclick = byId('retry').onclick = () => {
  timelines.forget();
  profiles.forget();
  void update();
};
void update();
