// The script inside every SVG. It redraws the graph from its data, at the window's width, in the view that the URL holds.

import { withoutLine } from '../../src/analysis/neighbours.js';
import { activityOf } from '../../src/analysis/runtime-work.js';
import type { TypeName } from '../../src/profile/kinds.js';
import { formatShare } from '../../src/profile/units.js';
import { colouring, MATCH_COLOUR } from '../../src/render/colours.js';
import {
  describeFrame,
  describeMatches,
  type FlameGraph,
  frameOfZoom,
  type GraphViews,
  nameMatcher,
  parentsOf,
  pathKeys,
  startsOf,
  zoomOfFrame,
} from '../../src/render/flame-graph.js';
import { invertedFrames } from '../../src/render/inverted-frames.js';
import { fittedLabel, SVG_LAYOUT, svgHeight } from '../../src/render/svg-layout.js';
import { inflatedJson } from '../inflate.js';
import { UrlState } from '../url-state.js';
import { byId, setHeaderAsHtml } from './header.js';

const MIN_FRAME_WIDTH = 0.3;
/** A finger can hit rows of this height. */
const TOUCH_ROW = 24;

const layout = { ...SVG_LAYOUT, ...(matchMedia('(pointer: coarse)').matches && { row: TOUCH_ROW }) };
const layer = byId<SVGGElement>('frames');
const svg = layer.ownerSVGElement as SVGSVGElement;
const [search, hideIdle, own, inverted] = ['search', 'hide-idle', 'own', 'inverted'].map(byId<HTMLInputElement>);
const state = new UrlState('hash', draw);

let whole: FlameGraph & { views?: GraphViews };
let shown: { view: string; graph: FlameGraph; keys: number[]; starts: Float64Array; parents: number[] };
let drawn: number[] = [];
let cursor = 0;

