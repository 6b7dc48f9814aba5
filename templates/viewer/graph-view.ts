import flamegraph from 'd3-flame-graph';
import { select } from 'd3-selection';
import type { TypeName } from '../../src/profile/kinds.js';
import { colouring, MATCH_COLOUR } from '../../src/render/colours.js';
import { describeFrame, type FlameGraph, frameOfZoom, pathKeys, zoomOfFrame } from '../../src/render/flame-graph.js';
import { fittedLabel } from '../../src/render/svg-layout.js';
import { byId, onResize } from './dom.js';

const ROW_HEIGHT = 19;
const MIN_FRAME_WIDTH = 1.5;
/** d3 makes five elements of each frame. */
const MAX_FRAMES = 2000;
/** Rows are drawn this far below the window's edge, so that a little scrolling needs no new drawing. */
const SPARE_ROWS = 8;
/** On a small screen the whole graph may be out of sight. */
const MIN_ROWS = 24;

interface Frame {
  index: number;
  name: string;
  value: number;
  parent?: Frame;
  children: Frame[];
}

interface Shown {
  graph: FlameGraph;
  kind?: TypeName;
  /** This says, by name id, which names match the search. */
  matches: boolean[];
  zoom: string;
  /** An outline's frames are within a pixel of their widths, but their figures are not exact, and so are not shown. */
  isOutline?: boolean;
}

const describe = ({ graph, isOutline }: Shown, frame: number): string =>
  isOutline ? graph.names[graph.nameIds[frame]] : describeFrame(graph, frame);

function fillOf({ graph, kind, matches }: Shown): (frame: { data: Frame }) => string {
  const colourOf = colouring(graph, kind);
  return ({ data: { index } }) => (index > 0 && matches[graph.nameIds[index]] ? MATCH_COLOUR : colourOf(index));
}

/** The zoomed frame's callers, that frame, and its widest callees, in the graph's order. */
function wideFrames({ depths, totals }: FlameGraph, zoomed: number, width: number): number[] {
  const callers = [zoomed];
  for (let frame = zoomed; frame >= 0; frame--) if (depths[frame] < depths[callers[0]]) callers.unshift(frame);
  const callees: number[] = [];
  for (let frame = zoomed + 1; depths[frame] > depths[zoomed]; frame++) {
    if (totals[frame] * width >= MIN_FRAME_WIDTH * totals[zoomed]) callees.push(frame);
  }
  const widest = callees.sort((a, b) => totals[b] - totals[a] || a - b).slice(0, MAX_FRAMES);
  return [...callers, ...widest.sort((a, b) => a - b)];
}

/** Makes the tree that d3 takes. The zoomed frame's callers are as wide as it is. */
function linkedFrames(graph: FlameGraph, indexes: number[], zoomed: number, width: number): Frame[] {
  const { names, nameIds, depths, totals } = graph;
  const path: Frame[] = [];
  return indexes.map((index) => {
    const [parent, value] = [path[depths[index] - 1], totals[Math.max(index, zoomed)]];
    const name = fittedLabel(names[nameIds[index]], (width * value) / totals[zoomed]);
    path[depths[index]] = { index, name, value, parent, children: [] };
    parent?.children.push(path[depths[index]]);
    return path[depths[index]];
  });
}

/**
 * The flame graph, root on top. Only the frames wide enough to see are handed to d3, and those far below the window's edge
 * only once the page is scrolled toward them, so a large one stays quick.
 */
export class GraphView {
  private readonly box = byId('graph');
  private shown?: Shown;
  private keys: number[] = [];
  private cursor?: Frame;
  private drawn = { width: 0, rows: Infinity };

  constructor(private readonly onZoom: (key: string) => void) {
    onResize(this.box, () => this.box.clientWidth === this.drawn.width || this.draw());
    for (const event of ['scroll', 'resize'])
      addEventListener(event, () => this.rowsInView() > this.drawn.rows && this.drawAllRows(), { passive: true });
    addEventListener('beforeprint', () => this.drawAllRows());
    // Caught on the way down, before d3 would zoom by itself.
    this.box.addEventListener('click', (event) => this.onClick(event), { capture: true });
    this.box.addEventListener('keydown', (event) => this.onKey(event));
    this.box.addEventListener('focus', () => this.moveCursor(this.cursor));
  }

