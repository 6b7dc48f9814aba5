import type { Command } from 'commander';
import { readFoldedFile } from '../formats/folded-file.js';
import { emptyProfile } from '../profile/profile.js';
import { checkOutputPath, writeProfile } from '../writers/profile-file.js';

export function define(command: Command): void {
  command
    .description('merge profiles into one flame graph or file')
    .argument('<files...>', 'folded text, plain or gzip; - for standard input')
    .option('-o, --output <file>', 'ends in .svg, .folded or .pb.gz; - prints folded text', 'flamegraph.svg')
    .option('--title <text>', 'the heading of the graph')
    .action(async (files: string[], { output, title }: { output: string; title?: string }) => {
      checkOutputPath(output);
      const profile = emptyProfile();
      for (const file of files) await readFoldedFile(file, profile.tree);
      await writeProfile(profile, output, { title });
    });
}
