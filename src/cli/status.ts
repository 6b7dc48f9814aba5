import type { Command } from 'commander';
import { Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { parseSettings, type Settings, withOutputDir } from '../config/settings.js';
import { defineStoreOptions, type StoreOptions, settingsFor } from './source.js';
import { statusText } from './status/status-text.js';

/** A service goes on with its old settings after it has refused an edit, and that is when people ask. */
function settingsOrDefaults(options: StoreOptions): Promise<Settings> {
  return settingsFor(options).catch((error: unknown) => {
    if (options.config) throw error;
    log.warn(`${messageOf(error)}; looking in the usual folders`);
    return withOutputDir(parseSettings(''), options.outputDir);
  });
}

async function status(options: StoreOptions & { json?: boolean }): Promise<void> {
  if (process.platform !== 'linux') throw new Failure(`the service runs on Linux, not ${process.platform}`);
  const found = await (await import('./status/service-status.js')).statusOf(await settingsOrDefaults(options));
  process.stdout.write(options.json ? `${JSON.stringify(found, null, 2)}\n` : statusText(found));
  if (!found.capturing) process.exitCode = 1;
}

export function define(command: Command): void {
  command.description('say how the service is doing; exit 1 if it is not running or not capturing');
  defineStoreOptions(command).option('--json', 'print JSON').action(status);
}
