// The links between SVGs are relative, so they work from disk and under any path of a static server.
import { existsSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { type SvgLink, withHrefs } from '../../render/svg.js';
import { writeAtomically } from '../../store/atomic-file.js';
import { readStoredAsync } from '../../store/stored-file.js';

/** The paths of an SVG's neighbours in time. */
export interface Neighbours {
  previous?: string;
  next?: string;
}

/** A link to the file at a path. */
export type Related = Omit<SvgLink, 'href'> & { to?: string };

/** A file's name needs no escaping: stackprobe chose it. */
const hrefOf = (from: string, to: string | undefined) => to && relative(dirname(from), to);

export function linksOf(
  path: string,
  svgDir: string,
  { previous, next }: Neighbours,
  related: Related[] = [],
): SvgLink[] {
  const all: Related[] = [
    { rel: 'prev', label: '← Previous', to: previous },
    { rel: 'next', label: 'Next →', to: next },
    { rel: 'index', label: 'Index', to: join(svgDir, 'index.html') },
    ...related,
  ];
  return all.map(({ to, ...link }) => ({ ...link, href: hrefOf(path, to) }));
}

/** Takes paths that sort by time. */
export function neighboursIn(paths: string[], path: string): Neighbours {
  return { previous: paths.findLast((other) => other < path), next: paths.find((other) => other > path) };
}

/** A copy for another path, whose links lead to the same files. */
export function movedSvg(svg: Buffer, from: string, to: string): Buffer {
  return withHrefs(svg, (_, href) => href && hrefOf(to, join(dirname(from), href))) ?? svg;
}

/** One that is gone, or has no links, is left alone. */
async function relink(path: string, hrefFor: Parameters<typeof withHrefs>[1]): Promise<void> {
  const svg = await readStoredAsync(path).catch(() => undefined);
  const linked = svg && withHrefs(svg, hrefFor);
  if (linked) await writeAtomically(path, linked, { durable: false });
}

/** Points the neighbours at a new SVG. */
export async function linkBack(path: string, { previous, next }: Neighbours): Promise<void> {
  if (previous) await relink(previous, (rel, href) => (rel === 'next' ? hrefOf(previous, path) : href));
  if (next) await relink(next, (rel, href) => (rel === 'prev' ? hrefOf(next, path) : href));
}

/** Makes the links to SVGs that are gone lead nowhere. */
export function dropDeadLinks(path: string): Promise<void> {
  return relink(path, (rel, href) =>
    href && (rel === 'index' || existsSync(join(dirname(path), href))) ? href : undefined,
  );
}
