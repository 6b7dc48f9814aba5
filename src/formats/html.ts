import { createHash } from 'node:crypto';
import type { Comparison } from '../profile/analysis/comparison.js';
import type { Profile } from '../profile/profile.js';
import { viewGraphOf, viewOf } from '../profile/view/view.js';
import { embeddedJson, escapeMarkup, fillTemplate, packageText } from './template.js';

const policyHash = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** One page that needs nothing else: the viewer's graph and tables, with the profile inside. */
export function renderHtml(subject: Profile | Comparison, title: string): string {
  const [script, style] = ['js', 'css'].map((ending) => packageText(`dist/pages/report.${ending}`));
  return fillTemplate('viewer/report.html.template', {
    policy: `default-src 'none'; script-src ${policyHash(script)}; style-src ${policyHash(style)}; img-src data:`,
    title: escapeMarkup(title),
    panel: packageText('templates/viewer/panel.html.template'),
    report: embeddedJson({ view: viewOf(subject), invertedGraph: viewGraphOf(subject, true) }),
    script,
    style,
  });
}
