import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import * as v from 'valibot';
import { messageOf } from '../base/errors.js';
import { debuginfodWords, isDebuginfodUrl, parseListenAddress, parseServerUrl } from './addresses.js';

export const DEFAULT_OUTPUT_DIR = '/var/log/stackprobe';
export const MATCHERS = ['comm', 'cmdline', 'namespace', 'pod', 'container'] as const;
const HOURLY = '0 * * * *';
/** Pyroscope takes 30 labels a series; the rest are stackprobe's and the server's own. */
const MAX_LABELS = 16;

export function outputFolders(outputDir: string): { svg_dir: string; flame_dir: string; log_dir: string } {
  return {
    svg_dir: join(outputDir, 'stacktrace'),
    flame_dir: join(outputDir, 'flamegraph'),
    log_dir: join(outputDir, 'logs'),
  };
}

// Each message completes "KEY must be …".

function number(fallback: number, message: string, allowed: (value: number) => boolean) {
  return v.optional(v.pipe(v.number(message), v.check(allowed, message)), fallback);
}

function whole(fallback: number, min: number, max: number, unit: string) {
  const message = `a whole number of ${unit} from ${min} to ${max}`;
  return number(fallback, message, (value) => Number.isInteger(value) && value >= min && value <= max);
}

function capacity(min: number, max: number, unit: string) {
  const message = `a whole number of ${unit} from ${min} to ${max}, or 0 to size the maps from the CPU count`;
  return number(0, message, (value) => Number.isInteger(value) && (value === 0 || (value >= min && value <= max)));
}

function flag(fallback: boolean) {
  return v.optional(v.boolean('true or false, without quotes'), fallback);
}

function choice<const T extends readonly [string, ...string[]]>(options: T) {
  const message = options.map((option) => `"${option}"`).join(' or ');
  return v.optional(v.pipe(v.string(message), v.toLowerCase(), v.picklist(options, message)), options[0]);
}

const isOneLine = (value: string): boolean => !/\p{Cc}/u.test(value);
const unsetIfEmpty = v.transform((value: string) => value || undefined);

/** A string that is unset when it is missing or empty. */
function text(message: string, allowed: (value: string) => boolean = isOneLine) {
  const check = v.check((value: string) => value === '' || allowed(value), message);
  return v.optional(v.pipe(v.string(message), check, unsetIfEmpty), '');
}

function folder(fallback: string) {
  const message = "a folder's path in double quotes";
  const orFallback = v.transform((value: string) => value || fallback);
  return v.optional(v.pipe(v.string(message), v.check(isOneLine, message), orFallback), fallback);
}

function group<const T extends v.ObjectEntries>(entries: T) {
  return v.object(entries, 'a group of settings in { }');
}

function patternProblem(pattern: string): string | undefined {
  if (!isOneLine(pattern)) return 'it holds a control character; write \\\\b for \\b';
  try {
    new RegExp(pattern);
    return undefined;
  } catch (error) {
    return messageOf(error).replace(/^.*: /, '').toLowerCase();
  }
}

const pattern = v.optional(
  v.pipe(
    v.string('a regular expression in double quotes'),
    v.check(
      (value) => patternProblem(value) === undefined,
      ({ input }) => `a regular expression (${patternProblem(input)})`,
    ),
    unsetIfEmpty,
  ),
  '',
);

/** node-cron is loaded only to check a schedule that is not the default. */
function isSchedule(value: string): boolean {
  return (
    value === HOURLY || (createRequire(import.meta.url)('node-cron') as typeof import('node-cron')).validate(value)
  );
}

const URLS = 'http://, https:// or file:// URLs: in one string with spaces between them, or in [ ]';
const CRON = `a cron expression such as "${HOURLY}"`;
const file = text("a file's path in double quotes");
const server = text('"host:port" or an http:// or https:// URL without a query', (value) => !!parseServerUrl(value));
const listen = v.pipe(
  text('"HOST:PORT", such as "127.0.0.1:9464", or "off"', (value) => value === 'off' || !!parseListenAddress(value)),
  v.transform((value) => (value === 'off' ? undefined : value)),
);
const LABEL_VALUE = 'text of 1 to 1024 characters in double quotes, without a comma, a brace or a line break';
const folders = outputFolders(DEFAULT_OUTPUT_DIR);

