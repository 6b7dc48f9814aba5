// The links between SVGs are relative, so they work from disk and under any path of a static server.
import { dirname, join, relative } from 'node:path';
import { type SvgLinks, withLinks } from '../../render/svg.js';
import { writeAtomically } from '../../store/atomic-file.js';
import { readStoredAsync } from '../../store/stored-file.js';

/** The paths of an SVG's neighbours in time. */
export type Neighbours = Omit<SvgLinks, 'index'>;

/** A file's name needs no escaping: stackprobe chose it. */
const hrefOf = (from: string, to: string | undefined) => to && relative(dirname(from), to);

export function linksOf(path: string, svgDir: string, { previous, next }: Neighbours): SvgLinks {
  return {
    previous: hrefOf(path, previous),
    next: hrefOf(path, next),
    index: hrefOf(path, join(svgDir, 'index.html')),
  };
}

/** Among paths that sort by time. */
export function neighboursIn(paths: string[], path: string): Neighbours {
  return { previous: paths.findLast((other) => other < path), next: paths.find((other) => other > path) };
}

/** Points the neighbours at a new SVG. One that is gone, or has no links, is left alone. */
export async function linkBack(path: string, { previous, next }: Neighbours): Promise<void> {
  for (const [neighbour, link] of [
    [previous, 'next'],
    [next, 'previous'],
  ] as const) {
    const svg = neighbour && (await readStoredAsync(neighbour).catch(() => undefined));
    const linked = svg && withLinks(svg, { [link]: hrefOf(neighbour, path) });
    if (linked) await writeAtomically(neighbour, linked, { durable: false });
  }
}
