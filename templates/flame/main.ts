// The script inside every SVG. It redraws the graph from its data, at the window's width.

import type { KindName } from '../../src/profile/kinds.js';
import { colouring, MATCH_COLOUR } from '../../src/render/colours.js';
import {
  describeFrame,
  describeMatches,
  type FlameGraph,
  nameMatcher,
  startsOf,
} from '../../src/render/flame-graph.js';
import { fittedLabel, SVG_LAYOUT, svgHeight } from '../../src/render/svg-layout.js';
import { inflatedJson } from '../inflate.js';
import { byId, setHeaderAsHtml } from './header.js';

const MIN_FRAME_WIDTH = 0.3;
/** Rows that a finger can hit, and room for a frame's description on a few lines. */
const TOUCH_LAYOUT = { ...SVG_LAYOUT, row: 24, footer: 72 };

const layout = { ...(matchMedia('(pointer: coarse)').matches ? TOUCH_LAYOUT : SVG_LAYOUT) };
const svg = byId<SVGGElement>('frames').ownerSVGElement as SVGSVGElement;
const search = byId<HTMLInputElement>('search');
const reset = byId<HTMLButtonElement>('reset');

let graph: FlameGraph;
let zoomed = 0;
let height = 0;

function shape(parent: Element, tag: string, attributes: Record<string, string | number>, text = ''): Element {
  const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** The zoomed frame's callers, itself, and those of its callees that are wide enough to see. */
function visibleFrames(scale: number): number[] {
  const { depths, totals } = graph;
  const frames = [zoomed];
  for (let frame = zoomed; frame >= 0; frame--)
    if (depths[frame] < depths[frames[frames.length - 1]]) frames.push(frame);
  for (let frame = zoomed + 1; depths[frame] > depths[zoomed]; frame++) {
    if (totals[frame] * scale >= MIN_FRAME_WIDTH) frames.push(frame);
  }
  return frames;
}

/** The picture only ever grows, and the scroll follows, so that a frame stays under the pointer that zoomed it. */
function fit(depth: number): void {
  layout.header = byId('header').getBoundingClientRect().height;
  byId('top').setAttribute('height', String(layout.header));
  const needed = svgHeight(depth, layout);
  if (needed <= height) return;
  svg.setAttribute('height', String(needed));
  byId('bottom').setAttribute('y', String(needed - layout.footer));
  if (height > 0) scrollBy(0, needed - height);
  height = needed;
}

function draw(): void {
  const { depths, totals, names, nameIds } = graph;
  const starts = startsOf(graph);
  const colourOf = colouring(graph, (svg.dataset.kind || undefined) as KindName | undefined);
  const { margin, row, footer } = layout;
  const { width } = svg.getBoundingClientRect();
  const scale = (width - 2 * margin) / totals[zoomed];
  const frames = visibleFrames(scale);
  const matches = names.map(nameMatcher(search.value));

  fit(frames.reduce((deepest, frame) => Math.max(deepest, depths[frame]), 0));

  const layer = byId('frames');
  layer.replaceChildren();
  for (const frame of frames) {
    const isCaller = frame < zoomed;
    const x = margin + (isCaller ? 0 : (starts[frame] - starts[zoomed]) * scale);
    const y = height - footer - (depths[frame] + 1) * row;
    const frameWidth = totals[isCaller ? zoomed : frame] * scale;
    const group = shape(layer, 'g', { 'data-frame': frame, class: isCaller ? 'caller' : '' });
    const fill = frame > 0 && matches[nameIds[frame]] ? MATCH_COLOUR : colourOf(frame);
    shape(group, 'title', {}, describeFrame(graph, frame));
    shape(group, 'rect', { x, y, width: frameWidth > 4 ? frameWidth - 1 : frameWidth, height: row - 1, fill });
    const label = fittedLabel(names[nameIds[frame]], frameWidth);
    if (label) shape(group, 'text', { x: x + 3, y: y + row / 2 + 3.5 }, label);
  }
  byId('matched').textContent = search.value && describeMatches(graph, matches, zoomed);
  reset.disabled = zoomed === 0 && search.value === '';
}

function frameAt({ target }: Event): number | undefined {
  const frame = (target as Element).closest('[data-frame]')?.getAttribute('data-frame');
  return frame ? Number(frame) : undefined;
}

function resetView(): void {
  zoomed = 0;
  search.value = '';
  draw();
}

function start(loaded: FlameGraph): void {
  graph = loaded;
  svg.removeAttribute('viewBox');
  svg.setAttribute('width', '100%');
  setHeaderAsHtml();
  byId('bottom').setAttribute('height', String(layout.footer));
  if (graph.totals[0] === 0) {
    byId('controls').remove();
    fit(0);
    return;
  }
  svg.addEventListener('click', (event) => {
    const frame = frameAt(event);
    if (frame === undefined) return;
    zoomed = frame;
    draw();
  });
  svg.addEventListener('mouseover', (event) => {
    const frame = frameAt(event);
    byId('status').textContent = frame === undefined ? '' : describeFrame(graph, frame);
  });
  search.addEventListener('input', draw);
  reset.addEventListener('click', resetView);
  addEventListener('resize', draw);
  addEventListener('keydown', (event) => {
    if (event.key === 'Escape') resetView();
    if (event.target !== search && (event.key === '/' || (event.key === 'f' && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      search.focus();
    }
  });
  addEventListener('scroll', () => byId('top').setAttribute('transform', `translate(0 ${scrollY})`));
  draw();
  // A deep graph is taller than the window, and is read from its root up.
  scrollTo(0, height);
}

const data = byId('graph').textContent;
if (data.startsWith('{')) start(JSON.parse(data));
else void inflatedJson<FlameGraph>(data).then(start);
