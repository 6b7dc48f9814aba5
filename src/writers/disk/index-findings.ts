// The index's findings. Maintenance looks for them, and leaves them in a file for whoever writes the index next.
import { join } from 'node:path';
import * as v from 'valibot';
import { statIfThere } from '../../store/folder-listing.js';
import { readStoredAsync } from '../../store/stored-file.js';

export const FINDINGS_NAME = 'findings.json';
const MAX_BYTES = 1 << 20;

const Finding = v.object({
  kind: v.string(),
  fromMs: v.number(),
  untilMs: v.number(),
  service: v.string(),
  name: v.string(),
  summary: v.string(),
  /** The SVG of the window that shows the finding best, as a path from the index's folder. */
  svg: v.pipe(v.string(), v.regex(/^\w+\/[\d-]+\/[\d_-]+\.svg$/)),
});
/** The newest is first. All up to `untilMs` has been looked at. */
const Findings = v.object({ untilMs: v.number(), findings: v.array(Finding) });
export type IndexFindings = v.InferOutput<typeof Findings>;

/** Reads the findings, without those whose SVG is gone. A file that is missing or damaged gives nothing, and is made again. */
export async function readIndexFindings(svgDir: string): Promise<IndexFindings | undefined> {
  const bytes = await readStoredAsync(join(svgDir, FINDINGS_NAME), MAX_BYTES).catch(() => '');
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), Findings), String(bytes));
  if (!success) return undefined;
  const findings: IndexFindings['findings'] = [];
  for (const finding of output.findings) if (await statIfThere(join(svgDir, finding.svg))) findings.push(finding);
  return { ...output, findings };
}
