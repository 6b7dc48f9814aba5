import { type Command, Option } from 'commander';
import { describeFilter } from '../analysis/filter.js';
import { functionsOf } from '../analysis/functions.js';
import { type Neighbours, neighboursOf, type Share } from '../analysis/neighbours.js';
import { describeShape, shaped } from '../analysis/shape.js';
import { summarize } from '../analysis/summary.js';
import { formatShare, formatValue, type Unit, unitOf } from '../profile/units.js';
import { defineSource, readSource, type SourceOptions } from './source.js';
import { leadingShapeOf, OWN_FRAMES_HINT, parseLimit, summaryJson, summaryLine } from './summary-output.js';
import { textTable } from './text-table.js';
import { filterOf } from './view-options.js';

const DEFAULT_ROWS = 20;

interface TopOptions extends SourceOptions {
  json?: boolean;
  limit?: number;
  sort: 'self' | 'total';
}

function neighboursText({ total, self, callers, callees }: Neighbours, unit: Unit, limit: number): string {
  const table = (heading: string, shares: Share[]) =>
    textTable([
      ['WEIGHT', 'SHARE', heading],
      ...shares
        .slice(0, limit)
        .map(({ name, weight }) => [formatValue(weight, unit), formatShare(weight, total), name]),
    ]);
  const withSelf = [...callees, ...(self > 0 ? [{ name: '(its own code)', weight: self }] : [])].sort(
    (a, b) => b.weight - a.weight,
  );
  return `${table('CALLER', callers)}\n${table('CALLEE', withSelf)}\n`;
}

async function top(files: string[], options: TopOptions): Promise<void> {
  const { json, limit = json ? Number.POSITIVE_INFINITY : DEFAULT_ROWS, sort, focus } = options;
  const shape = leadingShapeOf(options);
  const source = await readSource(files, options);
  const profile = shaped(source, shape);
  const summary = summarize(profile);
  const functions = functionsOf(profile.tree)
    .sort((a, b) => b[sort] - a[sort] || (a.name < b.name ? -1 : 1))
    .slice(0, limit);
  let neighbours = focus ? neighboursOf(profile.tree, focus) : undefined;
  // The view may have hidden the very function.
  if (focus && neighbours?.total === 0)
    neighbours = neighboursOf(shaped(source, { ...shape, frames: 'all' }).tree, focus);
  if (json) {
    const { callers, callees } = neighbours ?? {};
    process.stdout.write(`${JSON.stringify({ ...summaryJson(summary), functions, callers, callees }, null, 2)}\n`);
    return;
  }
  const unit = unitOf(profile.kind);
  const cells = (weight: number) => [formatValue(weight, unit), formatShare(weight, summary.total)];
  const rows = functions.map(({ name, self, total }) => [...cells(self), ...cells(total), name]);
  const notes = [...describeFilter(filterOf(options)), ...describeShape(shape)];
  process.stdout.write(
    [
      `${summaryLine(summary, notes)}\n\n`,
      neighbours ? neighboursText(neighbours, unit, limit) : '',
      textTable([['SELF', 'SELF%', 'TOTAL', 'TOTAL%', 'FUNCTION'], ...rows]),
      shape.frames === options.frames ? '' : OWN_FRAMES_HINT,
    ].join(''),
  );
}

export function define(command: Command): void {
  command
    .description('list the heaviest functions, by their own weight and with their callees')
    .option('--json', 'print JSON')
    .option(
      '-n, --limit <rows>',
      `how many functions, or 0 for all (default: ${DEFAULT_ROWS}, and all in JSON)`,
      parseLimit,
    )
    .addOption(new Option('--sort <column>', 'what to rank by').choices(['self', 'total']).default('self'));
  defineSource(command).action(top);
}
