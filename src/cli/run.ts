import type { Command } from 'commander';
import { UsageError } from '../base/errors.js';
import { parseServerUrl } from '../config/addresses.js';
import { DEFAULT_OUTPUT_DIR } from '../config/schema.js';
import { DEFAULT_SETTINGS_FILE, loadSettings, type Settings, withOutputDir } from '../config/settings.js';

import { addPid } from './arguments.js';

interface RunOptions {
  config?: string;
  pid?: number[];
  outputDir?: string;
  pyroscope?: string;
}

function settingsFor({ config, outputDir, pyroscope }: RunOptions): Settings {
  const settings = withOutputDir(loadSettings(config), outputDir);
  if (pyroscope === undefined) return settings;
  if (!parseServerUrl(pyroscope)) throw new UsageError('--pyroscope must be host:port, or an http:// or https:// URL');
  return { ...settings, pyroscope: { ...settings.pyroscope, url: pyroscope } };
}

async function run(options: RunOptions): Promise<void> {
  (await import('../agent/footprint.js')).keepFootprintSmall();
  const { Service } = await import('../agent/service.js');
  const service = new Service({ readSettings: () => settingsFor(options), pids: options.pid ?? [] });
  process.on('SIGHUP', () => service.reload());
  process.on('SIGTERM', () => service.stop());
  // A second Ctrl-C ends the process at once.
  process.once('SIGINT', () => service.stop());
  // A log on a full disk, or a closed terminal, is no reason to stop profiling.
  process.stderr.on('error', () => {});
  const { exitEvenIfStuck } = await import('../linux/exit.js');
  await service.run().finally(exitEvenIfStuck);
}

export function define(command: Command): void {
  command
    .description('profile continuously, to disk and to Pyroscope; SIGHUP reloads the settings')
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .option('--pid <pid>', 'profile only this process and its children; may be repeated', addPid)
    .option('--output-dir <dir>', `write the SVGs, the store and the logs here, instead of ${DEFAULT_OUTPUT_DIR}`)
    .option('--pyroscope <url>', 'upload to this server, one labelled series for each service')
    .action(run);
}
