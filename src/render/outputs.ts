import { describeBaseline, isComparison, type Subject, shapedSubject } from '../analysis/comparison.js';
import { describeFilter } from '../analysis/filter.js';
import { describeShape } from '../analysis/shape.js';
import { summarize, titleOf } from '../analysis/summary.js';
import { kindLineOf } from '../formats/folded-kind.js';
import { foldedChunks } from '../formats/folded-writer.js';
import { flameGraphOf } from './flame-graph.js';
import { invertedGraphOf } from './inverted.js';
import type { Presentation } from './view.js';

export const ENDINGS = ['.svg', '.folded', '.html', '.pb.gz'] as const;
export type Ending = (typeof ENDINGS)[number];

type Encoded = string | Buffer | Iterable<Buffer>;

export function piecesOf(encoded: Encoded): Iterable<string | Buffer> {
  return typeof encoded === 'string' || Buffer.isBuffer(encoded) ? [encoded] : encoded;
}

/** A profile or a comparison, in the format that a file ending stands for. Each format's code loads when it is used. */
export async function encodeOutput(
  subject: Subject,
  ending: Ending,
  presentation: Presentation = {},
): Promise<Encoded> {
  const { shape = {}, filter = {}, isInverted } = presentation;
  const title =
    presentation.title ??
    `${titleOf(subject.profile.kind ?? subject.before?.kind)}${subject.before ? ', compared' : ''}`;
  if (ending === '.html') return (await import('./html.js')).renderHtml(subject, { ...presentation, title });
  const keepsRows = ending === '.pb.gz';
  const shown = (keepsRows ? undefined : presentation.comparison) ?? shapedSubject(subject, { ...shape, keepsRows });
  const comparison = isComparison(shown) ? shown : undefined;
  const notes = [...describeFilter(filter), ...describeShape(shape)];
  switch (ending) {
    case '.folded':
      return foldedChunks(shown.tree, {
        before: comparison?.before,
        lastLine: presentation.isBare ? '' : kindLineOf(shown),
      });
    case '.pb.gz':
      return (await import('../formats/pprof.js')).encodePprof(shown, { notes, before: comparison?.before });
    case '.svg': {
      const { busyPartOf, FULL_DETAIL, renderGraphSvg, viewsOf } = await import('./svg.js');
      const graph = (isInverted ? invertedGraphOf : flameGraphOf)(
        shown.tree,
        shown.kind,
        FULL_DETAIL.listedFrames,
        comparison?.before,
      );
      const note = [
        ...notes,
        isInverted && 'inverted',
        comparison && describeBaseline(comparison.baseline, comparison.scale),
      ];
      const views =
        comparison || isInverted
          ? undefined
          : viewsOf(subject.profile, busyPartOf(subject.profile), shape, FULL_DETAIL);
      return renderGraphSvg({ ...graph, views }, summarize(shown), { title, note: note.filter(Boolean).join(' · ') });
    }
  }
}
