import { deflateSync } from 'node:zlib';
import * as v from 'valibot';
import { filtered } from '../analysis/filter.js';
import { type Shape, shaped } from '../analysis/shape.js';
import { describeTrust, type Summary, summarize, titleOf } from '../analysis/summary.js';
import { printable } from '../base/text.js';
import { ROOT } from '../profile/call-tree.js';
import { processRoots } from '../profile/process-roots.js';
import type { Profile, Span } from '../profile/profile.js';
import { heaviestNodes } from '../profile/tree-order.js';
import { colouring, legendOf } from './colours.js';
import { describeFrame, type FlameGraph, flameGraphOf, type GraphViews, startsOf } from './flame-graph.js';
import { scopeLineOf, trustLineOf } from './headings.js';
import { fittedLabel, SVG_LAYOUT, svgHeight } from './svg-layout.js';
import { embeddedJson, escapeMarkup, fillTemplate, packageText } from './template.js';

/** Frames written as shapes, which show without scripts, and frames listed as data, for the script to zoom into. */
export interface SvgDetail {
  drawnFrames: number;
  listedFrames: number;
  hasOwnFrames?: boolean;
}

export const FULL_DETAIL: SvgDetail = { drawnFrames: 10_000, listedFrames: 100_000, hasOwnFrames: true };
/** The service draws with less detail, since it keeps thousands of SVGs. */
export const COMPACT_DETAIL: SvgDetail = { drawnFrames: 1000, listedFrames: 15_000 };

const MIN_FRAME_WIDTH = 0.1;
const MAX_PLAIN_FRAMES = 2000;
/** A second view of a larger tree would make drawing it noticeably slower. */
const MAX_NODES_FOR_OWN_FRAMES = 500_000;
/** These limits make the list of services fit in the SVG's head. */
const [MAX_SERVICES, MAX_SERVICE_LENGTH] = [5, 60];

/** `alternate` is the same window of another kind, `up` a process's window, and `item` one of a window's processes. */
export interface SvgLink {
  rel: 'prev' | 'next' | 'index' | 'alternate' | 'up' | 'item';
  label: string;
  /** A relative URL. Without one, the link keeps its place and leads nowhere. */
  href?: string;
}

const LINK_START = /<a rel="(\w+)"(?: href="([^"]*)")?>/g;
const linkStart = (rel: string, href?: string): string =>
  `<a rel="${rel}"${href ? ` href="${escapeMarkup(href)}"` : ''}>`;

/** They are set from the right edge. A window's processes are too many to show without a script. */
function linksMarkup(links: SvgLink[]): string {
  let dx = 0;
  const markup = links.toReversed().map(({ rel, label, href }) => {
    const place = rel === 'item' ? 'display="none"' : `x="99%" dx="${dx}" y="28"`;
    if (rel !== 'item') dx -= 7 * label.length + 22;
    return `${linkStart(rel, href)}<text ${place}>${escapeMarkup(label)}</text></a>`;
  });
  return markup.reverse().join('');
}

/** An SVG of ours with the URLs that `hrefFor` gives; nothing if none changes. Names cannot pass for a link, being escaped. */
export function withHrefs(
  svg: Buffer,
  hrefFor: (rel: string, href?: string) => string | undefined,
): Buffer | undefined {
  const start = svg.indexOf('<a rel="');
  if (start < 0 || !svgFacts(svg.toString('latin1', 0, SVG_HEAD_BYTES))) return undefined;
  const end = svg.indexOf('</g>', start);
  const links = svg.toString('utf8', start, end);
  const changed = links.replace(LINK_START, (_, rel: string, href?: string) => linkStart(rel, hrefFor(rel, href)));
  return changed === links
    ? undefined
    : Buffer.concat([svg.subarray(0, start), Buffer.from(changed), svg.subarray(end)]);
}

export interface SvgOptions {
  links?: SvgLink[];
  /** Whether it says which services were busy, for the index. */
  listsServices?: boolean;
  title?: string;
  detail?: SvgDetail;
  /** A further line for the header. */
  note?: string;
}

export const busyPartOf = (profile: Profile): Profile => filtered(profile, { hideIdle: true });

/** `busy` is the profile without its idle waits. Where every wait is idle, hiding them would leave nothing. */
export function viewsOf(
  profile: Profile,
  busy: Profile,
  shape: Shape,
  { listedFrames, hasOwnFrames }: SvgDetail,
): GraphViews {
  const graphOf = (part: Profile, frames = shape.frames) =>
    flameGraphOf(shaped(part, { ...shape, frames }).tree, part.kind, Math.ceil(listedFrames / 3));
  const busyGraph = busy.tree.total < profile.tree.total ? graphOf(busy) : undefined;
  const hasIdle = !!busyGraph?.totals[0];
  const hasOwn = hasOwnFrames && shape.frames !== 'own' && profile.tree.size <= MAX_NODES_FOR_OWN_FRAMES;
  return {
    busy: hasIdle ? busyGraph : undefined,
    own: hasOwn ? graphOf(profile, 'own') : undefined,
    busyOwn: hasIdle && hasOwn ? graphOf(busy, 'own') : undefined,
  };
}

