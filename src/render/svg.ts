import { deflateSync } from 'node:zlib';
import { describeScope, describeTrust, type Summary, summarize, titleOf } from '../analysis/summary.js';
import type { Profile, Span } from '../profile/profile.js';
import { heaviestNodes } from '../profile/tree-order.js';
import { colouring, legendOf } from './colours.js';
import { describeFrame, type FlameGraph, flameGraphOf, startsOf } from './flame-graph.js';
import { fittedLabel, SVG_LAYOUT, svgHeight } from './svg-layout.js';
import { embeddedJson, escapeMarkup, fillTemplate, packageText } from './template.js';

/** Frames written as shapes, which show without scripts, and frames listed as data, for the script to zoom into. */
export interface SvgDetail {
  drawnFrames: number;
  listedFrames: number;
}

export const FULL_DETAIL: SvgDetail = { drawnFrames: 10_000, listedFrames: 100_000 };
/** For the service, which keeps thousands of SVGs. */
export const COMPACT_DETAIL: SvgDetail = { drawnFrames: 1000, listedFrames: 15_000 };

const MIN_FRAME_WIDTH = 0.1;
const MAX_PLAIN_FRAMES = 2000;

/** Relative URLs. */
export type SvgLinks = Partial<Record<keyof typeof LINKS, string>>;

/** `dx` is from the right edge. */
const LINKS = {
  previous: { rel: 'prev', label: '← Previous', dx: -116 },
  next: { rel: 'next', label: 'Next →', dx: -52 },
  index: { rel: 'index', label: 'Index', dx: 0 },
};

/** Without a URL, it keeps its place and leads nowhere. */
function linkMarkup(link: keyof SvgLinks, url: string | undefined): string {
  const { rel, label, dx } = LINKS[link];
  return `<a rel="${rel}"${url ? ` href="${escapeMarkup(url)}"` : ''}><text x="99%" dx="${dx}" y="28">${label}</text></a>`;
}

/** An SVG of ours with these links changed; nothing if it has no links. Names cannot pass for one, being escaped. */
export function withLinks(svg: Buffer, links: SvgLinks): Buffer | undefined {
  let linked = svg;
  for (const [link, url] of Object.entries(links) as [keyof SvgLinks, string | undefined][]) {
    const start = linked.indexOf(`<a rel="${LINKS[link].rel}"`);
    if (start < 0 || !svgFacts(svg.toString('latin1', 0, SVG_HEAD_BYTES))) return undefined;
    const rest = linked.subarray(linked.indexOf('</a>', start) + '</a>'.length);
    linked = Buffer.concat([linked.subarray(0, start), Buffer.from(linkMarkup(link, url)), rest]);
  }
  return linked;
}

export interface SvgOptions {
  links?: SvgLinks;
  title?: string;
  detail?: SvgDetail;
  /** A further line for the header. */
  note?: string;
}

export function renderSvg(profile: Profile, options: SvgOptions = {}): string {
  const graph = flameGraphOf(profile.tree, profile.kind, (options.detail ?? FULL_DETAIL).listedFrames);
  return renderGraphSvg(graph, summarize(profile), options);
}

export function renderGraphSvg(graph: FlameGraph, summary: Summary, options: SvgOptions): string {
  const { width, margin, row, footer } = SVG_LAYOUT;
  const { links } = options;
  const scale = (width - 2 * margin) / graph.totals[0];
  const heaviest = heaviestNodes(Float64Array.from(graph.totals), (options.detail ?? FULL_DETAIL).drawnFrames);
  const drawn =
    summary.total > 0 ? [0, ...heaviest].filter((frame) => graph.totals[frame] * scale >= MIN_FRAME_WIDTH) : [];
  const height = svgHeight(drawn.reduce((deepest, frame) => Math.max(deepest, graph.depths[frame]), 0));
  const starts = startsOf(graph);
  const colourOf = colouring(graph, summary.kind);

  const frames = drawn.map((frame) => {
    const x = margin + starts[frame] * scale;
    const y = height - footer - (graph.depths[frame] + 1) * row;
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
    statusY: height - 13,
    kind: summary.kind ?? '',
    unit: graph.unit,
    total: summary.total,
    fromMs: summary.span?.fromMs ?? '',
    untilMs: summary.span?.untilMs ?? '',
    title: escapeMarkup(options.title ?? titleOf(summary.kind)),
    scope: escapeMarkup(describeScope(summary).join(' · ')),
    note: escapeMarkup(options.note ?? ''),
    trust: describeTrust(summary).join(' · '),
    legend: legend.join(''),
    links: links ? (['previous', 'next', 'index'] as const).map((link) => linkMarkup(link, links[link])).join('') : '',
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
export const SVG_HEAD_BYTES = 512;

export interface SvgFacts extends Span {
  total: number;
}

/** What an SVG of ours says about itself; nothing for any other file. */
export function svgFacts(head: string): SvgFacts | undefined {
  const match = / data-stackprobe="1" .*data-total="([\d.e+]+)" data-from="([\d.]+)" data-until="([\d.]+)"/.exec(head);
  return match ? { total: Number(match[1]), fromMs: Number(match[2]), untilMs: Number(match[3]) } : undefined;
}
