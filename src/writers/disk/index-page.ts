import { hostname } from 'node:os';
import { join } from 'node:path';
import { spanOf } from '../../analysis/profile-sum.js';
import { KIND_NAMES, KINDS, type KindName } from '../../profile/kinds.js';
import { localClock, localDate, localZone } from '../../profile/local-time.js';
import type { Span } from '../../profile/profile.js';
import { formatRate, rateOf } from '../../profile/units.js';
import { OTHER_SERVICES_COLOUR, SERVICE_COLOURS, ServiceColours } from '../../render/colours.js';
import { hashOfName } from '../../render/flame-graph.js';
import { escapeMarkup, fillTemplate, packageText } from '../../render/template.js';
import { makeFolder, writeAtomically } from '../../store/atomic-file.js';
import { datesIn, namesIn, statIfThere } from '../../store/folder-listing.js';
import { readStoredAsync } from '../../store/stored-file.js';
import { type IndexFindings, readIndexFindings } from './index-findings.js';
import { SvgFolders, versionOf, type WindowSvg } from './svg-folders.js';
import { dailyFolder, spanOfDate } from './svg-names.js';

const MAX_DAYS = 31;
const HEAVIEST_WINDOWS = 5;
const MARK = '<meta name="generator" content="stackprobe">';
/** Stands for a day's markup while the page is text, as that is kept encoded. No name can hold it. */
const DAY = '\0';
/** Bars are in seconds and thousandths of a unit, and the view box scales them, so a day's never need redrawing. */
const RATE_SCALE = 1000;

interface Day {
  version: number;
  /** It is absent if the day has no SVG. */
  span?: Span;
  /** Its bars, which close the `svg` element, and its hours. */
  markup: [bars: Buffer, hours: Buffer];
  heaviest: { rate: number; item: string }[];
  /** The sum of each service's rates. */
  services: Map<string, number>;
}

const classOf = (service: string): string => `s${(hashOfName(service) >>> 0).toString(36)}`;
const timeOf = (timeMs: number): string => `${localDate(timeMs)} ${localClock(timeMs)}`;

/** Browsers lose their way with coordinates in the billions, so bytes are drawn in mebibytes. */
function barHeight(kind: KindName, rate: number): number {
  return Number((KINDS[kind].unit === 'bytes' ? rate / 2 ** 20 : rate * RATE_SCALE).toPrecision(4));
}

function dayOf(kind: KindName, date: string, windows: WindowSvg[]): Omit<Day, 'version'> {
  const midnightMs = spanOfDate(date).fromMs;
  const [outlines, services] = [new Map<string, string>(), new Map<string, number>()];
  const bars = windows.map(({ name, fromMs, untilMs, total, busy }) => {
    const [x, width] = [fromMs - midnightMs, untilMs - fromMs].map((ms) => Number((ms / 1000).toFixed(1)));
    // The SVGs of earlier releases do not say how much of their waiting was idle.
    const layers = busy ?? [['', kind === 'offcpu' ? 0 : total]];
    let rate = 0;
    for (const [service, weight] of layers) {
      const own = rateOf(kind, weight, untilMs - fromMs);
      const outline = `M${x} ${barHeight(kind, rate)}h${width}v${barHeight(kind, own)}h-${width}`;
      outlines.set(service, (outlines.get(service) ?? '') + outline);
      if (service) services.set(service, (services.get(service) ?? 0) + own);
      rate += own;
    }
    const amount = busy || kind !== 'offcpu' ? formatRate(kind, rate) : 'not known';
    return { href: `${kind}/${date}/${name}`, fromMs, x, width, rate, amount, most: layers[0]?.[0] };
  });
  const paths = [...outlines].map(([service, outline]) => `<path class="${classOf(service)}" d="${outline}"/>\n`);
  const links = bars.map(
    ({ href, fromMs, x, width, amount }) =>
      `<a href="${href}" tabindex="-1"><title>${localClock(fromMs)}, ${amount}</title><rect x="${x}" width="${width}" height="100%"/></a>\n`,
  );
  const ranked = bars.toSorted((a, b) => b.rate - a.rate);
  const ofHours = new Map(ranked.toReversed().map((bar) => [Math.floor(bar.x / 3600), bar]));
  const hours = [...ofHours.values()]
    .sort((a, b) => a.fromMs - b.fromMs)
    .map(
      ({ href, fromMs, amount }) => `<a href="${href}">${localClock(fromMs).slice(0, 5)} <small>${amount}</small></a>`,
    );
  const heaviest = ranked.slice(0, HEAVIEST_WINDOWS).map(({ href, fromMs, rate, amount, most }) => ({
    rate,
    item: `<li><a href="${href}">${timeOf(fromMs)}</a> ${amount}${most ? `, most in ${escapeMarkup(most)}` : ''}</li>`,
  }));
  return {
    span: windows.length > 0 ? spanOf(windows.map(({ fromMs, untilMs }) => ({ fromMs, untilMs }))) : undefined,
    markup: [Buffer.from(paths.join('') + links.join('')), Buffer.from(hours.join(''))],
    heaviest,
    services,
  };
}

