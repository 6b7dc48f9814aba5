import uPlot from 'uplot';
import { KINDS, type KindName } from '../../src/profile/kinds.js';
import { localClock, localDate } from '../../src/profile/local-time.js';
import type { Span } from '../../src/profile/profile.js';
import { parseDuration } from '../../src/profile/time-text.js';
import { formatRate } from '../../src/profile/units.js';
import type { Timeline } from '../../src/profile/view/view.js';
import { byId, element, onResize, swatch } from './dom.js';

const HEIGHT = 170;
const COLOURS = ['#4c8edb', '#f2a03d', '#55b37a', '#e0675f', '#9d7fd6', '#45b8c4', '#d67fb1', '#98a1ad'];
/** A shorter drag is a click. */
const MIN_DRAG_PIXELS = 4;
/** Steps that give round numbers of KiB, MiB and so on. */
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
/** uPlot's own go from one minute to five, which can leave a narrow chart without a tick. */
const TIME_STEPS = '1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 4d 7d 14d 30d 60d 120d 365d 1825d'
  .split(' ')
  .map(parseDuration);

interface Shown {
  kind: KindName;
  timeline: Timeline;
  range: Span;
}

function tickLabel(timeMs: number, stepMs: number): string {
  const clock = localClock(timeMs);
  return clock === '00:00:00' || stepMs >= 86_400_000
    ? localDate(timeMs).slice(5)
    : clock.slice(0, stepMs < 60_000 ? 8 : 5);
}

/** Without trailing zeros. */
function rateLabel(kind: KindName, rate: number): string {
  return formatRate(kind, rate)
    .replace(/^[\d.]+/, (digits) => String(Number(digits)))
    .replace(/^(1 \w{2,})s$/, '$1');
}

/** uPlot draws a step only as far as the next value, so the one before each gap is repeated at the gap's start. */
function withClosedSteps({ timesMs, services }: Timeline): Omit<Timeline, 'choices'> {
  const isGap = (at: number) => services[0]?.values[at] === null;
  return {
    timesMs: timesMs.flatMap((timeMs, at) => (isGap(at) ? [timeMs - 0.5, timeMs] : timeMs)),
    services: services.map(({ name, values }) => ({
      name,
      values: values.flatMap((value, at) => (isGap(at) ? [values[at - 1], null] : value)),
    })),
  };
}

/** Services stacked over time. Dragging picks a range, and a click the moment under the pointer. */
export class TimelineChart {
  private readonly box = byId('timeline');
  private shown?: Shown;
  private plot?: uPlot;
  private marks: { selected?: Span; baseline?: Span } = {};

  constructor(private readonly onPick: (range: Span, withShift: boolean) => void) {
    onResize(this.box, () => this.draw());
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
  }

  show(shown: Shown): void {
    this.shown = shown;
    this.draw();
  }

  mark(selected?: Span, baseline?: Span): void {
    this.marks = { selected, baseline };
    this.drawMarks();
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
    const layers = services.map(({ values }, index) => {
      sums = sums.map((sum, at) => (values[at] === null ? null : (sum ?? 0) + values[at]));
      return { sums, fill: COLOURS[index] };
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
          incrs: KINDS[kind].unit === 'bytes' ? BYTE_STEPS : undefined,
          values: (_plot, ticks) => ticks.map((tick) => rateLabel(kind, tick)),
        },
      ],
      series: [{}, ...layers.map(({ fill }) => ({ fill, width: 0, paths, points: { show: false } }))],
      hooks: { setCursor: [() => this.drawLegend()], ready: [() => this.drawMarks()] },
    };
    this.plot?.destroy();
    this.plot = new uPlot(options, [timesMs, ...layers.map((layer) => layer.sums)], this.box);
    this.plot.over.append(
      ...['baseline', 'selected', 'dragged'].map((name) => element('div', { className: `band ${name}`, hidden: true })),
    );
    this.plot.over.onpointerdown = (event) => this.drag(event, range);
    this.drawLegend();
  }

  /** Each service's value under the pointer, or else its mean. */
  private drawLegend(): void {
    if (!this.shown || !this.plot) return;
    const { kind, timeline } = this.shown;
    const { timesMs } = timeline;
    const { left = -1 } = this.plot.cursor;
    const pointedMs = left >= 0 ? this.plot.posToVal(left, 'x') : undefined;
    const at = pointedMs === undefined ? -1 : timesMs.findLastIndex((timeMs) => timeMs <= pointedMs);
    const meanOf = (values: (number | null)[]) => {
      const lengths = values.map((value, index) => (value === null ? 0 : timesMs[index + 1] - timesMs[index]));
      return (
        lengths.reduce((sum, ms, index) => sum + ms * (values[index] ?? 0), 0) /
        lengths.reduce((sum, ms) => sum + ms, 0)
      );
    };
    const entries = timeline.services.map(({ name, values }, index) => {
      const value = pointedMs === undefined ? meanOf(values) : (values[at] ?? null);
      const amount = element('small', {}, value === null ? 'no data' : formatRate(kind, value));
      return element(
        'span',
        { title: name },
        swatch(COLOURS[index]),
        element('b', { className: 'name' }, name),
        amount,
      );
    });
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
    if (!band || !this.shown) return;
    band.hidden = !span;
    if (!span) return;
    const { fromMs, untilMs } = this.shown.range;
    const percent = (timeMs: number) => Math.min(100, Math.max(0, (100 * (timeMs - fromMs)) / (untilMs - fromMs)));
    band.style.left = `${percent(span.fromMs)}%`;
    band.style.width = `${percent(span.untilMs) - percent(span.fromMs)}%`;
  }

  /** uPlot's own dragging knows only the mouse; pointer events also bring touch. */
  private drag(start: PointerEvent, range: Span): void {
    if (start.button !== 0) return;
    const over = start.currentTarget as HTMLElement;
    const { left, width } = over.getBoundingClientRect();
    const timeAt = (x: number) =>
      Math.round(range.fromMs + Math.min(1, Math.max(0, (x - left) / width)) * (range.untilMs - range.fromMs));
    const spanTo = ({ clientX }: PointerEvent): Span => {
      const endX = Math.abs(clientX - start.clientX) < MIN_DRAG_PIXELS ? start.clientX : clientX;
      return { fromMs: timeAt(Math.min(start.clientX, endX)), untilMs: timeAt(Math.max(start.clientX, endX)) };
    };
    over.setPointerCapture(start.pointerId);
    over.onpointermove = (event) => this.placeBand('dragged', spanTo(event));
    over.onpointerup = (event) => this.onPick(spanTo(event), event.shiftKey);
    over.onlostpointercapture = () => {
      over.onpointermove = null;
      over.onpointerup = null;
      this.placeBand('dragged');
    };
  }
}
