import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { type Comparison, changesOf, compare, type FunctionChange } from '../profile/analysis/comparison.js';
import { summarize } from '../profile/analysis/summary.js';
import type { Profile } from '../profile/profile.js';
import { parseRange } from '../profile/time-text.js';
import { formatShare, formatValue, signed, unitOf } from '../profile/units.js';
import { checkOutputPath, writeProfile } from '../writers/profile-file.js';
import { defineSelectionOptions, readFiles, readRange, type SourceOptions } from './source.js';
import { parseLimit, summaryJson, summaryLine } from './summary-output.js';
import { textTable } from './text-table.js';

const DEFAULT_ROWS = 10;
const REGRESSION_STATUS = 3;
const RANGE = /^([^/]*)\.\.([^/]*)$/;

interface DiffOptions extends SourceOptions {
  output?: string;
  title?: string;
  json?: boolean;
  limit?: number;
  normalize?: boolean;
  failAbove?: number;
}

function parsePercent(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)%?$/.test(text)) throw new InvalidArgumentError('It must be a percentage, such as 5 or 2.5.');
  return Number.parseFloat(text);
}

/** A range such as `-2h..-1h` starts like an option, so the parser lets unknown ones through to here. */
function checkSides(sides: string[]): void {
  const unknown = sides.find((side) => /^-./.test(side) && !RANGE.test(side));
  if (unknown)
    throw new UsageError(`unknown option '${unknown}'; a range of the store is written FROM..UNTIL, such as -2h..-1h`);
  if (sides.length !== 2)
    throw new UsageError('diff takes two profiles, BEFORE and AFTER: each a file, or a range such as -2h..-1h');
  if (sides.every((side) => side === '-')) throw new UsageError('only one of BEFORE and AFTER can be standard input');
}

function readSide(side: string, options: DiffOptions, nowMs: number): Promise<Profile> {
  const range = existsSync(side) ? undefined : RANGE.exec(side);
  return range ? readRange(parseRange(range[1], range[2], nowMs), options) : readFiles([side], options);
}

/** What grew by more than this percentage of the earlier total: one function's self weight, or else the total. */
function regressionOf(comparison: Comparison, [most]: FunctionChange[], percent: number): string | undefined {
  const earlier = comparison.baseline.total * comparison.scale;
  const candidates = [most, { name: 'the total', change: comparison.tree.total - earlier }];
  const found = candidates.find((each) => each && each.change > earlier * (percent / 100 + 1e-9));
  const share = found && earlier > 0 ? `, ${formatShare(found.change, earlier)} of the earlier total` : '';
  return found && `${found.name} grew by ${formatValue(found.change, unitOf(comparison.kind))}${share}`;
}

function textOf(comparison: Comparison, changes: FunctionChange[], limit: number): string {
  const { baseline, scale, tree, kind } = comparison;
  const earlier = baseline.total * scale;
  const amount = (weight: number) => formatValue(weight, unitOf(kind));
  const row = ({ name, change, selfBefore, selfAfter }: Omit<FunctionChange, 'totalBefore' | 'totalAfter'>) => [
    signed(change, amount(change)),
    earlier > 0 ? signed(change, formatShare(change, earlier)) : '-',
    amount(selfBefore),
    amount(selfAfter),
    name,
  ];
  const grew = changes.filter(({ change }) => change > 0).slice(0, limit);
  const shrank = changes.filter(({ change }) => change < 0).slice(-limit);
  const all = { name: '(all)', change: tree.total - earlier, selfBefore: earlier, selfAfter: tree.total };
  return [
    `before: ${summaryLine(baseline)}\n`,
    `after:  ${summaryLine(summarize(comparison))}\n`,
    scale === 1 ? '\n' : `weights before are multiplied by ${Number(scale.toPrecision(4))}, to match\n\n`,
    textTable([['CHANGE', 'OF TOTAL', 'BEFORE', 'AFTER', 'FUNCTION (SELF)'], ...[...grew, ...shrank, all].map(row)]),
  ].join('');
}

async function diff(sides: string[], options: DiffOptions): Promise<void> {
  const { output, title, json, limit = json ? Number.POSITIVE_INFINITY : DEFAULT_ROWS, failAbove } = options;
  checkSides(sides);
  if (output !== undefined) checkOutputPath(output);
  if (output === '-' && json) throw new UsageError('-o - and --json both want standard output; choose one');
  const nowMs = Date.now();
  const before = await readSide(sides[0], options, nowMs);
  const after = await readSide(sides[1], options, nowMs);
  if (before.kind && after.kind && before.kind !== after.kind)
    throw new UsageError(`cannot compare ${before.kind} with ${after.kind}`);
  if (before.span && after.span && before.span.fromMs < after.span.untilMs && after.span.fromMs < before.span.untilMs) {
    log.warn('the two sides overlap in time; the store keeps whole windows, so a shorter range is widened to one');
  }

  const comparison = compare(before, after, { byShare: options.normalize });
  const changes = changesOf(comparison);
  const regression = failAbove === undefined ? undefined : regressionOf(comparison, changes, failAbove);
  if (regression) process.exitCode = REGRESSION_STATUS;
  if (output !== undefined) await writeProfile(comparison, output, { title });
  if (json) {
    const functions = changes.filter((_, rank) => rank < limit || rank >= changes.length - limit);
    const sidesJson = { before: summaryJson(comparison.baseline), after: summaryJson(summarize(comparison)) };
    process.stdout.write(
      `${JSON.stringify({ ...sidesJson, scale: comparison.scale, regression: regression ?? null, functions }, null, 2)}\n`,
    );
  } else if (output !== '-') {
    process.stdout.write(textOf(comparison, changes, limit));
  }
  if (output !== undefined && output !== '-') log.info(`wrote ${resolve(output)}`);
  if (regression) log.error(`regression: ${regression}, which is over --fail-above ${failAbove}`);
}

export function define(command: Command): void {
  command
    .description('show what grew and what shrank between two profiles')
    .usage('[options] BEFORE AFTER')
    .argument(
      '[profiles...]',
      'BEFORE and AFTER: each a folded file, or a range of the store such as -2h..-1h or 03:10..now',
    )
    .option('-o, --output <file>', 'also write a red and blue graph (.svg, .html), two-count .folded text or a .pb.gz')
    .option('--title <text>', 'the heading of the graph')
    .option('--json', 'print JSON')
    .option(
      '-n, --limit <rows>',
      `how many functions each way, or 0 for all (default: ${DEFAULT_ROWS}, and all in JSON)`,
      parseLimit,
    )
    .option('--normalize', 'scale BEFORE to the total of AFTER, to compare shares')
    .option(
      '--fail-above <percent>',
      "exit 3 if the total, or a function's self weight, grew by more than this share of the earlier total",
      parsePercent,
    )
    .allowUnknownOption();
  defineSelectionOptions(command).action(diff);
}