function findingsSection(found: IndexFindings | undefined): string {
  const heading = '<section id="findings"><h2>What was unusual</h2>';
  if (!found)
    return `${heading}<p>Nothing has been looked at yet. <code>stackprobe explain</code> does so at once.</p></section>`;
  const items = found.findings.map(({ svg, name, service, fromMs, summary }) => {
    const href = `${svg}#${new URLSearchParams({ frames: 'own', function: name })}`;
    return (
      `<li><a href="${escapeMarkup(href)}">${escapeMarkup(name || 'Something')}</a> in ${escapeMarkup(service)}, ${timeOf(fromMs)}` +
      `<br><small>${escapeMarkup(summary)}</small></li>`
    );
  });
  const list = items.length > 0 ? `<ul>${items.join('\n')}</ul>` : '';
  return `${heading}${list}<p>${list ? 'That is' : 'Nothing was found'} up to ${timeOf(found.untilMs)}. <code>stackprobe explain</code> has what came later.</p></section>`;
}

/** Keeps `index.html`: the findings, and a timeline for each kind and day that links to the SVGs. It needs no script. */
export class IndexPage {
  private days = new Map<string, Day>();
  private readonly colours = new ServiceColours();

  constructor(
    private readonly svgDir: string,
    private readonly folders = new SvgFolders(),
  ) {}

  async write(): Promise<void> {
    const path = join(this.svgDir, 'index.html');
    if ((await statIfThere(path)) && !(await readStoredAsync(path, 512)).includes(MARK)) {
      throw new Error(`${path} is not stackprobe's, so it is left alone; move it away to get an index`);
    }
    const known = this.days;
    this.days = new Map();
    const [sections, markup, named]: [string[], Buffer[], Set<string>] = [[], [], new Set()];
    for (const kind of KIND_NAMES) {
      const days = new Map<string, Day>();
      for (const date of (await datesIn(join(this.svgDir, kind))).slice(-MAX_DAYS).reverse()) {
        const folder = join(this.svgDir, kind, date);
        const [earlier, version] = [known.get(folder), await versionOf(folder)];
        const day =
          earlier?.version === version
            ? earlier
            : { version, ...dayOf(kind, date, await this.folders.windowsIn(folder)) };
        this.days.set(folder, day);
        if (day.span) days.set(date, day);
      }
      const dailies = (await namesIn(dailyFolder(this.svgDir, kind), 'files')).slice(-MAX_DAYS).reverse();
      for (const service of heaviestServices([...days.values()])) named.add(service);
      if (days.size > 0 || dailies.length > 0) sections.push(sectionOf(kind, days, dailies));
      markup.push(...[...days.values()].flatMap((day) => day.markup));
    }
    this.folders.forgetIdle();
    const rules = [...this.colours.of([...named])].map(([service, colour]) => `.${classOf(service)}{color:${colour}}`);
    const page = fillTemplate('index/index.html.template', {
      host: escapeMarkup(hostname()),
      zone: localZone(Date.now()),
      style: `${packageText('dist/pages/index-style.css')}svg,i{color:${OTHER_SERVICES_COLOUR}}${rules.join('')}`,
      sections:
        sections.length > 0
          ? [findingsSection(await readIndexFindings(this.svgDir)), ...sections].join('\n')
          : '<p>No window has closed yet.</p>',
    });
    const pieces = page.split(DAY).flatMap((text, index) => [Buffer.from(text), ...markup.slice(index, index + 1)]);
    await makeFolder(this.svgDir);
    await writeAtomically(path, pieces, { durable: false });
  }
}

