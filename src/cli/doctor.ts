import type { Command } from 'commander';
import { Failure } from '../base/errors.js';
import { DEFAULT_SETTINGS_FILE, loadSettings } from '../config/settings.js';
import { describeBlockage } from '../linux/call-uses.js';
import { distributionTable } from './distributions.js';
import type { Finding } from './doctor-checks.js';
import { callsBlockedByUnit } from './systemd-unit.js';

async function doctor({ config, distributions }: { config?: string; distributions?: boolean }): Promise<void> {
  if (distributions) return void process.stdout.write(distributionTable());
  if (process.platform !== 'linux') throw new Failure(`profiling needs Linux, not ${process.platform}`);
  const settings = loadSettings(config);
  const { diagnose } = await import('./doctor-checks.js');
  const print = ({ status, subject, detail }: Finding) => {
    process.stdout.write(`${status.padEnd(8)} ${subject.padEnd(16)} ${detail}\n`);
    if (status === 'problem') process.exitCode = 1;
  };
  for await (const finding of diagnose(settings)) print(finding);
  const blocked = callsBlockedByUnit();
  if (blocked?.length === 0) print({ status: 'ok', subject: 'unit', detail: 'it blocks no call that is needed' });
  else if (blocked) print({ status: 'limit', subject: 'unit', detail: blocked.map(describeBlockage).join(' ') });
  // Scripts read the findings line by line.
  if (process.stdout.isTTY) process.stdout.write(`\n${distributionTable()}`);
}

export function define(command: Command): void {
  command
    .description('say what this host can and cannot do, each problem with its fix')
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .option('--distributions', "instead, list what each distribution's kernel gives, and which were run")
    .action(doctor);
}
