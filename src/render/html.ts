import { createHash } from 'node:crypto';
import { deflateSync } from 'node:zlib';
import type { Subject } from '../analysis/comparison.js';
import { describeFilter } from '../analysis/filter.js';
import { withinFrames } from '../analysis/profile-sum.js';
import type { Profile } from '../profile/profile.js';
import { type SavedPage, toPortable } from './portable.js';
import { escapeMarkup, fillTemplate, packageText } from './template.js';
import type { Presentation } from './view.js';

/** What a browser reshapes in about a second. */
const MAX_FRAMES = 500_000;
const MAX_TIMES = 2_000_000;

const policyHash = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The parts that the served page and a saved one share. */
export const pageParts = (): Record<'history' | 'panel', string> => ({
  history: packageText('templates/viewer/history.html.template'),
  panel: packageText('templates/viewer/panel.html.template'),
});

/** One page that needs nothing else: the viewer, with the profile inside. */
export function renderHtml(
  { profile, before, byShare }: Subject,
  { title = '', shape = {}, filter = {}, isInverted, levels }: Presentation,
): string {
  const [script, style] = ['js', 'css'].map((ending) => packageText(`dist/pages/report.${ending}`));
  const portable = ({ times, ...rest }: Profile) =>
    toPortable(withinFrames({ ...rest, times: (times?.count ?? 0) > MAX_TIMES ? undefined : times }, MAX_FRAMES));
  const parameters = Object.entries({ ...shape, inverted: isInverted }).flatMap(([name, value]) =>
    [value || []].flat().map((each): [string, string] => [name, each === true ? '1' : each]),
  );
  const page: SavedPage = {
    profile: portable(profile),
    before: before && portable(before),
    byShare,
    levels,
    view: new URLSearchParams(parameters).toString(),
    notes: describeFilter(filter),
  };
  return fillTemplate('viewer/report.html.template', {
    policy: `default-src 'none'; script-src ${policyHash(script)}; style-src ${policyHash(style)}; img-src data:`,
    title: escapeMarkup(title),
    ...pageParts(),
    report: deflateSync(JSON.stringify(page), { level: 3 }).toString('base64'),
    script,
    style,
  });
}
