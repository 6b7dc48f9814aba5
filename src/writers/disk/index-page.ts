import { hostname } from 'node:os';
import { join } from 'node:path';
import { spanOf } from '../../analysis/profile-sum.js';
import { KIND_NAMES, KINDS, type KindName } from '../../profile/kinds.js';
import { localClock, localZone } from '../../profile/local-time.js';
import type { Span } from '../../profile/profile.js';
import { formatRate, rateOf } from '../../profile/units.js';
import { classColour } from '../../render/colours.js';
import type { SvgFacts } from '../../render/svg.js';
import { escapeMarkup, fillTemplate, packageText } from '../../render/template.js';
import { makeFolder, writeAtomically } from '../../store/atomic-file.js';
import { datesIn, namesIn, statIfThere } from '../../store/folder-listing.js';
import { readStoredAsync } from '../../store/stored-file.js';
import { dailyFolder, readSvgFacts, WINDOW_SVG_NAME } from './svg-files.js';

const MAX_DAYS = 31;
/** The newest of a day. More would be thinner than a pixel. */
const MAX_BARS = 1500;
const MARK = '<meta name="generator" content="stackprobe">';
/** Stands for a day's bars while the page is text, as they are kept encoded. No name can hold it. */
const BARS = '\0';
/** Bars are in seconds and thousandths of a unit, and the view box scales them, so a day's never need redrawing. */
const RATE_SCALE = 1000;

interface Day {
  modifiedMs: number;
  facts: Map<string, SvgFacts>;
  bars: Buffer;
  peak: number;
}

/** Keeps `index.html`: a timeline for each kind and day, whose bars link to the SVGs. It needs no script or server. */
export class IndexPage {
  private days = new Map<string, Day>();

  constructor(private readonly svgDir: string) {}

  async write(): Promise<void> {
    const path = join(this.svgDir, 'index.html');
    if ((await statIfThere(path)) && !(await readStoredAsync(path, 512)).includes(MARK)) {
      throw new Error(`${path} is not stackprobe's, so it is left alone; move it away to get an index`);
    }
    const known = this.days;
    this.days = new Map();
    const sections: string[] = [];
    const bars: Buffer[] = [];
    for (const kind of KIND_NAMES) {
      const days = new Map<string, Day>();
      for (const date of (await datesIn(join(this.svgDir, kind))).slice(-MAX_DAYS).reverse()) {
        const day = await this.readDay(kind, date, known.get(`${kind}/${date}`));
        this.days.set(`${kind}/${date}`, day);
        if (day.facts.size > 0) days.set(date, day);
      }
      const dailies = (await namesIn(dailyFolder(this.svgDir, kind), 'files')).slice(-MAX_DAYS).reverse();
      if (days.size > 0 || dailies.length > 0) sections.push(sectionOf(kind, days, dailies));
      bars.push(...[...days.values()].map((day) => day.bars));
    }
    const page = fillTemplate('index/index.html.template', {
      host: escapeMarkup(hostname()),
      zone: localZone(Date.now()),
      style: packageText('dist/pages/index-style.css'),
      sections: sections.join('\n') || '<p>No window has closed yet.</p>',
    });
    const pieces = page.split(BARS).flatMap((text, index) => [Buffer.from(text), ...bars.slice(index, index + 1)]);
    await makeFolder(this.svgDir);
    await writeAtomically(path, pieces, { durable: false });
  }

  private async readDay(kind: KindName, date: string, known?: Day): Promise<Day> {
    const folder = join(this.svgDir, kind, date);
    const modifiedMs = (await statIfThere(folder))?.mtimeMs ?? 0;
    if (known?.modifiedMs === modifiedMs) return known;
    const facts = new Map<string, SvgFacts>();
    const names = (await namesIn(folder, 'files')).filter((name) => WINDOW_SVG_NAME.test(name));
    for (const name of names.slice(-MAX_BARS)) {
      const found = known?.facts.get(name) ?? (await readSvgFacts(join(folder, name)));
      if (found) facts.set(name, found);
    }
    const { fromMs: midnightMs } = spanOfDate(date);
    let peak = 0;
    const bars = [...facts].map(([name, { fromMs, untilMs, total }]) => {
      const rate = rateOf(kind, total, untilMs - fromMs);
      peak = Math.max(peak, rate);
      const [x, width] = [(fromMs - midnightMs) / 1000, (untilMs - fromMs) / 1000].map((seconds) => seconds.toFixed(1));
      return (
        `<a href="${kind}/${date}/${name}"><title>${localClock(fromMs)}, ${formatRate(kind, rate)}</title>` +
        `<rect x="${x}" width="${width}" height="100%"/><path d="M${x} 0h${width}v${barHeight(kind, rate)}h-${width}"/></a>\n`
      );
    });
    // A folder's time is coarse, so one that changed just now may change again unseen.
    const isSettled = Math.abs(Date.now() - modifiedMs) > 2000;
    return { modifiedMs: isSettled ? modifiedMs : -1, facts, bars: Buffer.from(bars.join('')), peak };
  }
}

/** Browsers lose their way with coordinates in the billions, so bytes are drawn in mebibytes. */
function barHeight(kind: KindName, rate: number): number {
  return Number((KINDS[kind].unit === 'bytes' ? rate / 2 ** 20 : rate * RATE_SCALE).toPrecision(4));
}

/** Midnight to midnight in local time, which is not always 24 hours. */
export function spanOfDate(date: string): Span {
  const [year, month, day] = date.split('-').map(Number);
  return { fromMs: new Date(year, month - 1, day).getTime(), untilMs: new Date(year, month - 1, day + 1).getTime() };
}

function sectionOf(kind: KindName, days: Map<string, Day>, dailies: string[]): string {
  const peak = Math.max(0, ...[...days.values()].map((day) => day.peak));
  const rows = [...days].map(([date, day]) => {
    const whole = spanOfDate(date);
    const { fromMs, untilMs } = days.size === 1 ? spanOf([...day.facts.values()]) : whole;
    const viewBox = `${(fromMs - whole.fromMs) / 1000} 0 ${(untilMs - fromMs) / 1000} ${barHeight(kind, peak) || 1}`;
    const ticks = [0, 1, 2, 3, 4].map((step) => localClock(fromMs + (step * (untilMs - fromMs)) / 4));
    return (
      `<div class="day"><h3>${date}</h3><svg viewBox="${viewBox}" preserveAspectRatio="none" fill="${classColour('native', kind)}">\n${BARS}</svg>` +
      `<div class="ticks">${ticks.map((tick) => `<span>${days.size === 1 ? tick : tick.slice(0, 5)}</span>`).join('')}</div></div>`
    );
  });
  const links = dailies.flatMap((name) =>
    /^[\d-]+\.svg$/.test(name) ? `<a href="daily/${kind}/${name}">${name.slice(0, -4)}</a>` : [],
  );
  return [
    `<section><header><h2>${KINDS[kind].title}</h2><span>${kind}, peak ${formatRate(kind, peak)}</span><a href="${kind}/latest.svg">Latest</a></header>`,
    ...rows,
    links.length > 0 ? `<p class="dailies">Whole days: ${links.join(' ')}</p></section>` : '</section>',
  ].join('\n');
}
