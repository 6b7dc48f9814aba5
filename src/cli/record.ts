import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { adviceOnCuts, adviceOnNames } from '../analysis/advice.js';
import { filtered } from '../analysis/filter.js';
import { nested } from '../analysis/process-tree.js';
import { describeTrust, summarize } from '../analysis/summary.js';
import { wallTimeOf } from '../analysis/wall-time.js';
import { Failure } from '../base/errors.js';
import { log } from '../base/log.js';
import { DEFAULT_SETTINGS_FILE, loadSettings, type Settings } from '../config/settings.js';
import { KIND_NAMES, kindsOf, TYPE_NAMES, type TypeName } from '../profile/kinds.js';
import { localClock, localDate } from '../profile/local-time.js';
import type { Profile } from '../profile/profile.js';
import { formatValue, unitOf } from '../profile/units.js';
import { checkOutputPath, writeProfile } from '../writers/profile-file.js';
import { addPid, numberBetween } from './arguments.js';
import {
  checkKind,
  collect,
  defineViewOptions,
  lateNamesFor,
  shapeOf,
  type ViewOptions,
  warnOfEmptyViews,
} from './view-options.js';

interface RecordOptions extends ViewOptions {
  service?: string[];
  hideIdle?: boolean;
  type: TypeName;
  duration?: number;
  frequency?: number;
  threads?: boolean;
  tree?: boolean;
  pid?: number[];
  config?: string;
  output?: string;
  title?: string;
}

const MAX_FREQUENCY_HZ = 5000;
const MAX_DURATION_S = 7 * 24 * 3600;
const CLEAR_LINE = '\r\x1b[K';
const EMPTY_REASONS: Record<TypeName, string> = {
  oncpu: 'no sample found them on a CPU; raise --frequency, or try --type offcpu',
  offcpu: 'no thread waited; try --type oncpu',
  io: 'no thread waited for a disk; try --type offcpu',
  mem: 'too few new pages were touched to be sampled; lower mem.sample_faults',
  memleak: 'nothing was allocated and kept',
  alloc: 'nothing was allocated on a managed heap',
  tasks: 'no task was suspended',
  wall: 'no thread ran or waited',
};

function settingsFor({ type, frequency, threads, config }: RecordOptions, hasTargets: boolean): Settings {
  const settings = loadSettings(config);
  const { general, flame_name } = settings;
  for (const kind of KIND_NAMES) flame_name[kind] = kindsOf(type).includes(kind);
  if (frequency) general.sample_period = 1000 / frequency;
  if (threads) general.thread_names = true;
  // The service's whitelist is no reason to record nothing of a process asked for by name.
  if (hasTargets && config === undefined) general.whitelist_enable = false;
  return settings;
}

/** `profile` is what the filters have left of `whole`. */
function report(whole: Profile, profile: Profile, output: string, emptyReason: string): void {
  const { tree, kind, accounting } = profile;
  const measured = () => [formatValue(tree.total, unitOf(kind)), ...describeTrust(summarize(profile))].join(', ');
  const what = tree.total > 0 ? measured() : `nothing was measured: ${emptyReason}`;
  log.info(`${what}; wrote ${output === '-' ? 'standard output' : resolve(output)}`);
  for (const advice of [adviceOnCuts(whole), adviceOnNames(profile)]) if (advice) log.info(advice);
  log.debug(JSON.stringify(accounting));
}

async function recordProfile(words: string[], options: RecordOptions): Promise<void> {
  const { type, duration, pid: pids = [], title } = options;
  const nowMs = Date.now();
  const output = options.output ?? `${type}-${localDate(nowMs)}-${localClock(nowMs).replaceAll(':', '-')}.svg`;
  checkOutputPath(output);
  checkKind(options, type);
  const settings = settingsFor(options, pids.length + words.length > 0);
  const late = await lateNamesFor(settings, options);
  if (options.frequency && !kindsOf(type).includes('oncpu')) log.warn(`--frequency has no effect on ${type}`);
  // A command has the terminal to itself.
  const showsProgress = process.stderr.isTTY && words.length === 0;
  (await import('../linux/threads.js')).enlargeThreadPool();
  const { record } = await import('../agent/recording.js');

  const plan = {
    settings,
    pids,
    words,
    durationMs: duration && duration * 1000,
    keepsStdoutClear: output === '-',
    wantsLineage: options.tree,
    onStart() {
      if (words.length === 0 && !showsProgress) log.info(`recording ${type}${duration ? ` for ${duration} s` : ''}`);
    },
    onProgress(elapsedMs: number) {
      const time = `${(elapsedMs / 1000).toFixed(1)}${duration ? ` of ${duration}` : ''} s`;
      if (showsProgress)
        process.stderr.write(`${CLEAR_LINE}recording ${type}: ${time}; Ctrl-C ends it and writes the profile`);
    },
  };
  process.exitCode = await record(plan, async (parts, { emptyReason, ancestry }) => {
    if (parts.length < kindsOf(type).length) throw new Failure(`cannot record ${type}, as one of its kinds has failed`);
    const whole = type === 'wall' ? wallTimeOf(parts) : parts[0];
    if (showsProgress) process.stderr.write(CLEAR_LINE);
    const filter = { service: options.service, hideIdle: options.hideIdle };
    const profile = filtered((await late?.name(whole, log.warn)) ?? whole, filter);
    warnOfEmptyViews(profile, options);
    const { profile: shown, strays } = ancestry ? nested(profile, ancestry) : { profile, strays: 0 };
    if (strays > 0)
      log.warn(
        `${strays} processes are shown without their parents, as their pids were used twice or their start was missed`,
      );
    await writeProfile({ profile: shown }, output, { title, shape: shapeOf(options), filter }, { isPrivate: true });
    report(
      whole,
      profile,
      output,
      whole.tree.total > 0 ? 'the filters leave nothing' : (emptyReason ?? EMPTY_REASONS[type]),
    );
  }).finally((await import('../linux/exit.js')).exitEvenIfStuck);
}

export function define(command: Command): void {
  command
    .description('take one profile: of the host, of some processes, or of a command; children are followed')
    .usage('[options] [-- command...]')
    .argument('[command...]', 'run this, and profile it from its first instruction to its exit')
    .passThroughOptions()
    .addOption(new Option('--type <kind>', 'what to measure').choices(TYPE_NAMES).default('oncpu'))
    .option(
      '--duration <seconds>',
      'stop after this long (default: when the targets exit, or at Ctrl-C)',
      numberBetween(0.01, MAX_DURATION_S),
    )
    .option(
      '--frequency <hz>',
      `on-CPU samples a second on each CPU, up to ${MAX_FREQUENCY_HZ} (default: 100)`,
      numberBetween(1, MAX_FREQUENCY_HZ),
    )
    .option('--threads', 'split each process by thread name')
    .addOption(
      new Option('--tree', 'put each process under its parent, with its shortened command line').conflicts('group'),
    )
    .option('--pid <pid>', 'profile this process; may be repeated', addPid)
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .option(
      '-o, --output <file>',
      'ends in .svg, .html, .folded or .pb.gz; - prints folded text (default: KIND-TIME.svg)',
    )
    .option('--title <text>', 'the heading of the graph')
    .option('--service <name>', 'keep only this service; may be repeated', collect);
  defineViewOptions(command).action(recordProfile);
}
