import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { STACKPROBE, scratch } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { generatedProfile, seededRandom } from './generated-profiles.js';
import { measureCommand, spreadOf } from './measure-command.js';

/** Renders folded text to SVG, in turns with flamegraph.pl when given its path. Lines are sorted, as tools write them, or shuffled. */
export function benchmarkRender({ flamegraphPl, stacks = 100_000, runs = 5, shuffled = false } = {}) {
  const folder = scratch();
  const [input, ours, theirs] = ['stacks.folded', 'ours.svg', 'theirs.svg'].map((name) => join(folder, name));
  const random = seededRandom(1);
  const { tree } = generatedProfile(stacks, undefined, random);
  const lines = encodeFolded(tree).toString().trimEnd().split('\n');
  const ordered = lines.map((line, index) => [shuffled ? random() : index, line]).sort((a, b) => a[0] - b[0]);
  writeFileSync(input, ordered.map(([, line]) => `${line}\n`).join(''));

  const measured = { stackprobe: [], flamegraphPl: [] };
  for (let run = 0; run < runs; run++) {
    measured.stackprobe.push(measureCommand([...STACKPROBE, 'render', input, '-o', ours]));
    if (flamegraphPl) measured.flamegraphPl.push(measureCommand(['perl', flamegraphPl, input], theirs));
  }
  const megabytes = (path) => Number((statSync(path).size / 2 ** 20).toFixed(1));
  return {
    input: { stacks, frames: tree.size, shuffled, mb: megabytes(input) },
    stackprobe: { ...spreadOf(measured.stackprobe), svgMb: megabytes(ours) },
    flamegraphPl: flamegraphPl && { ...spreadOf(measured.flamegraphPl), svgMb: megabytes(theirs) },
  };
}
