#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { codeOf, Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { packageFile } from '../base/package-files.js';

interface CommandModule {
  /** Declares the command's description, arguments and action. */
  define(command: Command): void;
}

/** Only the command that runs is loaded, so that the others cost it no time or memory. */
const COMMANDS: Record<string, () => Promise<CommandModule>> = {
  run: () => import('./run.js'),
  record: () => import('./record.js'),
  render: () => import('./render.js'),
  top: () => import('./top.js'),
  diff: () => import('./diff.js'),
  explain: () => import('./explain.js'),
  serve: () => import('./serve.js'),
  config: () => import('./config.js'),
  doctor: () => import('./doctor.js'),
  install: () => import('./install.js'),
  uninstall: () => import('./uninstall.js'),
};

async function main(): Promise<void> {
  const { version, description } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as {
    version: string;
    description: string;
  };
  const program = new Command('stackprobe').description(description).version(version).exitOverride();
  program.enablePositionalOptions();
  const wanted = process.argv[2];
  for (const name of Object.hasOwn(COMMANDS, wanted) ? [wanted] : Object.keys(COMMANDS)) {
    (await COMMANDS[name]()).define(program.command(name));
  }
  await program.parseAsync();
}

function exitStatusOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  log.error(messageOf(error));
  if (error instanceof Failure) return error.exitStatus;
  if (process.env.STACKPROBE_DEBUG) console.error(error);
  return 1;
}

// A reader such as `head` may close the pipe early; that is its choice, not our failure.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : exitStatusOf(error)));

main().catch((error: unknown) => {
  process.exitCode = exitStatusOf(error);
});
