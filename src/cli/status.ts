import type { Command } from 'commander';
import { Failure } from '../base/errors.js';
import { statusText } from '../status/status-text.js';
import { defineStoreOptions, type StoreOptions, settingsFor } from './source.js';

async function status(options: StoreOptions & { json?: boolean }): Promise<void> {
  if (process.platform !== 'linux') throw new Failure(`the service runs on Linux, not ${process.platform}`);
  const found = await (await import('../status/service-status.js')).statusOf(await settingsFor(options));
  process.stdout.write(options.json ? `${JSON.stringify(found, null, 2)}\n` : statusText(found));
  if (!found.capturing) process.exitCode = 1;
}

export function define(command: Command): void {
  command.description('say how the service is doing; exit 1 if it is not running or not capturing');
  defineStoreOptions(command).option('--json', 'print JSON').action(status);
}
