import { lastAtOrBelow } from '../../src/base/typed-arrays.js';
import type { Span } from '../../src/profile/profile.js';
import { onDrag } from './dom.js';

/** A shorter drag is a click. */
const MIN_DRAG_PIXELS = 4;
const MOVES: Record<string, number | undefined> = {
  ArrowLeft: -1,
  ArrowRight: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

/** Picks a range of the timeline. A drag takes what was dragged, and a click the point under it. Keys go by points. */
export class TimelinePicker {
  private timesMs: number[] = [];
  private keyed?: { anchor: number; cursor: number };

  /** `preview` shows what would be picked, or nothing. */
  constructor(
    box: HTMLElement,
    private readonly onPick: (range: Span, withShift: boolean) => void,
    private readonly preview: (span?: Span, atMs?: number) => void,
  ) {
    box.addEventListener('keydown', (event) => this.onKey(event));
    box.addEventListener('blur', () => preview());
  }

  attach(plot: HTMLElement, range: Span, timesMs: number[], slotMs: number): void {
    if (timesMs.length !== this.timesMs.length) this.keyed = undefined;
    this.timesMs = timesMs;
    const timeAt = (x: number) => {
      const { left, width } = plot.getBoundingClientRect();
      return range.fromMs + Math.min(1, Math.max(0, (x - left) / width)) * (range.untilMs - range.fromMs);
    };
    const spanOf = (start: PointerEvent, end: PointerEvent): Span => {
      const [fromMs, untilMs] = [Math.min, Math.max].map(
        (pick) => Math.round(timeAt(pick(start.clientX, end.clientX)) / slotMs) * slotMs,
      );
      if (Math.abs(end.clientX - start.clientX) >= MIN_DRAG_PIXELS && fromMs < untilMs) return { fromMs, untilMs };
      const point = Math.min(timesMs.length - 2, Math.max(0, lastAtOrBelow(timesMs, timeAt(start.clientX))));
      return timesMs.length < 2 ? range : this.between(point, point);
    };
    onDrag(plot, {
      move: (start, now) => this.preview(spanOf(start, now)),
      drop: (start, end) => this.onPick(spanOf(start, end), end.shiftKey),
      leave: () => this.preview(),
    });
  }

  private between(a: number, b: number): Span {
    return { fromMs: Math.round(this.timesMs[Math.min(a, b)]), untilMs: Math.round(this.timesMs[Math.max(a, b) + 1]) };
  }

  private onKey(event: KeyboardEvent): void {
    const [move, last] = [MOVES[event.key], this.timesMs.length - 2];
    if (last < 0 || event.altKey || event.ctrlKey || event.metaKey || (move === undefined && event.key !== 'Enter'))
      return;
    event.preventDefault();
    const { anchor, cursor } = this.keyed ?? { anchor: last, cursor: last };
    const moved = Math.min(last, Math.max(0, cursor + (move ?? 0)));
    this.keyed = { anchor: event.shiftKey || move === undefined ? anchor : moved, cursor: moved };
    const span = this.between(this.keyed.anchor, moved);
    if (move === undefined) this.onPick(span, event.shiftKey);
    else this.preview(span, this.timesMs[moved]);
  }
}
