import { type Comparison, describeBaseline, differenceOf } from '../profile/analysis/comparison.js';
import { summarize, titleOf } from '../profile/analysis/summary.js';
import type { Profile } from '../profile/profile.js';
import { unitOf } from '../profile/units.js';
import { flameGraphOf } from '../profile/view/flame-graph.js';
import { foldedChunks } from './folded-writer.js';

export const ENDINGS = ['.svg', '.folded', '.html', '.pb.gz'] as const;
export type Ending = (typeof ENDINGS)[number];

type Encoded = string | Buffer | Iterable<Buffer>;

export function piecesOf(encoded: Encoded): Iterable<string | Buffer> {
  return typeof encoded === 'string' || Buffer.isBuffer(encoded) ? [encoded] : encoded;
}

/** A profile or a comparison, in the format that a file ending stands for. Each format's code loads when it is used. */
export async function encodeOutput(subject: Profile | Comparison, ending: Ending, title?: string): Promise<Encoded> {
  const comparison = 'baseline' in subject ? subject : undefined;
  const heading = title ?? `${titleOf(subject.kind)}${comparison ? ', compared' : ''}`;
  switch (ending) {
    case '.folded':
      return foldedChunks(subject.tree, { before: comparison?.before });
    case '.html':
      return (await import('./html.js')).renderHtml(subject, heading);
    case '.pb.gz':
      return (await import('./pprof.js')).encodePprof(comparison ? differenceOf(comparison) : subject);
    case '.svg': {
      const { FULL_DETAIL, renderGraphSvg } = await import('./svg.js');
      const graph = flameGraphOf(subject.tree, unitOf(subject.kind), FULL_DETAIL.listedFrames, comparison?.before);
      const note = comparison && describeBaseline(comparison.baseline, comparison.scale);
      return renderGraphSvg(graph, summarize(subject), { title: heading, note });
    }
  }
}
