import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { Failure } from '../base/errors.js';
import { packageFile } from '../base/package-files.js';
import { NEEDED_CALLS, type NeededCall } from '../linux/call-uses.js';

export const UNIT_NAME = 'stackprobe.service';
export const UNIT_FILE = `/etc/systemd/system/${UNIT_NAME}`;
export const FOLDERS_DROP_IN = `${UNIT_FILE}.d/folders.conf`;
/** Where the .deb and the .rpm put them. */
export const PACKAGED = { unit: `/usr/lib/systemd/system/${UNIT_NAME}`, root: '/usr/lib/stackprobe/' };
/** What the shipped unit may write to. */
const WRITABLE = '/var/log';
/** The unit's `CacheDirectory`, which systemd makes writable too. */
export const UNIT_CACHE_DIR = '/var/cache/stackprobe';

/** One word of a unit file, by systemd.syntax(7), with its specifiers escaped. */
function quoted(word: string): string {
  return `"${word.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n').replaceAll('%', '%%')}"`;
}

/** Lists the folders for `ReadWritePaths`: the shipped unit's own, and then those of these that are elsewhere. */
export function writablePaths(outputFolders: string[]): string[] {
  const outside = outputFolders.filter((folder) => !`${folder}/`.startsWith(`${WRITABLE}/`));
  return [WRITABLE, ...new Set(outside.map((folder) => quoted(`-${folder}`)))];
}

/** The shipped unit, made to run this script on this Node and to write to these folders. */
export function unitText(node: string, script: string, outputFolders: string[]): string {
  // Variables are expanded in the arguments of a command, but not in its path.
  const command = `${quoted(node)} ${quoted(script).split('$').join('$$')}`;
  const writable = writablePaths(outputFolders).join(' ');
  return readFileSync(packageFile(`systemd/${UNIT_NAME}`), 'utf8')
    .replaceAll('/usr/bin/env stackprobe', () => command)
    .replace(`ReadWritePaths=${WRITABLE}`, () => `ReadWritePaths=${writable}`);
}

export function requireSystemd(command: string): void {
  // The test of sd_booted(3).
  if (!existsSync('/run/systemd/system')) {
    throw new Failure(`${command} needs systemd, which is not running here; have your init system run: stackprobe run`);
  }
  if (process.getuid?.() !== 0) throw new Failure(`${command} needs root; try: sudo stackprobe ${command}`);
}

/**
 * Goes by the settings of the installed unit and its drop-ins, which do not bind `doctor` itself. Gives nothing without a
 * unit.
 */
export function callsBlockedByUnit(): NeededCall[] | undefined {
  const args = ['show', '--property=LoadState,RestrictSUIDSGID,SystemCallFilter', UNIT_NAME];
  const shown = spawnSync('systemctl', args, { encoding: 'utf8' }).stdout ?? '';
  if (!/^LoadState=loaded$/m.test(shown)) return undefined;
  const [, denies, names = ''] = /^SystemCallFilter=(~?)(.*)$/m.exec(shown) ?? [];
  const isFiltered = (call: string) => names !== '' && names.split(' ').includes(call) === Boolean(denies);
  return NEEDED_CALLS.filter(
    (call) => isFiltered(call) || (call === 'openat2' && /^RestrictSUIDSGID=yes$/m.test(shown)),
  );
}

export function systemctl(...args: string[]): void {
  const { status, error } = spawnSync('systemctl', args, { stdio: ['ignore', 2, 2] });
  if (status === 0) return;
  throw new Failure(`systemctl ${args.join(' ')} failed; ${error?.message ?? 'see: journalctl -u stackprobe'}`);
}