/** The heaviest services' weights, and then that of all others, which has no name. */
function servicesOf(profile: Profile): Required<SvgFacts>['busy'] {
  const totals = profile.tree.totals();
  const sums = new Map<string, number>();
  for (const [node, { service }] of processRoots(profile)) {
    const name = printable(service.slice(0, MAX_SERVICE_LENGTH));
    if (name && totals[node] > 0) sums.set(name, (sums.get(name) ?? 0) + totals[node]);
  }
  const named = [...sums].sort(([, a], [, b]) => b - a).slice(0, MAX_SERVICES);
  const others = named.reduce((rest, [, weight]) => rest - weight, totals[ROOT]);
  return others > 0 ? [...named, ['', others]] : named;
}

export function renderSvg(profile: Profile, options: SvgOptions = {}): string {
  const [detail, busy] = [options.detail ?? FULL_DETAIL, busyPartOf(profile)];
  const graph = {
    ...flameGraphOf(profile.tree, profile.kind, detail.listedFrames),
    views: viewsOf(profile, busy, {}, detail),
  };
  return renderGraphSvg(graph, summarize(profile), options, options.listsServices ? servicesOf(busy) : undefined);
}

export function renderGraphSvg(
  graph: FlameGraph & { views?: GraphViews },
  summary: Summary,
  options: SvgOptions,
  busy?: SvgFacts['busy'],
): string {
  const { width, margin, row, header } = SVG_LAYOUT;
  const scale = (width - 2 * margin) / graph.totals[0];
  const heaviest = heaviestNodes(Float64Array.from(graph.totals), (options.detail ?? FULL_DETAIL).drawnFrames);
  const drawn =
    summary.total > 0 ? [0, ...heaviest].filter((frame) => graph.totals[frame] * scale >= MIN_FRAME_WIDTH) : [];
  const height = svgHeight(drawn.reduce((deepest, frame) => Math.max(deepest, graph.depths[frame]), 0));
  const starts = startsOf(graph);
  const colourOf = colouring(graph, summary.kind);

  const frames = drawn.map((frame) => {
    const x = margin + starts[frame] * scale;
    const y = header + graph.depths[frame] * row;
    const frameWidth = graph.totals[frame] * scale;
    const label = fittedLabel(graph.names[graph.nameIds[frame]], frameWidth);
    return (
      `<g><title>${escapeMarkup(describeFrame(graph, frame))}</title>` +
      `<rect x="${x.toFixed(1)}" y="${y}" width="${frameWidth.toFixed(1)}" height="${row - 1}" fill="${colourOf(frame)}"/>` +
      `${label && `<text x="${(x + 3).toFixed(1)}" y="${y + 12}">${escapeMarkup(label)}</text>`}</g>`
    );
  });
  const legend = legendOf(graph, summary.kind).map(
    ({ label, colour }) => `\u2003<tspan fill="${colour}">■</tspan> ${label}`,
  );

  return fillTemplate('flame/flame.svg.template', {
    width,
    height,
    kind: summary.kind ?? '',
    unit: graph.unit,
    total: summary.total,
    fromMs: summary.span?.fromMs ?? '',
    untilMs: summary.span?.untilMs ?? '',
    title: escapeMarkup(options.title ?? titleOf(summary.kind)),
    scope: escapeMarkup(scopeLineOf(summary)),
    note: escapeMarkup(options.note ?? ''),
    trust: describeTrust(summary).join(' · '),
    legend: legend.join(''),
    briefTrust: trustLineOf(summary),
    links: linksMarkup(options.links ?? []),
    services: busy ? ` data-busy="${Buffer.from(JSON.stringify(busy)).toString('base64')}"` : '',
    status: drawn.length > 0 ? '' : 'Nothing was measured in this profile.',
    frames: frames.join('\n'),
    graph: packed(graph),
    style: packageText('dist/pages/flame-style.css'),
    script: packageText('dist/pages/flame.js').replaceAll(']]>', ']]]]><![CDATA[>'),
  });
}

/** JSON, deflated and in base64 when it is large: the data would otherwise be most of a week of SVGs. */
function packed(graph: FlameGraph): string {
  if (graph.depths.length <= MAX_PLAIN_FRAMES) return embeddedJson(graph);
  return deflateSync(JSON.stringify(graph), { level: 3 }).toString('base64');
}

/** The root element's facts lie within this many bytes of the start. */
export const SVG_HEAD_BYTES = 2048;

export interface SvgFacts extends Span {
  total: number;
  /** A window's SVG has these weights by service, without idle waits. */
  busy?: [service: string, weight: number][];
}

const Busy = v.pipe(v.string(), v.parseJson(), v.array(v.tuple([v.string(), v.number()])));

/** What an SVG of ours says about itself; nothing for any other file. */
export function svgFacts(head: string): SvgFacts | undefined {
  const match = / data-stackprobe="1" .*data-total="([\d.e+]+)" data-from="([\d.]+)" data-until="([\d.]+)"/.exec(head);
  if (!match) return undefined;
  const busy = v.safeParse(Busy, Buffer.from(/ data-busy="([\w+/=]*)"/.exec(head)?.[1] ?? '', 'base64').toString());
  return {
    total: Number(match[1]),
    fromMs: Number(match[2]),
    untilMs: Number(match[3]),
    busy: busy.success ? busy.output : undefined,
  };
}
