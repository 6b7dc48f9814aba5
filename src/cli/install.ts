import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { log } from '../base/log.js';
import { packageFile } from '../base/package-files.js';
import { DEFAULT_SETTINGS_FILE, loadSettings, outputFoldersOf } from '../config/settings.js';
import { makeFolder, writeAtomically } from '../store/atomic-file.js';
import { requireSystemd, systemctl, UNIT_FILE, UNIT_NAME, unitText } from './systemd-unit.js';

async function install(): Promise<void> {
  requireSystemd('install');
  if (existsSync(DEFAULT_SETTINGS_FILE)) {
    log.info(`keeping ${DEFAULT_SETTINGS_FILE}`);
  } else {
    await mkdir(dirname(DEFAULT_SETTINGS_FILE), { recursive: true });
    await copyFile(packageFile('conf/stackprobe.conf'), DEFAULT_SETTINGS_FILE, constants.COPYFILE_EXCL);
    log.info(`wrote ${DEFAULT_SETTINGS_FILE}`);
  }
  const settings = loadSettings(DEFAULT_SETTINGS_FILE);
  const { general } = settings;
  const folders = outputFoldersOf(settings);
  // The sandbox can open up only folders that exist.
  for (const folder of folders) await makeFolder(folder);
  const unit = unitText(process.execPath, packageFile('dist/cli/main.js'), folders);
  await writeAtomically(UNIT_FILE, unit, { mode: 0o644 });
  log.info(`wrote ${UNIT_FILE}`);
  systemctl('daemon-reload');
  systemctl('enable', '--quiet', UNIT_NAME);
  systemctl('restart', UNIT_NAME);
  log.info(`the service is running; its first SVGs will be under ${general.svg_dir} in ${general.period} s`);
}

export function define(command: Command): void {
  command.description('set up the systemd service and start it; existing settings are kept').action(install);
}
