import { constants, statSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { adviceOnNames } from '../analysis/advice.js';
import type { Subject } from '../analysis/comparison.js';
import { filtered, matchesLabels } from '../analysis/filter.js';
import { lacksOf, mayGainLines } from '../analysis/renamed.js';
import { detailFor } from '../analysis/shape.js';
import type { Totals } from '../analysis/totals.js';
import { Failure, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { editDistance } from '../base/text.js';
import type { Settings } from '../config/settings.js';
import { LOST } from '../profile/frames.js';
import { kindsOf, TYPE_NAMES, type TypeName } from '../profile/kinds.js';
import { formatSpan, localDate } from '../profile/local-time.js';
import type { Profile, Span } from '../profile/profile.js';
import { parseRange } from '../profile/time-text.js';
import { readProfileFiles } from '../store/profile-files.js';
import {
  checkKind,
  defineFilterOptions,
  defineViewOptions,
  type FilterOptions,
  filterOf,
  lateNamesFor,
  type ViewOptions,
  warnOfEmptyViews,
} from './view-options.js';

const MAX_SUGGESTIONS = 3;

export interface StoreOptions {
  config?: string;
  outputDir?: string;
}

export interface RangeOptions {
  from?: string;
  until?: string;
}

export interface SourceOptions extends StoreOptions, RangeOptions, FilterOptions, ViewOptions {
  type?: TypeName;
  /** Some formats hold more than the view shows. */
  output?: string;
}

export function defineStoreOptions(command: Command): Command {
  return command
    .option('-c, --config <file>', 'the settings file that says where the store is')
    .option('--output-dir <dir>', 'the folder that was given to "run --output-dir"');
}

export function defineSelectionOptions(command: Command): Command {
  command.addOption(
    new Option('--type <kind>', 'the kind to read from the store (default: oncpu), or that files hold').choices(
      TYPE_NAMES,
    ),
  );
  return defineStoreOptions(defineViewOptions(defineFilterOptions(command)));
}

/** The argument and the options of a command that reads one SOURCE. */
export function defineSource(command: Command): Command {
  command
    .argument(
      '[files...]',
      'folded text, pprof, "perf script" or bpftrace output, speedscope JSON or a .cpuprofile; - is standard input; without any, the store is read',
    )
    .option('--from <time>', "such as -15m, 03:10:05.2 or 2026-03-01T03:10:00Z (default: the store's start)")
    .option('--until <time>', "such as now or -5m (default: the store's end)");
  return defineSelectionOptions(command);
}

export async function settingsFor({ config, outputDir }: StoreOptions): Promise<Settings> {
  const { loadSettings, withOutputDir } = await import('../config/settings.js');
  return withOutputDir(loadSettings(config), outputDir);
}

export function rangeOf({ from, until }: RangeOptions, nowMs: number): Span {
  const range = parseRange(from, until, nowMs);
  if (range.fromMs !== range.untilMs || !/^\d{4}-\d\d-\d\d$/.test(until?.trim() ?? '')) return range;
  throw new Failure(
    `the range is empty, as a date means the start of its day; for all of that day, end it at ${localDate(range.fromMs + 36 * 3600_000)}`,
  );
}

/** Whether others may not read the source, so that they must not read what is made of it. What is no file is the store. */
export function isPrivateSource(files: string[]): boolean {
  const isOpen = (file: string) =>
    file === '-' || (statSync(file, { throwIfNoEntry: false })?.mode ?? 0) & constants.S_IROTH;
  return files.length === 0 || !files.every(isOpen);
}

/** Gives a profile that is filtered and named, but not yet shaped. */
export function readSource(files: string[], options: SourceOptions): Promise<Profile> {
  if (files.length === 0) return readRange(rangeOf(options, Date.now()), options);
  if (options.from || options.until)
    throw new UsageError('--from and --until select from the store, so they cannot be used with files');
  return readFiles(files, options);
}

export async function readFiles(files: string[], options: SourceOptions, side?: 'before' | 'after'): Promise<Profile> {
  const whole = await readProfileFiles(files, options.type, detailFor(options, options.output, mayGainLines), side);
  if (whole.tree.size === 1 && !whole.span) {
    throw new Failure(
      `there are no stacks in ${files.map((file) => (file === '-' ? 'standard input' : file)).join(', ')}`,
    );
  }
  checkKind(options, whole.kind);
  const hasBuildIds = lacksOf(whole).some(({ buildId }) => buildId);
  if (options.debugDir && !hasBuildIds && lacksOf(whole).length > 0)
    log.warn('--debug-dir needs build ids, which the store and pprof have, and folded text has not');
  const late = hasBuildIds ? await lateNamesFor(await settingsFor(options), options) : undefined;
  return checked(filtered((await late?.name(whole, log.warn)) ?? whole, filterOf(options)), options);
}

export async function readRange(range: Span, options: SourceOptions): Promise<Profile> {
  const { queryStore } = await import('../store/query.js');
  const settings = await settingsFor(options);
  const { flame_dir } = settings.general;
  const kind = options.type ?? 'oncpu';
  checkKind(options, kind);
  const late = await lateNamesFor(settings, options);
  const detail = detailFor(options, options.output, late?.wantsAddresses);
  const { profile, warnings } = await queryStore(flame_dir, {
    kind,
    range,
    filter: filterOf(options),
    detail,
    names: late,
  });
  for (const warning of warnings) log.warn(warning);
  if (profile.span && profile.tree.total === 0) await suggestServices(flame_dir, profile.span, options);
  if (profile.span) return checked(profile, options);

  const { storedKinds, storedSpan } = await import('../store/extent.js');
  const stored = await storedKinds(flame_dir);
  if (kind === 'wall' && !kindsOf(kind).every((each) => stored.includes(each)))
    throw new Failure(
      `wall needs both oncpu and offcpu, which are not both in ${flame_dir}; set flame_name.offcpu = true`,
    );
  const span = await storedSpan(flame_dir, kind === 'wall' ? 'offcpu' : kind);
  if (span) throw new Failure(`no ${kind} profile could be read in that range; the store covers ${formatSpan(span)}`);
  const others = stored.filter((other) => other !== kind);
  const fix =
    others.length > 0
      ? `it has ${others.join(', ')}, which --type selects`
      : 'give folded files, or find the store with -c or --output-dir';
  throw new Failure(`there are no ${kind} profiles in ${flame_dir}; ${fix}`);
}

/** Gives the timeline of a level that was read from the store, if the output is a page. */
export async function storedLevelsOf(subject: Subject, options: SourceOptions): Promise<Totals | undefined> {
  if (!options.output?.toLowerCase().endsWith('.html')) return undefined;
  const { levelsOf } = await import('../store/timeline.js');
  return levelsOf((await settingsFor(options)).general.flame_dir, subject, filterOf(options));
}

/** Gives the nearest names for each --service that matches no service in a range of the store. */
export async function suggestServices(
  flameDir: string,
  range: Span,
  { service: asked = [] }: FilterOptions,
): Promise<void> {
  if (asked.length === 0) return;
  const [{ Catalog }, { totalsIn }] = [await import('../store/catalog.js'), await import('../store/timeline.js')];
  const { storedKinds } = await import('../store/extent.js');
  const known = new Set<string>();
  for (const kind of await storedKinds(flameDir))
    for (const { service } of (await totalsIn(await Catalog.read(flameDir, kind, range), range, 1)).series)
      known.add(service);
  known.delete(LOST);
  for (const name of asked) {
    if (known.size === 0 || [...known].some((service) => matchesLabels({ service: [name] }, { service }))) continue;
    // A name is often given without its namespace, or without the ending of its script.
    const distanceTo = (service: string) =>
      service.toLowerCase().includes(name.toLowerCase())
        ? 0
        : Math.min(...[service, ...service.split('/')].map((part) => editDistance(name, part)));
    const nearest = [...known]
      .sort((a, b) => distanceTo(a) - distanceTo(b) || a.length - b.length)
      .slice(0, MAX_SUGGESTIONS);
    log.warn(`no service is called ${name} in this range; the nearest names are ${nearest.join(', ')}`);
  }
}

function checked(profile: Profile, options: SourceOptions): Profile {
  const isFiltered = Object.values(filterOf(options)).some((value) => value !== undefined);
  if (profile.tree.total === 0) {
    log.warn(
      `no stack was selected${isFiltered ? '; names in filters must match whole, or hold a *' : ', as nothing was measured then'}`,
    );
  }
  warnOfEmptyViews(profile, options);
  const advice = profile.host && adviceOnNames(profile);
  if (advice) log.info(advice);
  return profile;
}
