import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { changesOf, regressionOf, resolutionOf } from '../analysis/changes.js';
import { type Comparison, compareShaped, overlapOf } from '../analysis/comparison.js';
import { describeFilter } from '../analysis/filter.js';
import { describeShape } from '../analysis/shape.js';
import { summarize } from '../analysis/summary.js';
import { Failure, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { localClock, localDate } from '../profile/local-time.js';
import type { Profile } from '../profile/profile.js';
import { formatShare, formatValue, unitOf } from '../profile/units.js';
import { checkOutputPath, writeProfile } from '../writers/profile-file.js';
import { changeBy, diffText, type Measure } from './diff-text.js';
import {
  defineSelectionOptions,
  isPrivateSource,
  rangeOf,
  readFiles,
  readRange,
  type SourceOptions,
  settingsFor,
  storedLevelsOf,
} from './source.js';
import { leadingShapeOf, OWN_FRAMES_HINT, parseLimit, summaryJson } from './summary-output.js';
import { filterOf, shapeOf } from './view-options.js';

const DEFAULT_ROWS = 10;
const REGRESSION_STATUS = 3;
const RANGE = /^([^/]*)\.\.([^/]*)$/;
/** Without a gate, there are too few samples if chance alone may move a function by this percentage. */
const USEFUL_PERCENT = 10;
/**
 * --last-deploy compares at most the first of these times, and leaves out the second. Starts within the third are one
 * deploy.
 */
const [MAX_SIDE_MS, WARM_UP_MS, ROLLOUT_GAP_MS] = [3600_000, 5000, 120_000];

interface DiffOptions extends SourceOptions {
  sort: Measure;
  title?: string;
  json?: boolean;
  limit?: number;
  normalize?: boolean;
  failAbove?: number;
  lastDeploy?: boolean;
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
  if (sides.length !== 2 && !(sides.length === 1 && existsSync(sides[0])))
    throw new UsageError('diff takes two profiles, BEFORE and AFTER: each a file, or a range such as -2h..-1h');
  if (sides.every((side) => side === '-')) throw new UsageError('only one of BEFORE and AFTER can be standard input');
}

const rangeIn = (side: string) => (existsSync(side) ? null : RANGE.exec(side));

function readSide(side: string, options: DiffOptions, nowMs: number): Promise<Profile> {
  const range = rangeIn(side);
  return range ? readRange(rangeOf({ from: range[1], until: range[2] }, nowMs), options) : readFiles([side], options);
}

/** Gives equal times before and after a service's last start. */
async function readAroundLastDeploy(sides: string[], options: DiffOptions): Promise<Profile[]> {
  if (sides.length > 0 || options.service?.length !== 1)
    throw new UsageError('--last-deploy takes one --service, and neither BEFORE nor AFTER');
  const { flame_dir } = (await settingsFor(options)).general;
  const [{ eventsIn }, { storedSpan }] = [
    await import('../store/service-events.js'),
    await import('../store/extent.js'),
  ];
  const stored = await storedSpan(flame_dir, 'oncpu', Date.now());
  const events = stored ? await eventsIn(flame_dir, stored, filterOf(options)) : [];
  const starts = events.filter(({ event }) => event === 'start' || event === 'deploy').map(({ timeMs }) => timeMs);
  const lastMs = starts.at(-1);
  if (!stored || lastMs === undefined)
    throw new Failure(`no start of ${options.service[0]} is in the store; \`stackprobe explain\` lists those that are`);
  // Several replicas that start one after another are one deploy.
  const firstMs = starts.reduceRight((later, timeMs) => (later - timeMs < ROLLOUT_GAP_MS ? timeMs : later));
  const earlierMs = starts.findLast((timeMs) => timeMs < firstMs);
  const [beforeMs, afterMs] = [firstMs, lastMs + WARM_UP_MS];
  const lengthMs = Math.min(
    MAX_SIDE_MS,
    beforeMs - (earlierMs ? earlierMs + WARM_UP_MS : stored.fromMs),
    stored.untilMs - afterMs,
  );
  if (lengthMs < 1000) throw new Failure(`too little is stored on one side of the start at ${localClock(lastMs)}`);
  log.info(`${options.service[0]} last started at ${localDate(lastMs)} ${localClock(lastMs)}`);
  return [
    await readRange({ fromMs: beforeMs - lengthMs, untilMs: beforeMs }, options),
    await readRange({ fromMs: afterMs, untilMs: afterMs + lengthMs }, options),
  ];
}

async function readSides(sides: string[], options: DiffOptions): Promise<Profile[]> {
  if (options.lastDeploy) return readAroundLastDeploy(sides, options);
  const nowMs = Date.now();
  if (sides.length === 1) return [await readFiles(sides, options, 'before'), await readFiles(sides, options, 'after')];
  return [await readSide(sides[0], options, nowMs), await readSide(sides[1], options, nowMs)];
}

function describeRegression(comparison: Comparison, { failAbove, own }: DiffOptions): string | undefined {
  const earlier = comparison.baseline.total * comparison.scale;
  const found = failAbove === undefined ? undefined : regressionOf(comparison, failAbove / 100, own);
  const share = found && earlier > 0 ? `, ${formatShare(found.change, earlier)} of the earlier total` : '';
  return found && `${found.name} grew by ${formatValue(found.change, unitOf(comparison.kind))}${share}`;
}

function warnOfFewSamples(comparison: Comparison, failAbove = USEFUL_PERCENT): void {
  const percent = 100 * resolutionOf(comparison);
  if (percent <= failAbove) return;
  log.warn(
    `there are few samples: chance alone may move a heavy function by ${percent.toFixed(1)}% of the total. Record for longer, or raise --frequency.`,
  );
}

async function diff(sides: string[], options: DiffOptions): Promise<void> {
  const { output, title, json, limit = json ? Number.POSITIVE_INFINITY : DEFAULT_ROWS, failAbove, sort } = options;
  if (!options.lastDeploy) checkSides(sides);
  if (output !== undefined) checkOutputPath(output);
  if (output === '-' && json) throw new UsageError('-o - and --json both want standard output; choose one');
  const [before, after] = await readSides(sides, options);
  if (before.kind && after.kind && before.kind !== after.kind)
    throw new UsageError(`cannot compare ${before.kind} with ${after.kind}`);
  const overlap = overlapOf(before, after);
  if (overlap?.isWhole && sides.every(rangeIn)) throw new UsageError(overlap.message);
  if (overlap) log.warn(overlap.message);

  // The gate and the file go by every frame, whatever the table leads with.
  const subject = { profile: after, before, byShare: options.normalize };
  const comparison = compareShaped(subject, shapeOf(options));
  const regression = describeRegression(comparison, options);
  if (regression) process.exitCode = REGRESSION_STATUS;
  warnOfFewSamples(comparison, failAbove);
  if (output !== undefined)
    await writeProfile(
      subject,
      output,
      {
        title,
        comparison,
        shape: shapeOf(options),
        filter: filterOf(options),
        levels: sides.every(rangeIn) ? await storedLevelsOf(subject, options) : undefined,
      },
      { isPrivate: isPrivateSource(sides) },
    );

  const shape = leadingShapeOf(options);
  const shown = shape.frames === options.frames ? comparison : compareShaped(subject, shape);
  const changes = changesOf(shown, { own: options.own }).sort((a, b) => changeBy(sort, b) - changeBy(sort, a));
  if (json) {
    const functions = changes.filter((_, rank) => rank < limit || rank >= changes.length - limit);
    const sidesJson = { before: summaryJson(comparison.baseline), after: summaryJson(summarize(comparison)) };
    process.stdout.write(
      `${JSON.stringify({ ...sidesJson, scale: comparison.scale, regression: regression ?? null, functions }, null, 2)}\n`,
    );
  } else if (output !== '-') {
    const listing = { limit, sort, notes: [...describeFilter(filterOf(options)), ...describeShape(shape)] };
    process.stdout.write(diffText(shown, changes, listing) + (shown === comparison ? '' : OWN_FRAMES_HINT));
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
      'BEFORE and AFTER: each a file, or a range of the store such as -2h..-1h or 03:10..now; or one file with two counts',
    )
    .option('-o, --output <file>', 'also write a red and blue graph (.svg, .html), two-count .folded text or a .pb.gz')
    .option('--title <text>', 'the heading of the graph')
    .option('--json', 'print JSON')
    .option(
      '-n, --limit <rows>',
      `how many functions each way, or 0 for all (default: ${DEFAULT_ROWS}, and all in JSON)`,
      parseLimit,
    )
    .addOption(new Option('--sort <weight>', 'whose change to rank by').choices(['self', 'total']).default('self'))
    .option('--last-deploy', 'compare equal times before and after the last start of the --service')
    .option('--normalize', 'scale BEFORE to the total of AFTER, to compare shares')
    .option(
      '--fail-above <percent>',
      'exit 3 if the total or a function grew by more than this share of the earlier total, and by more than chance',
      parsePercent,
    )
    .allowUnknownOption();
  defineSelectionOptions(command).action(diff);
}
