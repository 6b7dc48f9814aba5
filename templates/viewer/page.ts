// What the served page and a saved one share: it asks for what the URL describes, and shows it.
import type { Scope } from '../../src/analysis/summary.js';
import type { TypeName } from '../../src/profile/kinds.js';
import { lengthOf, type Span, sharedMs } from '../../src/profile/profile.js';
import {
  type Answer,
  FILTER_PARAMETERS,
  type Outline,
  RANGE_PARAMETERS,
  type Route,
  SHAPE_PARAMETERS,
  TIMELINE_PARAMETERS,
  type TimelineAnswer,
  UNOUTLINED_PARAMETERS,
} from '../../src/viewer/api.js';
import { UrlState } from '../url-state.js';
import { ChosenPanel } from './chosen-panel.js';
import { Controls, rangeParameters } from './controls.js';
import { byId, element, onResize } from './dom.js';
import { FindingsPanel } from './findings-panel.js';
import { HeatMapView } from './heat-map.js';
import { ProfilePanel } from './profile-panel.js';
import { TimelineChart } from './timeline-chart.js';
import './viewer.css';

const MAX_WARNINGS = 5;
/** A search is drawn once the typing has paused for this long. */
const TYPING_MS = 300;
/** Two ranges are of much the same time if they have this share of the longer one in common. */
const SAME_TIME_SHARE = 0.9;

export type Pairs = [name: string, value: string][];

export interface Backend {
  part: 'search' | 'hash';
  ask<Name extends Route>(route: Name, query: string, signal: AbortSignal): Promise<Answer<Name>>;
  onTimeline?(answer: TimelineAnswer): void;
  /** `selection` asks for the same again. */
  onGraph?(scope: Scope, selection: Pairs): void;
}

export class Page {
  readonly state: UrlState;
  private readonly controls: Controls;
  private readonly chart: TimelineChart;
  private readonly heatMap: HeatMapView;
  private readonly panel: ProfilePanel;
  private readonly chosen: ChosenPanel;
  private readonly findings: FindingsPanel;
  /** Each route's last answer is kept, so that a search or a zoom asks for nothing. */
  private readonly asked = new Map<Route, { query: string; answer: Promise<unknown>; controller: AbortController }>();
  private shownTimeline?: TimelineAnswer;
  /** What the last whole graph was of. */
  private graphed?: { kind: TypeName; range: Span };
  private updates = 0;

  constructor(private readonly backend: Backend) {
    this.state = new UrlState(backend.part, () => void this.update());
    this.controls = new Controls(this.state);
    const onPick: Controls['pick'] = (range, isBaseline) => this.controls.pick(range, isBaseline);
    this.chart = new TimelineChart(onPick);
    this.heatMap = new HeatMapView(onPick);
    this.panel = new ProfilePanel(this.state);
    this.chosen = new ChosenPanel(this.state);
    this.findings = new FindingsPanel(this.state);
    onResize(byId('marks'), () => this.findings.drawMarks());
  }

  forget(): void {
    for (const { controller } of this.asked.values()) controller.abort();
    this.asked.clear();
  }

  async update(): Promise<void> {
    const thisUpdate = ++this.updates;
    const isCurrent = () => thisUpdate === this.updates;
    document.body.ariaBusy = 'true';
    const section = document.activeElement?.closest('section');
    const problem = await this.load(isCurrent).catch((error: Error) => error.message);
    if (!isCurrent()) return;
    document.body.ariaBusy = 'false';
    byId('error').hidden = !problem;
    byId('error-text').textContent = problem ?? '';
    // A button that has hidden or disabled itself hands the focus to its section's chart.
    const focused = document.activeElement;
    if (section && (focused === document.body || focused?.matches(':disabled') || !focused?.checkVisibility()))
      section.querySelector<HTMLElement>('[role=application]')?.focus({ preventScroll: true });
    if (!problem) return;
    byId('profile').hidden = true;
    this.shownTimeline = undefined;
  }

  private ask<Name extends Route>(route: Name, parameters: Pairs): Promise<Answer<Name>> {
    const query = new URLSearchParams(parameters).toString();
    if (this.asked.get(route)?.query !== query) {
      this.asked.get(route)?.controller.abort();
      const controller = new AbortController();
      this.asked.set(route, { query, controller, answer: this.backend.ask(route, query, controller.signal) });
    }
    return this.asked.get(route)?.answer as Promise<Answer<Name>>;
  }

