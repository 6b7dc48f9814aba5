import { type Command, Option } from 'commander';
import { Failure, UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { type Filter, filtered } from '../profile/analysis/filter.js';
import { KIND_NAMES, type KindName } from '../profile/kinds.js';
import { formatSpan } from '../profile/local-time.js';
import type { Profile, Span } from '../profile/profile.js';
import { parseRange } from '../profile/time-text.js';
import { readProfileFiles } from '../store/profile-files.js';
import { addPid } from './arguments.js';

export interface StoreOptions {
  config?: string;
  outputDir?: string;
}

export interface SourceOptions extends StoreOptions, Omit<Filter, 'pids'> {
  type?: KindName;
  from?: string;
  until?: string;
  pid?: number[];
}

export function defineStoreOptions(command: Command): Command {
  return command
    .option('-c, --config <file>', 'the settings file that says where the store is')
    .option('--output-dir <dir>', 'the folder that was given to "run --output-dir"');
}

export function defineSelectionOptions(command: Command): Command {
  command
    .addOption(
      new Option('--type <kind>', 'the kind to read from the store (default: oncpu), or that files hold').choices(
        KIND_NAMES,
      ),
    )
    .option('--namespace <name>', 'only this Kubernetes namespace; in any name, * stands for anything')
    .option('--pod <name>', 'only this Pod')
    .option('--container <name>', 'only this container')
    .option('--comm <name>', 'only processes of this name')
    .option('--pid <pid>', 'only this process; may be repeated', addPid)
    .option('--hide-idle', 'leave out the offcpu waits of threads that had nothing to do');
  return defineStoreOptions(command);
}

/** The argument and the options of a command that reads one SOURCE. */
export function defineSource(command: Command): Command {
  command
    .argument('[files...]', 'folded text, plain or gzip, or - for standard input; without any, the store is read')
    .option('--from <time>', "such as -15m, 03:10 or 2026-03-01T03:10:00Z (default: the store's start)")
    .option('--until <time>', "such as now or -5m (default: the store's end)");
  return defineSelectionOptions(command);
}

export function readSource(files: string[], options: SourceOptions): Promise<Profile> {
  if (files.length === 0) return readRange(parseRange(options.from, options.until, Date.now()), options);
  if (options.from || options.until)
    throw new UsageError('--from and --until select from the store, so they cannot be used with files');
  return readFiles(files, options);
}

function filterOf({ namespace, pod, container, comm, pid, hideIdle }: SourceOptions, kind?: KindName): Filter {
  if (hideIdle && kind !== 'offcpu') throw new UsageError('--hide-idle needs --type offcpu');
  return { namespace, pod, container, comm, pids: pid, hideIdle };
}

export async function readFiles(files: string[], options: SourceOptions): Promise<Profile> {
  const whole = await readProfileFiles(files, options.type);
  if (whole.tree.size === 1 && !whole.span) {
    throw new Failure(
      `there are no stacks in ${files.map((file) => (file === '-' ? 'standard input' : file)).join(', ')}`,
    );
  }
  return warnIfEmpty(filtered(whole, filterOf(options, whole.kind)));
}

export async function readRange(range: Span, options: SourceOptions): Promise<Profile> {
  const { loadSettings, withOutputDir } = await import('../config/settings.js');
  const { queryStore } = await import('../store/query.js');
  const { flame_dir } = withOutputDir(loadSettings(options.config), options.outputDir).general;
  const kind = options.type ?? 'oncpu';
  const { profile, warnings } = await queryStore(flame_dir, { kind, range, filter: filterOf(options, kind) });
  for (const warning of warnings) log.warn(warning);
  if (profile.span) return warnIfEmpty(profile);

  const { storedKinds, storedSpan } = await import('../store/extent.js');
  const span = await storedSpan(flame_dir, kind);
  if (span) throw new Failure(`no ${kind} profile could be read in that range; the store covers ${formatSpan(span)}`);
  const others = (await storedKinds(flame_dir)).filter((other) => other !== kind);
  const fix =
    others.length > 0
      ? `it has ${others.join(', ')}, which --type selects`
      : 'give folded files, or find the store with -c or --output-dir';
  throw new Failure(`there are no ${kind} profiles in ${flame_dir}; ${fix}`);
}

function warnIfEmpty(profile: Profile): Profile {
  if (profile.tree.total === 0) log.warn('no stack was selected; names in filters must match whole, or hold a *');
  return profile;
}