function heaviestServices(days: Day[]): string[] {
  const sums = new Map<string, number>();
  for (const { services } of days) for (const [name, sum] of services) sums.set(name, (sums.get(name) ?? 0) + sum);
  return [...sums]
    .sort(([, a], [, b]) => b - a)
    .slice(0, SERVICE_COLOURS.length)
    .map(([name]) => name);
}

function sectionOf(kind: KindName, days: Map<string, Day>, dailies: string[]): string {
  const heaviest = [...days.values()]
    .flatMap((day) => day.heaviest)
    .sort((a, b) => b.rate - a.rate)
    .slice(0, HEAVIEST_WINDOWS);
  const peak = heaviest[0]?.rate ?? 0;
  const rows = [...days].map(([date, day]) => {
    const whole = spanOfDate(date);
    // Windows that were drawn in another zone may lie outside their date.
    const { fromMs, untilMs } = spanOf([day.span ?? whole, ...(days.size === 1 ? [] : [whole])]);
    const viewBox = `${(fromMs - whole.fromMs) / 1000} 0 ${(untilMs - fromMs) / 1000} ${barHeight(kind, peak) || 1}`;
    const ticks = [0, 1, 2, 3, 4].map((step) => localClock(fromMs + (step * (untilMs - fromMs)) / 4));
    return (
      `<div class="day"><svg viewBox="${viewBox}" preserveAspectRatio="none" aria-hidden="true">\n${DAY}</svg>` +
      `<div class="ticks">${ticks.map((tick) => `<span>${days.size === 1 ? tick : tick.slice(0, 5)}</span>`).join('')}</div>` +
      `<details><summary><b>${date}</b> <small>each hour's heaviest window</small></summary><div class="links">${DAY}</div></details></div>`
    );
  });
  const legend = [...heaviestServices([...days.values()]), 'others'].map(
    (name, rank, all) =>
      `<span><i${rank < all.length - 1 ? ` class="${classOf(name)}"` : ''}></i>${escapeMarkup(name)}</span>`,
  );
  const links = dailies.flatMap((name) =>
    /^[\d-]+\.svg$/.test(name) ? `<a href="daily/${kind}/${name}">${name.slice(0, -4)}</a>` : [],
  );
  const scope = `${kind}${kind === 'offcpu' ? ' without idle waits' : ''}, peak ${formatRate(kind, peak)}`;
  return [
    `<section><header><h2>${KINDS[kind].title}</h2><span>${scope}</span><a href="${kind}/latest.svg">Latest</a></header>`,
    `<div class="kind"><div class="heaviest"><h3>Heaviest windows</h3><ol>${heaviest.map(({ item }) => item).join('')}</ol></div>`,
    `<div><div class="legend">${legend.join('')}</div>`,
    ...rows,
    `${links.length > 0 ? `<p class="links">Whole days: ${links.join(' ')}</p>` : ''}</div></div></section>`,
  ].join('\n');
}