  private async load(isCurrent: () => boolean): Promise<void> {
    const { state } = this;
    const timelineParameters = () => state.pick([...FILTER_PARAMETERS, ...TIMELINE_PARAMETERS, ...RANGE_PARAMETERS]);
    const timeline = await this.ask('timeline', timelineParameters());
    if (!isCurrent()) return;
    const { kind, ranges } = timeline;
    const entry = this.asked.get('timeline');
    if (ranges && entry && this.backend.part === 'search' && !state.get('at')) {
      // With this, the link shows the same when it is opened later.
      state.write({ at: new Date(ranges.atMs).toISOString() }, 'replaceState');
      entry.query = new URLSearchParams(timelineParameters()).toString();
    }
    if (!ranges && this.backend.part === 'search') {
      this.showTimeline(timeline);
      return this.showWarnings(timeline.warnings);
    }

    const filters: Pairs = [...state.pick(FILTER_PARAMETERS.slice(1)), ['type', kind]];
    const zone: Pairs = [['zone', Intl.DateTimeFormat().resolvedOptions().timeZone]];
    const range = ranges ? Object.entries(rangeParameters('', ranges.selected)) : [];
    const view = [...filters, ...range, ...state.pick(SHAPE_PARAMETERS), ...zone];
    const selection = [
      ...view,
      ...(ranges?.baseline ? Object.entries(rangeParameters('base-', ranges.baseline)) : []),
      ...state.pick(['inverted']),
    ];
    const outlined = this.wantsOutline(timeline) ? this.ask('outline', selection) : undefined;
    // The server then works while the timeline is drawn. The same request is awaited below.
    if (!outlined) this.ask('profile', selection).catch(() => {});
    this.showTimeline(timeline);
    // A page does without an outline that has failed, and the request for the profile says what is wrong.
    const outline = (await outlined?.catch(() => undefined))?.outline;
    if (!isCurrent()) return;
    const asked = this.ask('profile', selection);
    if (outline) this.showOutline(outline, selection, timeline.warnings);
    if (this.backend.part === 'search') void this.loadFindings(timeline, zone, isCurrent);
    const answer = await asked;
    if (!isCurrent()) return;
    const { summary, comparison } = answer.view;
    byId('profile').hidden = false;
    const name = this.panel.show(answer);
    // Where a window's times are gone, the bands move to what was merged.
    this.controls.merged = summary.span;
    this.mark(summary.span ?? ranges?.selected, comparison?.baseline.span ?? ranges?.baseline);
    const pidNote =
      state.get('pid') && ranges && !timeline.isFine
        ? ['the pid filter applies to the graph, not to the timeline']
        : [];
    const warnings = answer.warnings.filter((warning) => warning !== answer.advice);
    this.showWarnings([...timeline.warnings, ...warnings, ...pidNote]);
    this.backend.onGraph?.(summary, selection);
    this.graphed = ranges && { kind, range: ranges.selected };

    const shown = ranges ? [...filters, ...Object.entries(rangeParameters('shown-', ranges.shown))] : undefined;
    this.chosen.begin(name);
    void this.loadExtras(isCurrent, name, view, shown);
  }

  /** A graph of much the same time, as on a live page, is better to look at meanwhile than an outline. */
  private wantsOutline({ kind, ranges }: TimelineAnswer): boolean {
    const { graphed, state, backend } = this;
    if (!ranges || backend.part !== 'search' || state.pick([...UNOUTLINED_PARAMETERS, 'zoom']).length > 0) return false;
    if (graphed?.kind !== kind) return true;
    const longerMs = Math.max(lengthOf(graphed.range), lengthOf(ranges.selected));
    return sharedMs(graphed.range, ranges.selected) < SAME_TIME_SHARE * longerMs;
  }

  private showOutline(outline: Outline, selection: Pairs, warnings: string[]): void {
    this.graphed = undefined;
    byId('profile').hidden = false;
    this.panel.showOutline(outline);
    this.chosen.begin('');
    this.showWarnings(warnings);
    this.backend.onGraph?.(outline.scope, selection);
  }

  /** What only adds to the view. */
  private async loadExtras(
    isCurrent: () => boolean,
    name: string,
    view: Pairs,
    shown: Pairs | undefined,
  ): Promise<void> {
    const { state } = this;
    const whenCurrent = async <T>(asked: Promise<T>, show: (answer: T) => void, onError?: (error: Error) => void) =>
      asked.then(
        (answer) => isCurrent() && show(answer),
        (error: Error) => isCurrent() && onError?.(error),
      );
    if (name) {
      await whenCurrent(
        this.ask('function', [...view, ['function', name]]),
        (answer) => this.chosen.show(answer, this.panel.unit),
        (error) => this.chosen.fail(error.message),
      );
    }
    if (!shown || !isCurrent()) return;
    const sought = state.get('function')
      ? state.pick(['function'])
      : state.get('search').trim()
        ? state.pick(['search'])
        : undefined;
    if (!sought) this.chart.showActivity(undefined);
    else await new Promise((resolve) => setTimeout(resolve, sought[0][0] === 'search' ? TYPING_MS : 0));
    if (sought && isCurrent())
      await whenCurrent(this.ask('activity', [...shown, ...sought]), (answer) =>
        this.chart.showActivity({ ...answer, name: sought[0][1] }),
      );
  }

  private async loadFindings(timeline: TimelineAnswer, zone: Pairs, isCurrent: () => boolean): Promise<void> {
    const range = Object.entries(rangeParameters('shown-', this.findings.begin(timeline)));
    await this.ask('findings', [...range, ...this.state.pick(['own']), ...zone]).then(
      (answer) => isCurrent() && this.findings.show(answer),
      (error: Error) => isCurrent() && this.findings.fail(error.message),
    );
  }

  private showTimeline(answer: TimelineAnswer): void {
    if (answer === this.shownTimeline) return;
    this.shownTimeline = answer;
    const { kind, ranges, timeline, heatMap } = answer;
    byId('history').hidden = !ranges;
    this.backend.onTimeline?.(answer);
    this.controls.show(answer);
    if (!ranges) return;
    this.chart.show({ kind, timeline, range: ranges.shown });
    this.heatMap.show(heatMap, ranges.shown);
    this.mark(ranges.selected, ranges.baseline);
  }

  private mark(...[selected, baseline]: Parameters<TimelineChart['mark']>): void {
    const hasSelection = this.state.get('from') || this.state.get('until');
    this.chart.mark(hasSelection ? selected : undefined, baseline);
    this.heatMap.mark(hasSelection ? selected : undefined);
  }

  private showWarnings(warnings: string[]): void {
    const all = [...new Set(warnings)];
    const more = all.length > MAX_WARNINGS ? [`and ${all.length - MAX_WARNINGS} more`] : [];
    byId('warnings').replaceChildren(
      ...[...all.slice(0, MAX_WARNINGS), ...more].map((text) => element('li', {}, text)),
    );
  }
}
