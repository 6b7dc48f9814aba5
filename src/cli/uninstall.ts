import { existsSync, rmSync } from 'node:fs';
import type { Command } from 'commander';
import { log } from '../base/log.js';
import { PACKAGED, requireSystemd, systemctl, UNIT_CACHE_DIR, UNIT_FILE, UNIT_NAME } from './systemd-unit.js';

function uninstall(): void {
  requireSystemd('uninstall');
  const isPackaged = existsSync(PACKAGED.unit);
  if (!existsSync(UNIT_FILE) && !isPackaged) {
    log.info(`there is no ${UNIT_FILE}, so there is nothing to remove`);
    return;
  }
  systemctl('disable', '--quiet', '--now', UNIT_NAME);
  rmSync(UNIT_FILE, { force: true });
  rmSync(UNIT_CACHE_DIR, { recursive: true, force: true });
  systemctl('daemon-reload');
  log.info(`${isPackaged ? 'stopped and disabled' : 'removed'} the service; the settings and the profiles are kept`);
}

export function define(command: Command): void {
  command.description('stop and remove the systemd service; settings and profiles are kept').action(uninstall);
}
