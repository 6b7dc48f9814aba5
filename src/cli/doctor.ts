import type { Command } from 'commander';
import { Failure } from '../base/errors.js';
import { DEFAULT_SETTINGS_FILE, loadSettings } from '../config/settings.js';

async function doctor({ config }: { config?: string }): Promise<void> {
  if (process.platform !== 'linux') throw new Failure(`profiling needs Linux, not ${process.platform}`);
  const settings = loadSettings(config);
  const { diagnose } = await import('../capture/diagnosis.js');
  for await (const { status, subject, detail } of diagnose(settings)) {
    process.stdout.write(`${status.padEnd(8)} ${subject.padEnd(16)} ${detail}\n`);
    if (status === 'problem') process.exitCode = 1;
  }
}

export function define(command: Command): void {
  command
    .description('say what this host can and cannot do, each problem with its fix')
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .action(doctor);
}