  /** Returns the frame that is zoomed into, or else the root. */
  show(shown: Shown): number {
    const isSameGraph = shown.graph === this.shown?.graph;
    const isDrawn = isSameGraph && shown.zoom === this.shown?.zoom && this.box.hasChildNodes();
    if (!isSameGraph) this.keys = pathKeys(shown.graph);
    this.shown = shown;
    if (isDrawn) this.frames().select('rect').attr('fill', fillOf(shown));
    else this.draw();
    return frameOfZoom(this.keys, shown.zoom);
  }

  private rowsInView(): number {
    return (innerHeight - this.box.getBoundingClientRect().top) / ROW_HEIGHT;
  }

  private drawAllRows(): void {
    if (this.drawn.rows !== Infinity) this.draw(Infinity, this.cursor?.index);
  }

  private draw(wantedRows = Math.max(MIN_ROWS, this.rowsInView()) + SPARE_ROWS, cursorAt?: number): void {
    const width = this.box.clientWidth;
    this.drawn = { width, rows: Infinity };
    if (!this.shown?.graph.totals[0] || width === 0) {
      this.box.replaceChildren();
      byId('frame-details').replaceChildren();
      return;
    }
    const { shown } = this;
    const { graph, zoom } = shown;
    const zoomed = frameOfZoom(this.keys, zoom);
    const indexes = wideFrames(graph, zoomed, width);
    const rows = 1 + indexes.reduce((most, index) => Math.max(most, graph.depths[index]), 0);
    const lastRow = Math.max(wantedRows, graph.depths[zoomed] + 1);
    if (rows > lastRow) this.drawn.rows = lastRow;
    const drawnIndexes = indexes.filter((index) => graph.depths[index] < lastRow);
    const frames = linkedFrames(graph, drawnIndexes, zoomed, width);
    const chart = flamegraph<Frame>()
      .width(width)
      .height((rows + 2) * ROW_HEIGHT)
      .cellHeight(ROW_HEIGHT)
      .inverted(true)
      .transitionDuration(0)
      .label(({ data }) => describe(shown, data.index))
      .color(fillOf(shown))
      .onHover(({ data }) => byId('frame-details').replaceChildren(describe(shown, data.index)));
    this.box.replaceChildren();
    chart(select(this.box).datum(frames[0]));
    // d3-flame-graph grows each new frame from nothing for 250 ms, whatever duration it is given. Its group has the width.
    for (const group of this.box.querySelectorAll('g'))
      group.querySelector('rect')?.setAttribute('width', group.getAttribute('width') ?? '0');
    this.frames().classed('caller', ({ data }) => data.index < zoomed);
    // Most frames are too narrow for a label, and laying out their empty ones would be most of the work.
    this.frames()
      .filter(({ data }) => data.name === '')
      .select('foreignObject')
      .remove();
    this.moveCursor(frames.find(({ index }) => index === (cursorAt ?? zoomed)));
  }

  private frames() {
    return select(this.box).selectAll<SVGGElement, { data: Frame }>('g');
  }

  private zoomTo({ index }: Frame): void {
    this.onZoom(zoomOfFrame(this.keys, index));
  }

  private onClick(event: Event): void {
    event.stopPropagation();
    const group = (event.target as Element).closest('g');
    if (group) this.zoomTo(select<Element, { data: Frame }>(group).datum().data);
  }

  private moveCursor(frame?: Frame): void {
    if (!frame || !this.shown) return;
    this.cursor = frame;
    this.frames().classed('cursor', ({ data }) => data === frame);
    byId('frame-details').textContent = describe(this.shown, frame.index);
  }

  private onKey(event: KeyboardEvent): void {
    if (event.key === 'ArrowDown') this.drawAllRows();
    const { cursor } = this;
    if (!cursor || event.altKey || event.ctrlKey || event.metaKey) return;
    const siblings = cursor.parent?.children ?? [];
    const moves: Record<string, Frame | undefined> = {
      ArrowUp: cursor.parent,
      ArrowDown: cursor.children.toSorted((a, b) => b.value - a.value)[0],
      ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
      ArrowRight: siblings[siblings.indexOf(cursor) + 1],
    };
    if (event.key === 'Enter') this.zoomTo(cursor);
    else if (event.key in moves) this.moveCursor(moves[event.key]);
    else return;
    event.preventDefault();
    this.box.querySelector('.cursor')?.scrollIntoView({ block: 'nearest' });
  }
}
