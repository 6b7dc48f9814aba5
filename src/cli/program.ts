import { Command } from 'commander';
import { packageManifest } from '../base/package-files.js';

interface CommandModule {
  /** Declares the command's description, arguments and action. */
  define(command: Command): void;
}

/** Only the command that runs is loaded, so that the others cost it no time or memory. The build bundles each by itself. */
const COMMANDS: Record<string, () => Promise<CommandModule>> = {
  run: () => import('./run.js'),
  record: () => import('./record.js'),
  render: () => import('./render.js'),
  top: () => import('./top.js'),
  diff: () => import('./diff.js'),
  explain: () => import('./explain.js'),
  serve: () => import('./serve.js'),
  status: () => import('./status.js'),
  config: () => import('./config.js'),
  doctor: () => import('./doctor.js'),
  install: () => import('./install.js'),
  uninstall: () => import('./uninstall.js'),
};

const QUERIES = ['render', 'top', 'diff', 'explain'];

/** Gives a program that has the one command that is wanted, or else all commands. */
export async function programFor(wanted = ''): Promise<Command> {
  const { version, description } = packageManifest();
  const program = new Command('stackprobe').description(description).version(version).exitOverride();
  program.enablePositionalOptions();
  if (wanted === '--version' || wanted === '-V') return program;
  if (QUERIES.includes(wanted))
    program.hook('preAction', async () => (await import('../base/v8-flags.js')).tuneForQueries());
  for (const name of Object.hasOwn(COMMANDS, wanted) ? [wanted] : Object.keys(COMMANDS)) {
    (await COMMANDS[name]()).define(program.command(name));
  }
  return program;
}
