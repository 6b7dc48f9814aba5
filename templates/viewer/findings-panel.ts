import { type Finding, functionInViewOf, viewOfFinding } from '../../src/analysis/findings/finding.js';
import { EVENT_VERBS } from '../../src/profile/events.js';
import { localClock } from '../../src/profile/local-time.js';
import { lengthOf, type Span } from '../../src/profile/profile.js';
import { parseDuration } from '../../src/profile/time-text.js';
import { formatValue, unitOf } from '../../src/profile/units.js';
import {
  type Answer,
  DEFAULT_LAST,
  MAX_DETAILED_MS,
  SHAPE_PARAMETERS,
  type TimelineAnswer,
} from '../../src/viewer/api.js';
import type { Key, UrlState } from '../url-state.js';
import { byId, element, refill } from './dom.js';
import { nameParts } from './tables.js';

/** The width of a numbered mark, with the gap after it. */
const MARK_PIXELS = 22;
/** These keys are all that opening a finding sets, or that could hide what it shows. */
const VIEW_KEYS: Key[] = [
  ...([
    'finding',
    'type',
    'from',
    'until',
    'base-from',
    'base-until',
    'shown-from',
    'shown-until',
    'hide-idle',
  ] as const),
  ...(['service', 'namespace', 'pod', 'container', 'comm', 'pid', 'zoom', 'search', 'function', 'inverted'] as const),
  ...SHAPE_PARAMETERS.filter((name) => name !== 'own'),
];
const NO_VIEW = Object.fromEntries(VIEW_KEYS.map((key) => [key, '']));

const keyOf = ({ kind, fromMs, service }: Finding): string => `${kind} ${fromMs} ${service}`;

/** What was unusual, as a list and as marks above the timeline. Neither changes with the filters or the zoom. */
export class FindingsPanel {
  private findings: Finding[] = [];
  private events: Answer<'findings'>['events'] = [];
  private range?: Span;
  private timeline?: TimelineAnswer;

  constructor(private readonly state: UrlState) {
    byId('back').onclick = () => state.set(NO_VIEW);
  }

  /** Gives the range to look at: the time that the presets choose, or a part if that is too long. */
  begin(timeline: TimelineAnswer): Span | undefined {
    const { state } = this;
    const { ranges } = timeline;
    this.timeline = timeline;
    this.draw();
    if (!ranges || (this.range && state.get('finding'))) return ranges && this.range;
    const last = state.get('last') || DEFAULT_LAST;
    const lastMs = last === 'all' ? Infinity : parseDuration(last);
    const newest = { fromMs: ranges.atMs - Math.min(lastMs, MAX_DETAILED_MS), untilMs: ranges.atMs };
    const isElsewhere = (span: Span) =>
      lengthOf(span) <= MAX_DETAILED_MS && (span.untilMs <= newest.fromMs || span.fromMs >= newest.untilMs);
    const range = [ranges.shown, ranges.selected].find(isElsewhere) ?? newest;
    if (!this.range) this.say('Looking…');
    this.range = range;
    return range;
  }

  show({ findings, events, warnings }: Answer<'findings'>): void {
    const { fromMs = 0, untilMs = 0 } = this.range ?? {};
    const shown = this.timeline?.ranges?.shown;
    const isPart = shown && lengthOf(shown) > MAX_DETAILED_MS;
    const when = `${localClock(fromMs).slice(0, 5)} to ${localClock(untilMs).slice(0, 5)}`;
    const notes = [
      findings.length > 0 ? `From ${when}.` : `Nothing was found from ${when}.`,
      isPart ? 'Only three hours are looked at; select an earlier time to look there.' : '',
      ...warnings.map((warning) => `Note: ${warning}.`),
    ];
    [this.findings, this.events] = [findings, events];
    this.say(notes.join(' '));
  }

  fail(message: string): void {
    [this.findings, this.events] = [[], []];
    this.say(`They could not be looked for: ${message}`);
  }

  private say(note: string): void {
    byId('findings-note').textContent = note;
    this.draw();
  }

  private open(finding: Finding): void {
    const view = Object.entries(viewOfFinding(finding)).map(([name, value]) => [
      name,
      value === true ? '1' : (value ?? ''),
    ]);
    this.state.set({
      ...NO_VIEW,
      ...Object.fromEntries(view),
      function: functionInViewOf(finding),
      finding: keyOf(finding),
    });
    // On a narrow screen, the graph is out of sight below the timeline.
    if (byId('profile').getBoundingClientRect().top > innerHeight) byId('profile').scrollIntoView();
  }

  private draw(): void {
    const opened = this.findings.find((finding) => keyOf(finding) === this.state.get('finding'));
    byId('back').hidden = !this.state.get('finding');
    byId('finding-summary').textContent = opened?.summary ?? '';
    const items = this.findings.map((finding) => {
      const { name, service, fromMs, pattern, weight, kind, summary } = finding;
      const facts = `${localClock(fromMs)} ${service}: ${pattern}${weight > 0 ? `, +${formatValue(weight, unitOf(kind))}` : ''}`;
      const properties = { value: keyOf(finding), title: summary, ariaCurrent: String(finding === opened) };
      const label = [element('b', {}, ...nameParts(name || service)), element('small', {}, facts)];
      return element(
        'li',
        {},
        element('button', { type: 'button', ...properties, onclick: () => this.open(finding) }, ...label),
      );
    });
    refill(byId('findings'), items);
    this.drawMarks();
  }

  /** Each has a line as long as it lasted, and a number that is moved aside as far as its neighbours need. */
  drawMarks(): void {
    const [strip, shown] = [byId('marks'), this.timeline?.ranges?.shown];
    const xOf = (timeMs: number) =>
      shown ? strip.clientWidth * Math.min(1, Math.max(0, (timeMs - shown.fromMs) / lengthOf(shown))) : 0;
    const marks = this.findings
      .map((finding, index) => ({ finding, number: index + 1, x: xOf(finding.fromMs) }))
      .filter(({ finding }) => shown && finding.untilMs >= shown.fromMs && finding.fromMs <= shown.untilMs)
      .sort((a, b) => a.x - b.x);
    let freeX = 0;
    const parts = marks.flatMap(({ finding, number, x }, rank) => {
      const className = finding.kind === this.timeline?.kind ? 'finding' : 'finding elsewhere';
      const onclick = () => this.open(finding);
      const button = element(
        'button',
        { type: 'button', className, title: finding.summary, tabIndex: -1, onclick },
        String(number),
      );
      const left = Math.min(Math.max(x, freeX), strip.clientWidth - MARK_PIXELS * (marks.length - rank));
      freeX = left + MARK_PIXELS;
      button.style.left = `${left}px`;
      const line = element('i', { className });
      Object.assign(line.style, { left: `${x}px`, width: `${xOf(finding.untilMs) - x}px` });
      return [line, button];
    });
    const ticks = this.events
      .filter(({ timeMs }) => shown && timeMs >= shown.fromMs && timeMs <= shown.untilMs)
      .map(({ event, timeMs, service }) => {
        const title = `${localClock(timeMs)} ${service} ${EVENT_VERBS[event]}`;
        const tick = element('i', { className: `event ${event}`, role: 'img', title, ariaLabel: title });
        tick.style.left = `${xOf(timeMs)}px`;
        return tick;
      });
    strip.replaceChildren(...parts, ...ticks);
  }
}
