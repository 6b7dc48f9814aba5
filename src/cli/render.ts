import { resolve } from 'node:path';
import type { Command } from 'commander';
import { log } from '../base/log.js';
import { checkOutputPath, printProfile, writeProfile } from '../writers/profile-file.js';
import { defineSource, isPrivateSource, readSource, type SourceOptions, storedLevelsOf } from './source.js';
import { filterOf, shapeOf } from './view-options.js';

const DEFAULT_OUTPUT = 'flamegraph.svg';

async function render(files: string[], options: SourceOptions & { title?: string }): Promise<void> {
  const { output = process.stdout.isTTY ? DEFAULT_OUTPUT : undefined, title } = options;
  const view = { title, shape: shapeOf(options), filter: filterOf(options) };
  if (output === undefined) return printProfile({ profile: await readSource(files, options) }, '.svg', view);
  checkOutputPath(output);
  const subject = { profile: await readSource(files, options) };
  const levels = files.length === 0 ? await storedLevelsOf(subject, options) : undefined;
  await writeProfile(subject, output, { ...view, levels }, { isPrivate: isPrivateSource(files) });
  if (output !== '-') log.info(`wrote ${resolve(output)}`);
}

export function define(command: Command): void {
  command
    .description('merge stored or foreign profiles into one flame graph or file')
    .option(
      '-o, --output <file>',
      `ends in .svg, .html, .folded or .pb.gz; - prints folded text (default: an SVG, to ${DEFAULT_OUTPUT} or to a pipe)`,
    )
    .option('--title <text>', 'the heading of the graph');
  defineSource(command).action(render);
}
