import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import { parseServerUrl } from './addresses.js';
import { type Group, parseLibconfig, plainValue, readLibconfig, type Setting } from './libconfig-parser.js';
import { errorAt } from './libconfig-tokens.js';
import { GROUPS, MATCHERS, outputFolders, SCHEMA, UPLOADERS } from './schema.js';
import { checkKeys } from './unknown-keys.js';

export const DEFAULT_SETTINGS_FILE = '/etc/stackprobe/stackprobe.conf';

/** Every key, under the file's own names. Paths are absolute, and a key that is off or unset is `undefined`. */
export type Settings = v.InferOutput<typeof SCHEMA>;

type KeyPath = (string | number)[];

/** The setting at a path, or the nearest one above it. */
function settingAt(root: Group, path: KeyPath): Setting {
  let setting: Setting = root;
  for (const key of path) {
    if ('members' in setting) setting = setting.members.get(String(key)) ?? setting;
    else if ('items' in setting) setting = setting.items[Number(key)] ?? setting;
  }
  return setting;
}

function refusal(root: Group, path: KeyPath, problem: string): UsageError {
  const key = path.map((part) => (typeof part === 'number' ? `[${part}]` : `.${part}`)).join('');
  return errorAt(settingAt(root, path).place, `${key.slice(1)} ${problem}`);
}

/** Nothing about a server is quoted back, since it may hold a password. */
function whatWasGiven(setting: Setting, path: KeyPath): string {
  if (!('value' in setting) || path.some((key) => /pyroscope|otlp|url|token/.test(String(key)))) return '';
  const { value } = setting;
  if (typeof value !== 'string') return `, not ${value}`;
  return value.includes('@') ? '' : `, not ${JSON.stringify(value.slice(0, 60))}`;
}

function validated(root: Group): Settings {
  // The schema takes a list for a group with no keys, which would silently ignore its contents.
  for (const [name, setting] of root.members) {
    if (Object.hasOwn(GROUPS, name) && 'items' in setting) throw refusal(root, [name], 'must be a group in { }');
  }
  const result = v.safeParse(SCHEMA, plainValue(root), { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = (issue.path ?? []).map(({ key }) => key as string | number);
  const given = issue.path?.at(-1)?.origin === 'key' ? '' : whatWasGiven(settingAt(root, path), path);
  throw refusal(root, path, `must be ${issue.message}${given}`);
}

function checkCombinations(root: Group, settings: Settings): void {
  const blank = settings.application.findIndex((entry) => MATCHERS.every((matcher) => !entry[matcher]));
  if (blank >= 0) throw refusal(root, ['application', blank], `needs at least one of ${MATCHERS.join(', ')}`);
  for (const group of UPLOADERS) {
    const { token_file, password_file, user } = settings[group];
    if (token_file && user)
      throw refusal(root, [group, 'token_file'], `cannot be used together with ${group}.user; choose one`);
    if (password_file && !user) throw refusal(root, [group, 'password_file'], `needs ${group}.user`);
  }
}

function resolvePaths({ general, application, pyroscope, otlp, http }: Settings, folder: string): void {
  http.token_file &&= resolve(folder, http.token_file);
  for (const key of ['svg_dir', 'flame_dir', 'log_dir', 'debug_dir'] as const) {
    general[key] = resolve(folder, general[key]);
  }
  for (const key of ['password_file', 'token_file', 'ca_file'] as const) {
    for (const server of [pyroscope, otlp]) server[key] &&= resolve(folder, server[key]);
  }
  for (const entry of application) entry.debug_dir &&= resolve(folder, entry.debug_dir);
}

function settingsOf(root: Group, file: string): Settings {
  checkKeys(root);
  const settings = validated(root);
  checkCombinations(root, settings);
  resolvePaths(settings, dirname(file));
  const { general, application } = settings;
  general.period = Math.ceil(general.period / general.aggregation_period) * general.aggregation_period;
  const servers = [general.pyroscope_server, ...UPLOADERS.map((group) => settings[group].url)];
  if (servers.some((url) => url && parseServerUrl(url)?.pathname.includes('@')))
    log.warn(`${file}: a server's URL has an @ in its path; in a password, write / as %2F`);
  if (general.whitelist_enable && !application.some((entry) => entry.switch === 'on')) {
    log.warn(`${file}: general.whitelist_enable is set, but no application entry is on, so nothing is profiled`);
  }
  return settings;
}

/** The settings in a piece of libconfig text. Empty text gives the defaults. */
export function parseSettings(text: string, file = 'settings'): Settings {
  return settingsOf(parseLibconfig(text, file), file);
}

/** The settings in the file; without one, those in the default file if it exists, else the defaults. */
export function loadSettings(file?: string): Settings {
  if (file === undefined && !existsSync(DEFAULT_SETTINGS_FILE)) return parseSettings('');
  const path = file ?? DEFAULT_SETTINGS_FILE;
  return settingsOf(readLibconfig(path), path);
}

/** Moves the SVGs, the store and the logs under one folder, as `--output-dir` asks. */
export function withOutputDir(settings: Settings, outputDir?: string): Settings {
  if (outputDir === undefined) return settings;
  if (outputDir === '') throw new UsageError("--output-dir needs a folder's path");
  return { ...settings, general: { ...settings.general, ...outputFolders(resolve(outputDir)) } };
}

/** Gives the folder for what debuginfod sends. The service may write only below its own folders. */
export const serviceCacheOf = ({ general }: Settings): string => resolve(general.flame_dir, 'debuginfod');

export function outputFoldersOf({ general }: Settings): string[] {
  return [general.flame_dir, general.svg_dir, general.log_dir];
}
