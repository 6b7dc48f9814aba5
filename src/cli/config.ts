import type { Command } from 'commander';
import { maskedUrl } from '../config/addresses.js';
import { DEFAULT_SETTINGS_FILE, loadSettings } from '../config/settings.js';

function shown(key: string, value: unknown): unknown {
  if (key === 'debuginfod_urls') return (value as string[]).map(maskedUrl);
  const isServer = key === 'url' || key === 'pyroscope_server';
  return isServer && typeof value === 'string' ? maskedUrl(value) : (value ?? null);
}

export function define(command: Command): void {
  command
    .description('check the settings, then print the effective ones as JSON, with secrets masked')
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .option('-q, --quiet', 'only check')
    .action(({ config, quiet }: { config?: string; quiet?: boolean }) => {
      const settings = loadSettings(config);
      if (!quiet) process.stdout.write(`${JSON.stringify(settings, shown, 2)}\n`);
    });
}
