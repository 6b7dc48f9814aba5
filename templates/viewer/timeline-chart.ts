import uPlot from 'uplot';
import { KINDS, type TypeName } from '../../src/profile/kinds.js';
import { localClock, localDate } from '../../src/profile/local-time.js';
import type { Span } from '../../src/profile/profile.js';
import { parseDuration } from '../../src/profile/time-text.js';
import { formatRate } from '../../src/profile/units.js';
import { MATCH_COLOUR, OTHER_SERVICES_COLOUR, ServiceColours } from '../../src/render/colours.js';
import type { Timeline } from '../../src/render/view.js';
import type { HeatMap } from '../../src/viewer/api.js';
import { byId, element, onResize, swatch } from './dom.js';
import { TimelinePicker } from './timeline-picker.js';

const HEIGHT = 124;
/** Steps that give round numbers of KiB, MiB and so on. */
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
/** uPlot's own go from one minute to five, which can leave a narrow chart without a tick. */
const TIME_STEPS =
  '0.1s 0.2s 0.5s 1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 4d 7d 14d 30d 60d 120d 365d 1825d'
    .split(' ')
    .map(parseDuration);

interface Shown {
  kind: TypeName;
  timeline: Timeline;
  range: Span;
}

function tickLabel(timeMs: number, stepMs: number): string {
  const clock = localClock(timeMs);
  if (stepMs < 1000) return `${clock}.${Math.round((timeMs % 1000) / 100)}`;
  return clock === '00:00:00' || stepMs >= 86_400_000
    ? localDate(timeMs).slice(5)
    : clock.slice(0, stepMs < 60_000 ? 8 : 5);
}

/** Writes a rate without trailing zeros. */
function rateLabel(kind: TypeName, rate: number): string {
  return formatRate(kind, rate)
    .replace(/^[\d.]+/, (digits) => String(Number(digits)))
    .replace(/^(1 \w{2,})s$/, '$1');
}

/** uPlot draws a step only as far as the next value, so the one before each gap is repeated at the gap's start. */
function withClosedSteps({ timesMs, services }: Timeline): Omit<Timeline, 'choices'> {
  const isGap = (at: number) => services[0]?.values[at] === null;
  return {
    timesMs: timesMs.flatMap((timeMs, at) => (isGap(at) ? [timeMs - 0.5, timeMs] : timeMs)),
    services: services.map(({ values, ...rest }) => ({
      ...rest,
      values: values.flatMap((value, at) => (isGap(at) ? [values[at - 1], null] : value)),
    })),
  };
}

/** Services stacked over time, with what is searched for as a line. */
export class TimelineChart {
  private readonly box = byId('timeline');
  private readonly picker: TimelinePicker;
  private shown?: Shown;
  private plot?: uPlot;
  private activity?: HeatMap & { name: string };
  private readonly serviceColours = new ServiceColours();
  private colours = new Map<string, string>();
  private marks: { selected?: Span; baseline?: Span } = {};

  constructor(onPick: (range: Span, withShift: boolean) => void) {
    this.picker = new TimelinePicker(this.box, onPick, (span, atMs) => {
      this.placeBand('dragged', span);
      if (atMs !== undefined) this.drawLegend(atMs);
    });
    onResize(this.box, () => this.draw());
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
  }

  show(shown: Shown): void {
    this.shown = shown;
    this.colours = this.serviceColours.of(shown.timeline.services.flatMap(({ name, rank }) => (rank < 0 ? [] : name)));
    this.draw();
  }

  showActivity(activity?: HeatMap & { name: string }): void {
    if (activity?.values === this.activity?.values) return;
    this.activity = activity;
    this.plot?.redraw(false);
    this.drawLegend();
  }

  mark(selected?: Span, baseline?: Span): void {
    this.marks = { selected, baseline };
    this.drawMarks();
  }

  private colourOf({ name }: Timeline['services'][number]): string {
    return this.colours.get(name) ?? OTHER_SERVICES_COLOUR;
  }

