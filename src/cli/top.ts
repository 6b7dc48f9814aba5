import { type Command, Option } from 'commander';
import { describeFilter } from '../analysis/filter.js';
import { functionsOf } from '../analysis/functions.js';
import { type Neighbours, neighboursOf, type Share } from '../analysis/neighbours.js';
import { describeShape, focused, shaped } from '../analysis/shape.js';
import { summarize } from '../analysis/summary.js';
import { Failure } from '../base/errors.js';
import { printable } from '../base/text.js';
import { processFrames } from '../profile/frames.js';
import { KINDS } from '../profile/kinds.js';
import { processRoots } from '../profile/process-roots.js';
import type { Profile } from '../profile/profile.js';
import { formatCount, formatShare, formatValue, type Unit, unitOf } from '../profile/units.js';
import { defineSource, readSource, type SourceOptions } from './source.js';
import { leadingShapeOf, OWN_FRAMES_HINT, parseLimit, summaryJson, summaryLine, textTable } from './summary-output.js';
import { filterOf } from './view-options.js';

const DEFAULT_ROWS = 20;

interface TopOptions extends SourceOptions {
  json?: boolean;
  limit?: number;
  sort: 'self' | 'total';
  by?: 'service' | 'process';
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

/**
 * Lists services or processes, heaviest first. A process has the name that a graph gives it, after its Pod's and its
 * container's.
 */
function ownersBy(by: 'service' | 'process', profile: Profile): { name: string; total: number }[] {
  const [totals, sums] = [profile.tree.totals(), new Map<string, number>()];
  for (const [node, labels] of processRoots(profile)) {
    const name = by === 'service' ? labels.service : processFrames(labels).join(' ');
    if (totals[node] > 0) sums.set(name, (sums.get(name) ?? 0) + totals[node]);
  }
  if (sums.size === 0 && profile.tree.total > 0)
    throw new Failure(`this source does not say which ${by} its stacks are from`);
  return [...sums]
    .map(([name, total]) => ({ name, total }))
    .sort((a, b) => b.total - a.total || (a.name < b.name ? -1 : 1));
}

/** The number of waits in the stacks that hold each function. */
function waitsByFunction({ tree }: Profile): Map<string, number> {
  const events = Float64Array.from({ length: tree.size }, (_, node) => tree.eventsOf(node));
  return new Map(functionsOf(tree, events).map(({ name, total }) => [name, Math.round(total)]));
}

function printOwners(by: 'service' | 'process', source: Profile, options: TopOptions, limit: number): void {
  const profile = options.focus ? focused(source, options.focus) : source;
  const [summary, owners] = [summarize(profile), ownersBy(by, profile).slice(0, limit)];
  if (options.json) {
    const key = by === 'service' ? 'services' : 'processes';
    process.stdout.write(`${JSON.stringify({ ...summaryJson(summary), [key]: owners }, null, 2)}\n`);
    return;
  }
  const unit = unitOf(profile.kind);
  const rows = owners.map(({ name, total }) => [
    formatValue(total, unit),
    formatShare(total, summary.total),
    printable(name),
  ]);
  const notes = [...describeFilter(filterOf(options)), ...describeShape({ focus: options.focus })];
  process.stdout.write(
    `${summaryLine(summary, notes)}\n\n${textTable([['TOTAL', 'TOTAL%', by.toUpperCase()], ...rows])}`,
  );
}

async function top(files: string[], options: TopOptions): Promise<void> {
  const { json, limit = json ? Number.POSITIVE_INFINITY : DEFAULT_ROWS, sort, focus } = options;
  const shape = leadingShapeOf(options);
  const source = await readSource(files, options);
  if (options.by) return printOwners(options.by, source, options, limit);
  const profile = shaped(source, shape);
  // Folded text has no numbers of waits.
  const waits = profile.kind && KINDS[profile.kind].countsWaits && profile.span ? waitsByFunction(profile) : undefined;
  const summary = summarize(profile);
  const functions = functionsOf(profile.tree)
    .sort((a, b) => b[sort] - a[sort] || (a.name < b.name ? -1 : 1))
    .slice(0, limit)
    .map((row) => ({ ...row, waits: waits && (waits.get(row.name) ?? 0) }));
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
  const rows = functions.map((row) => [
    ...cells(row.self),
    ...cells(row.total),
    ...(row.waits === undefined ? [] : [formatCount(row.waits)]),
    row.name,
  ]);
  const notes = [...describeFilter(filterOf(options)), ...describeShape(shape)];
  process.stdout.write(
    [
      `${summaryLine(summary, notes)}\n\n`,
      neighbours ? neighboursText(neighbours, unit, limit) : '',
      textTable([['SELF', 'SELF%', 'TOTAL', 'TOTAL%', ...(waits ? ['WAITS'] : []), 'FUNCTION'], ...rows]),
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
    .addOption(new Option('--sort <column>', 'what to rank by').choices(['self', 'total']).default('self'))
    .addOption(new Option('--by <what>', 'rank these instead of functions').choices(['service', 'process']));
  defineSource(command).action(top);
}