function shape(parent: Element, tag: string, attributes: Record<string, string | number>, text = ''): Element {
  const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** The zoomed frame's callers, itself, and those of its callees that are wide enough to see. */
function visibleFrames(zoomed: number, scale: number): number[] {
  const { depths, totals } = shown.graph;
  const frames = [zoomed];
  while (frames[0] > 0) frames.unshift(shown.parents[frames[0]]);
  for (let frame = zoomed + 1; depths[frame] > depths[zoomed]; frame++) {
    if (totals[frame] * scale >= MIN_FRAME_WIDTH) frames.push(frame);
  }
  return frames;
}

/** The header stays at the top of the window, and the picture ends with its deepest frame. */
function fit(depth: number): void {
  const header = byId('header');
  layout.header = header.getBoundingClientRect().height;
  byId('top').setAttribute('height', String(header.scrollHeight));
  svg.setAttribute('height', String(Math.max(header.scrollHeight, svgHeight(depth, layout))));
}

function showView(): void {
  const { views } = whole;
  hideIdle.checked = !!views?.busy && state.get('hide-idle') !== '0';
  own.checked = !!views?.own && state.get('frames') === 'own';
  inverted.checked = !!views && !!state.get('inverted');
  if (search.value !== state.get('search')) search.value = state.get('search');
  const view = [hideIdle, own, inverted].map(({ checked }) => checked).join();
  if (shown?.view === view) return;
  const [all, ownFrames] = hideIdle.checked ? [views?.busy, views?.busyOwn] : [whole, views?.own];
  const upright = (own.checked ? ownFrames : all) ?? whole;
  const graph = inverted.checked ? invertedFrames(upright) : upright;
  shown = { view, graph, keys: pathKeys(graph), starts: startsOf(graph), parents: parentsOf(graph) };
  const isRough = inverted.checked && !upright.isWhole;
  byId('rough').textContent = isRough ? 'Frames too light to be in this file count in their callers.' : '';
}

function draw(): void {
  showView();
  const { graph, keys, starts } = shown;
  const { depths, totals, names, nameIds } = graph;
  const [zoomed, picked] = [frameOfZoom(keys, state.get('zoom')), state.get('function')];
  const colourOf = colouring(graph, (svg.dataset.kind || undefined) as TypeName | undefined);
  const { margin, row } = layout;
  const scale = (svg.getBoundingClientRect().width - 2 * margin) / totals[zoomed];
  // Without own frames, a runtime's work has no frame of its name.
  const isPicked = (name: string) => withoutLine(name) === picked || activityOf({ name }) === picked;
  const matches = names.map(picked ? isPicked : nameMatcher(search.value));
  byId('matched').textContent =
    (picked || search.value) && `${picked && `${picked}: `}${describeMatches(graph, matches, zoomed)}`;
  drawn = visibleFrames(zoomed, scale);
  fit(drawn.reduce((deepest, frame) => Math.max(deepest, depths[frame]), 0));

  layer.replaceChildren();
  for (const frame of drawn) {
    const isCaller = frame < zoomed;
    const x = margin + (isCaller ? 0 : (starts[frame] - starts[zoomed]) * scale);
    const y = layout.header + depths[frame] * row;
    const frameWidth = totals[isCaller ? zoomed : frame] * scale;
    const group = shape(layer, 'g', { 'data-frame': frame, class: isCaller ? 'caller' : '' });
    const fill = frame > 0 && matches[nameIds[frame]] ? MATCH_COLOUR : colourOf(frame);
    shape(group, 'title', {}, describeFrame(graph, frame));
    shape(group, 'rect', { x, y, width: frameWidth > 4 ? frameWidth - 1 : frameWidth, height: row - 1, fill });
    const label = fittedLabel(names[nameIds[frame]], frameWidth);
    if (label) shape(group, 'text', { x: x + 3, y: y + row / 2 + 3.5 }, label);
  }
  moveCursor(zoomed);
}

function moveCursor(frame: number): void {
  cursor = frame;
  layer.querySelector('.cursor')?.classList.remove('cursor');
  layer.querySelector(`[data-frame="${frame}"]`)?.classList.add('cursor');
  byId('status').textContent = describeFrame(shown.graph, frame);
}

const zoomTo = (frame: number): void => state.set({ zoom: zoomOfFrame(shown.keys, frame) });

function onKeyInGraph(event: KeyboardEvent): void {
  const { parents, graph } = shown;
  const calleesOf = (caller: number) => drawn.filter((frame) => frame > 0 && parents[frame] === caller);
  const siblings = cursor > 0 ? calleesOf(parents[cursor]) : [];
  const moves: Record<string, number | undefined> = {
    ArrowUp: parents[cursor],
    ArrowDown: calleesOf(cursor).sort((a, b) => graph.totals[b] - graph.totals[a])[0],
    ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
    ArrowRight: siblings[siblings.indexOf(cursor) + 1],
  };
  if (event.altKey || event.ctrlKey || event.metaKey || !(event.key === 'Enter' || event.key in moves)) return;
  event.preventDefault();
  if (event.key === 'Enter') zoomTo(cursor);
  else moveCursor(moves[event.key] ?? cursor);
  // The header covers the top of the window.
  const top = graph.depths[cursor] * layout.row;
  scrollTo(0, Math.min(top, Math.max(scrollY, top + layout.header + layout.row - innerHeight)));
}

function reset(): void {
  state.set({ zoom: '', search: '', function: '' });
  scrollTo(0, 0);
}

function listen(): void {
  const onFrame = (act: (frame: number) => void) => (event: Event) => {
    const frame = (event.target as Element).closest('[data-frame]')?.getAttribute('data-frame');
    if (frame) act(Number(frame));
  };
  layer.addEventListener('click', onFrame(zoomTo));
  layer.addEventListener('mouseover', onFrame(moveCursor));
  layer.addEventListener('keydown', onKeyInGraph);
  search.oninput = () => state.set({ search: search.value, function: '' }, 'replaceState');
  hideIdle.onchange = () => state.set({ 'hide-idle': hideIdle.checked ? '' : '0' });
  own.onchange = () => state.set({ frames: own.checked ? 'own' : '' });
  inverted.onchange = () => state.set({ inverted: inverted.checked ? '1' : '', zoom: '' });
  byId('reset').addEventListener('click', reset);
  // The same view goes on in the window before or after.
  for (const link of document.querySelectorAll<HTMLAnchorElement>('a[rel=prev][href], a[rel=next][href]'))
    link.onclick = () => {
      link.hash = location.hash;
    };
  addEventListener('resize', draw);
  addEventListener('keydown', (event) => {
    if (event.key === 'Escape') reset();
    if (event.target !== search && (event.key === '/' || (event.key === 'f' && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      search.focus();
    }
  });
  addEventListener('scroll', () => byId('top').setAttribute('transform', `translate(0 ${scrollY})`));
}

function start(loaded: FlameGraph): void {
  whole = loaded;
  svg.removeAttribute('viewBox');
  svg.setAttribute('width', '100%');
  setHeaderAsHtml();
  const redraw = whole.totals[0] > 0 ? draw : () => fit(0);
  svg.addEventListener('toggle', redraw, { capture: true });
  if (whole.totals[0] === 0) byId('controls').remove();
  else {
    const { views, totals } = whole;
    if (views?.busy) hideIdle.after(` Hide idle waits (${formatShare(totals[0] - views.busy.totals[0], totals[0])})`);
    for (const box of [!views?.busy && hideIdle, !views?.own && own, !views && inverted])
      if (box) box.parentElement?.remove();
    layer.tabIndex = 0;
    layer.role = 'application';
    layer.ariaLabel = 'Flame graph. Arrow keys move, Enter zooms, Escape resets.';
    listen();
  }
  redraw();
}

const data = byId('graph').textContent;
if (data.startsWith('{')) start(JSON.parse(data));
else void inflatedJson<FlameGraph>(data).then(start);