  private draw(): void {
    if (!this.shown || this.box.clientWidth === 0) return;
    const { kind, timeline, range } = this.shown;
    const theme = getComputedStyle(document.body);
    const [stroke, line] = ['--muted', '--line'].map((name) => theme.getPropertyValue(name));
    const axis = { stroke, font: `11px ${theme.fontFamily}`, grid: { stroke: line, width: 1 }, ticks: { show: false } };

    // Each layer is the sum up to its service, and the tallest is painted first.
    const { timesMs, services } = withClosedSteps(timeline);
    let sums = timesMs.map((): number | null => 0);
    const layers = services.map((service) => {
      const { values } = service;
      sums = sums.map((sum, at) => (values[at] === null ? null : (sum ?? 0) + values[at]));
      return { sums, fill: this.colourOf(service) };
    });
    layers.reverse();
    const paths = uPlot.paths.stepped?.({ align: 1, alignGaps: 1 });
    const options: uPlot.Options = {
      width: this.box.clientWidth,
      height: HEIGHT,
      ms: 1,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { show: false }, bind: { dblclick: () => null } },
      scales: { x: { range: [range.fromMs, range.untilMs] }, y: { range: (_plot, _min, max) => [0, max * 1.08 || 1] } },
      axes: [
        {
          ...axis,
          size: 26,
          space: 80,
          incrs: TIME_STEPS,
          values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => tickLabel(tick, step)),
        },
        {
          ...axis,
          size: 92,
          space: 22,
          incrs: KINDS[kind].unit === 'bytes' ? BYTE_STEPS : undefined,
          values: (_plot, ticks) => ticks.map((tick) => rateLabel(kind, tick)),
        },
      ],
      series: [{}, ...layers.map(({ fill }) => ({ fill, width: 0, paths, points: { show: false } }))],
      hooks: {
        setCursor: [() => this.drawLegend()],
        ready: [() => this.drawMarks()],
        draw: [(plot) => this.drawActivity(plot)],
      },
    };
    this.plot?.destroy();
    this.plot = new uPlot(options, [timesMs, ...layers.map((layer) => layer.sums)], this.box);
    this.plot.over.append(
      ...['baseline', 'selected', 'dragged'].map((name) => element('div', { className: `band ${name}`, hidden: true })),
    );
    this.picker.attach(this.plot.over, range, timeline.timesMs, KINDS[kind].slotMs || 1);
    this.drawLegend();
  }

  private drawActivity(plot: uPlot): void {
    if (!this.activity) return;
    const { fromMs, stepMs, values } = this.activity;
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    ctx.fillStyle = `${getComputedStyle(document.body).getPropertyValue('--card')}`;
    ctx.globalAlpha = 0.55;
    ctx.fillRect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.globalAlpha = 1;
    ctx.fillStyle = MATCH_COLOUR;
    values.forEach((value, step) => {
      if (!value) return;
      const [left, right] = [step, step + 1].map((edge) =>
        Math.round(plot.valToPos(fromMs + edge * stepMs, 'x', true)),
      );
      const top = Math.min(plot.valToPos(value, 'y', true), bbox.top + bbox.height - 2);
      ctx.fillRect(left, top, Math.max(1, right - left), bbox.top + bbox.height - top);
    });
    ctx.restore();
  }

  /** Each service's value under the pointer, or else its mean. */
  private drawLegend(keyedMs?: number): void {
    if (!this.shown || !this.plot) return;
    const { kind, timeline } = this.shown;
    const { timesMs } = timeline;
    const { left = -1 } = this.plot.cursor;
    const pointedMs = left >= 0 ? this.plot.posToVal(left, 'x') : keyedMs;
    const at = pointedMs === undefined ? -1 : timesMs.findLastIndex((timeMs) => timeMs <= pointedMs);
    const meanOf = (values: (number | null)[]) => {
      const lengths = values.map((value, index) => (value === null ? 0 : timesMs[index + 1] - timesMs[index]));
      return (
        lengths.reduce((sum, ms, index) => sum + ms * (values[index] ?? 0), 0) /
        lengths.reduce((sum, ms) => sum + ms, 0)
      );
    };
    const entries = timeline.services.map((service) => {
      const { name, values } = service;
      const value = pointedMs === undefined ? meanOf(values) : (values[at] ?? null);
      const amount = element('small', {}, value === null ? 'no data' : formatRate(kind, value));
      return element(
        'span',
        { title: name },
        swatch(this.colourOf(service)),
        element('b', { className: 'name' }, name),
        amount,
      );
    });
    const { activity } = this;
    if (activity)
      entries.unshift(
        element(
          'span',
          { id: 'activity', title: activity.name },
          swatch(MATCH_COLOUR),
          element('b', { className: 'name' }, activity.name),
        ),
      );
    const heading = pointedMs === undefined ? 'Mean' : `${localDate(pointedMs)} ${localClock(pointedMs)}`;
    byId('services').replaceChildren(
      element('span', {}, entries.length > 0 ? heading : 'Nothing was measured here.'),
      ...entries,
    );
  }

  private drawMarks(): void {
    this.placeBand('selected', this.marks.selected);
    this.placeBand('baseline', this.marks.baseline);
  }

  private placeBand(name: string, span?: Span): void {
    const band = this.box.querySelector<HTMLElement>(`.band.${name}`);
    if (band) this.place(band, span);
  }

  private place(band: HTMLElement, span?: Span): void {
    if (!this.shown) return;
    const { fromMs, untilMs } = this.shown.range;
    band.hidden = !span || span.untilMs < fromMs || span.fromMs > untilMs;
    if (!span) return;
    const percent = (timeMs: number) => Math.min(100, Math.max(0, (100 * (timeMs - fromMs)) / (untilMs - fromMs)));
    band.style.left = `${percent(span.fromMs)}%`;
    band.style.width = `${percent(span.untilMs) - percent(span.fromMs)}%`;
  }
}
