import { hostname, release } from 'node:os';
import { type Command, Option } from 'commander';
import { Failure } from '../base/errors.js';
import { packageManifest } from '../base/package-files.js';
import { DEFAULT_SETTINGS_FILE, loadSettings } from '../config/settings.js';
import { describeBlockage } from '../linux/call-uses.js';
import { distributionTable } from './distributions.js';
import type { Finding } from './doctor-checks.js';
import { callsBlockedByUnit } from './systemd-unit.js';

interface DoctorOptions {
  config?: string;
  distributions?: boolean;
  json?: boolean;
}

async function doctor({ config, distributions, json }: DoctorOptions): Promise<void> {
  if (distributions) return void process.stdout.write(distributionTable());
  if (process.platform !== 'linux') throw new Failure(`profiling needs Linux, not ${process.platform}`);
  const settings = loadSettings(config);
  const { diagnose } = await import('./doctor-checks.js');
  const checks: Finding[] = [];
  const print = ({ status, subject, detail }: Finding) => {
    checks.push({ status, subject, detail });
    if (!json) process.stdout.write(`${status.padEnd(8)} ${subject.padEnd(16)} ${detail}\n`);
    if (status === 'problem') process.exitCode = 1;
  };
  for await (const finding of diagnose(settings)) print(finding);
  const blocked = callsBlockedByUnit();
  if (blocked?.length === 0) print({ status: 'ok', subject: 'unit', detail: 'it blocks no call that is needed' });
  else if (blocked) print({ status: 'limit', subject: 'unit', detail: blocked.map(describeBlockage).join(' ') });
  const host = { version: packageManifest().version, host: hostname(), kernel: release(), arch: process.arch };
  if (json) process.stdout.write(`${JSON.stringify({ ok: !process.exitCode, ...host, checks }, null, 2)}\n`);
  // Scripts read the findings line by line.
  else if (process.stdout.isTTY) process.stdout.write(`\n${distributionTable()}`);
}

export function define(command: Command): void {
  command
    .description('say what this host can and cannot do, each problem with its fix')
    .option('-c, --config <file>', `the settings file (default: ${DEFAULT_SETTINGS_FILE}, if it exists)`)
    .option('--distributions', "instead, list what each distribution's kernel gives, and which were run")
    .addOption(new Option('--json', 'print JSON').conflicts('distributions'))
    .action(doctor);
}
