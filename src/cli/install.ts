import { constants, existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { Failure } from '../base/errors.js';
import { log } from '../base/log.js';
import { packageFile } from '../base/package-files.js';
import { DEFAULT_SETTINGS_FILE, loadSettings, outputFoldersOf } from '../config/settings.js';
import { makeFolder, writeAtomically } from '../store/atomic-file.js';
import {
  FOLDERS_DROP_IN,
  PACKAGED,
  requireSystemd,
  systemctl,
  UNIT_CACHE_DIR,
  UNIT_FILE,
  UNIT_NAME,
  unitText,
  writablePaths,
} from './systemd-unit.js';

const OUR_UNIT = '# `stackprobe install` writes this unit';

async function writeUnitFile(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, text, { mode: 0o644 });
  log.info(`wrote ${path}`);
}

/** A unit in /etc would hide the package's, so what differs on this host goes in a drop-in. */
async function usePackagedUnit(folders: string[]): Promise<void> {
  if (existsSync(UNIT_FILE) && readFileSync(UNIT_FILE, 'utf8').startsWith(OUR_UNIT)) {
    await rename(UNIT_FILE, `${UNIT_FILE}.before-package`);
    log.info(
      `moved an earlier install's unit to ${UNIT_FILE}.before-package; if that came from npm, run: sudo npm uninstall -g stackprobe`,
    );
  } else if (existsSync(UNIT_FILE)) {
    log.warn(`${UNIT_FILE} is not stackprobe's own, so it stays, and hides the package's unit`);
  }
  const outside = writablePaths(folders).slice(1);
  if (outside.length === 0) await rm(FOLDERS_DROP_IN, { force: true });
  else await writeUnitFile(FOLDERS_DROP_IN, `[Service]\nReadWritePaths=${outside.join(' ')}\n`);
}

async function install(): Promise<void> {
  requireSystemd('install');
  const isPackaged = existsSync(PACKAGED.unit);
  if (isPackaged && packageFile('') !== PACKAGED.root) {
    const fix = `run "${PACKAGED.root}bin/stackprobe install", or remove the package first`;
    throw new Failure(`stackprobe is also installed as a package, whose unit this would hide; ${fix}`);
  }
  if (existsSync(DEFAULT_SETTINGS_FILE)) {
    log.info(`keeping ${DEFAULT_SETTINGS_FILE}`);
  } else {
    await mkdir(dirname(DEFAULT_SETTINGS_FILE), { recursive: true });
    await copyFile(packageFile('conf/stackprobe.conf'), DEFAULT_SETTINGS_FILE, constants.COPYFILE_EXCL);
    log.info(`wrote ${DEFAULT_SETTINGS_FILE}`);
  }
  const settings = loadSettings(DEFAULT_SETTINGS_FILE);
  const { general } = settings;
  const hasOwnCache = general.cache_mb > 0 && general.cache_dir !== UNIT_CACHE_DIR;
  const folders = [...outputFoldersOf(settings), ...(hasOwnCache ? [general.cache_dir] : [])];
  // The sandbox can open up only folders that exist.
  for (const folder of folders) await makeFolder(folder);
  if (isPackaged) await usePackagedUnit(folders);
  else await writeUnitFile(UNIT_FILE, unitText(process.execPath, packageFile('dist/cli/main.js'), folders));
  systemctl('daemon-reload');
  // The link that enables it may lead to a unit that is gone.
  systemctl('enable', '--quiet', '--force', UNIT_NAME);
  systemctl('restart', UNIT_NAME);
  log.info(`the service is running; its first SVGs will be under ${general.svg_dir} in ${general.period} s`);
}

export function define(command: Command): void {
  command.description('set up the systemd service and start it; existing settings are kept').action(install);
}
