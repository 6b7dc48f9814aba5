import { type Command, Option } from 'commander';
import { functionsOf } from '../profile/analysis/functions.js';
import { summarize } from '../profile/analysis/summary.js';
import { formatShare, formatValue, unitOf } from '../profile/units.js';
import { defineSource, readSource, type SourceOptions } from './source.js';
import { parseLimit, summaryJson, summaryLine } from './summary-output.js';
import { textTable } from './text-table.js';

const DEFAULT_ROWS = 20;

interface TopOptions extends SourceOptions {
  json?: boolean;
  limit?: number;
  sort: 'self' | 'total';
}

async function top(files: string[], options: TopOptions): Promise<void> {
  const { json, limit = json ? Number.POSITIVE_INFINITY : DEFAULT_ROWS, sort } = options;
  const profile = await readSource(files, options);
  const summary = summarize(profile);
  const functions = functionsOf(profile.tree)
    .sort((a, b) => b[sort] - a[sort])
    .slice(0, limit);
  if (json) {
    process.stdout.write(`${JSON.stringify({ ...summaryJson(summary), functions }, null, 2)}\n`);
    return;
  }
  const cells = (weight: number) => [formatValue(weight, unitOf(profile.kind)), formatShare(weight, summary.total)];
  const rows = functions.map(({ name, self, total }) => [...cells(self), ...cells(total), name]);
  process.stdout.write(
    `${summaryLine(summary)}\n\n${textTable([['SELF', 'SELF%', 'TOTAL', 'TOTAL%', 'FUNCTION'], ...rows])}`,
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
