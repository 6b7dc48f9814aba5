import { localClock } from '../../src/profile/local-time.js';
import type { Span } from '../../src/profile/profile.js';
import type { HeatMap } from '../../src/viewer/api.js';
import { byId, onDrag } from './dom.js';

const HEAT = [224, 82, 48];
const SELECTED = [31, 99, 214];

/** Seconds across, and the steps within each second up. A drag selects from one cell to another. */
export class HeatMapView {
  private readonly box = byId('heat');
  private readonly canvas = this.box.querySelector('canvas') as HTMLCanvasElement;
  private map?: HeatMap;
  private selected?: Span;

  constructor(onPick: (range: Span, withShift: boolean) => void) {
    const spanOf = (start: PointerEvent, end: PointerEvent): Span => {
      const [a, b] = [this.timeAt(start), this.timeAt(end)];
      return { fromMs: Math.min(a, b), untilMs: Math.max(a, b) + (this.map?.stepMs ?? 0) };
    };
    onDrag(this.canvas, {
      move: (start, end) => this.draw(spanOf(start, end)),
      drop: (start, end) => onPick(spanOf(start, end), end.shiftKey),
      leave: () => this.draw(this.selected),
    });
    this.canvas.onmousemove = (event) => {
      const timeMs = this.timeAt(event);
      const weight = this.map?.values[(timeMs - this.map.fromMs) / this.map.stepMs];
      this.canvas.title = `${localClock(timeMs)}.${(timeMs % 1000) / 100}: ${weight == null ? 'no data' : `${(weight / 1000 / (this.map?.stepMs ?? 1)).toFixed(2)} cores`}`;
    };
  }

  /** It lines up with the timeline, which shows `range`. */
  show(map: HeatMap | undefined, { fromMs, untilMs }: Span): void {
    this.map = map;
    this.box.hidden = !map;
    if (!map) return;
    const { canvas } = this;
    canvas.height = 1000 / map.stepMs;
    canvas.width = Math.ceil(map.values.length / canvas.height);
    canvas.style.marginLeft = `${(100 * (map.fromMs - fromMs)) / (untilMs - fromMs)}%`;
    canvas.style.width = `${(100_000 * canvas.width) / (untilMs - fromMs)}%`;
    this.draw(this.selected);
  }

  mark(selected?: Span): void {
    this.selected = selected;
    this.draw(selected);
  }

  private timeAt({ clientX, clientY }: MouseEvent): number {
    const { canvas, map } = this;
    const { left, bottom, width, height } = canvas.getBoundingClientRect();
    const cell = (share: number, count: number) => Math.min(count - 1, Math.max(0, Math.floor(share * count)));
    return map
      ? map.fromMs +
          1000 * cell((clientX - left) / width, canvas.width) +
          map.stepMs * cell((bottom - clientY) / height, canvas.height)
      : 0;
  }

  private draw(selected?: Span): void {
    const { canvas, map } = this;
    if (!map || canvas.width === 0) return;
    const image = new ImageData(canvas.width, canvas.height);
    const most = Math.max(1, ...map.values.map((value) => value ?? 0));
    map.values.forEach((value, step) => {
      const timeMs = map.fromMs + step * map.stepMs;
      const isSelected = selected && timeMs >= selected.fromMs && timeMs < selected.untilMs;
      const pixel = (canvas.height - 1 - (step % canvas.height)) * canvas.width + Math.floor(step / canvas.height);
      image.data.set(
        [...(isSelected ? SELECTED : HEAT), value === null ? 0 : (isSelected ? 50 : 12) + (230 * value) / most],
        4 * pixel,
      );
    });
    canvas.getContext('2d')?.putImageData(image, 0, 0);
  }
}