/** What each uploader's group has beside its `url`. */
function serverKeys(labelName: RegExp, labelCharacters: string) {
  return {
    labels: v.optional(
      v.pipe(
        v.custom<object>((value) => !Array.isArray(value), 'a group such as { env = "prod"; }'),
        v.record(
          v.pipe(v.string(), v.regex(labelName, `named with ${labelCharacters} alone`)),
          v.pipe(v.string(LABEL_VALUE), v.regex(/^[^,{}\p{Cc}]{1,1024}$/u, LABEL_VALUE)),
          'a group such as { env = "prod"; }',
        ),
        v.maxEntries(MAX_LABELS, `a group of at most ${MAX_LABELS} labels`),
      ),
      () => ({}),
    ),
    tenant: text("up to 150 letters, digits and !-_.*'() in double quotes", (value) =>
      /^[\w!.*'()-]{1,150}$/.test(value),
    ),
    user: text('a name in double quotes, without a colon', (value) => isOneLine(value) && !value.includes(':')),
    password_file: file,
    token_file: file,
    ca_file: file,
    spool_mb: whole(256, 1, 65536, 'megabytes'),
  };
}

export const UPLOADERS = ['pyroscope', 'otlp'] as const;
export type UploaderName = (typeof UPLOADERS)[number];

export const GROUPS = {
  general: group({
    sample_period: whole(10, 10, 1000, 'milliseconds'),
    aggregation_period: whole(30, 1, 600, 'seconds'),
    period: whole(180, 1, 600, 'seconds'),
    svg_dir: folder(folders.svg_dir),
    flame_dir: folder(folders.flame_dir),
    log_dir: folder(folders.log_dir),
    debug_dir: folder('/usr/lib/debug'),
    debuginfod_urls: v.optional(
      v.pipe(
        v.union([v.string(), v.array(v.string())], URLS),
        v.transform((value) => [value].flat().flatMap(debuginfodWords)),
        v.check((urls) => urls.every(isDebuginfodUrl), URLS),
      ),
      // The variable is other tools' too, so what is wrong in it is no error of ours.
      () => debuginfodWords(process.env.DEBUGINFOD_URLS ?? '').filter(isDebuginfodUrl),
    ),
    debuginfod_cache_mb: whole(1024, 1, 1048576, 'megabytes'),
    whitelist_enable: flag(false),
    multi_instance: flag(false),
    thread_names: flag(false),
    kernel_stack: flag(true),
    user_stack: flag(true),
    native_stack: flag(true),
    kernel_threads: flag(false),
    max_depth: whole(1024, 1, 1024, 'frames'),
    unwind: choice(['auto', 'kernel']),
    max_stacks: capacity(16, 4194304, 'stacks'),
    max_processes: capacity(16, 4194304, 'processes'),
    max_threads: capacity(16, 4194304, 'threads'),
    cpu_budget_percent: number(
      // 1% of the machine, with a floor that a small host's busiest minute stays under. Most work is on one
      // thread, which must be left time to keep up.
      Math.min(Math.max(10, availableParallelism()), 50),
      'a percentage of one core from 0 (no budget) to 10000',
      (value) => value >= 0 && value <= 10000,
    ),
    cache_dir: folder(process.env.STACKPROBE_CACHE_DIR || '/var/cache/stackprobe'),
    cache_mb: whole(256, 0, 65536, 'megabytes'),
    symbol_cache_mb: whole(16, 1, 4096, 'megabytes'),
    target_memory_mb: whole(256, 1, 4096, 'megabytes'),
    pyroscope_server: server,
  }),
  flame_name: group({
    oncpu: flag(true),
    offcpu: flag(false),
    io: flag(false),
    mem: flag(false),
    memleak: flag(false),
    alloc: flag(false),
    tasks: flag(false),
  }),
  offcpu: group({ long_wait_ms: whole(10, 0, 3_600_000, 'milliseconds') }),
  mem: group({ sample_faults: whole(64, 1, 1048576, 'page faults') }),
  alloc: group({ max_probes_per_second: whole(1000, 0, 1000000000, 'hits') }),
  memleak: group({
    sample_bytes: whole(65536, 0, 1073741824, 'bytes'),
    max_calls_per_second: whole(200000, 0, 1000000000, 'calls'),
  }),
  pyroscope: group({
    url: server,
    format: choice(['folded', 'pprof']),
    ...serverKeys(/^[a-zA-Z]\w{0,127}$/, 'letters, digits and _'),
  }),
  otlp: group({ url: server, ...serverKeys(/^[a-zA-Z][\w*-]{0,127}$/, 'letters, digits, _, - and *') }),
  retention: group({
    days: whole(7, 1, 3650, 'days'),
    max_mb: whole(4096, 1, 16777216, 'megabytes'),
    schedule: v.optional(
      v.pipe(
        v.string(CRON),
        v.transform((value) => (/^@?hourly$/.test(value) ? HOURLY : value)),
        v.check(isSchedule, CRON),
      ),
      HOURLY,
    ),
  }),
  http: group({ listen, token_file: file }),
  metrics: group({ listen }),
};

export const APPLICATION = group({
  comm: pattern,
  cmdline: pattern,
  namespace: pattern,
  pod: pattern,
  container: pattern,
  debug_dir: text("a folder's path in double quotes"),
  service: text('a name of up to 253 characters in double quotes', (value) => isOneLine(value) && value.length <= 253),
  switch: choice(['on', 'off']),
});

export const SCHEMA = v.object({
  general: v.optional(GROUPS.general, {}),
  flame_name: v.optional(GROUPS.flame_name, {}),
  application: v.optional(v.array(APPLICATION, 'a list of groups: ( { comm = "redis"; }, … )'), () => []),
  offcpu: v.optional(GROUPS.offcpu, {}),
  mem: v.optional(GROUPS.mem, {}),
  memleak: v.optional(GROUPS.memleak, {}),
  alloc: v.optional(GROUPS.alloc, {}),
  pyroscope: v.optional(GROUPS.pyroscope, {}),
  otlp: v.optional(GROUPS.otlp, {}),
  retention: v.optional(GROUPS.retention, {}),
  http: v.optional(GROUPS.http, {}),
  metrics: v.optional(GROUPS.metrics, {}),
});
