import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { foldedChunks } from '../../src/formats/folded-writer.js';
import { STACKPROBE, scratch } from '../support/cli.js';
import { generatedProfile, seededRandom } from './generated-profiles.js';
import { measureCommand, spreadOf } from './measure-command.js';

function writeStacks(path, stacks, seed, shuffled) {
  const random = seededRandom(seed);
  const { tree } = generatedProfile(stacks, undefined, random);
  const pieces = [...foldedChunks(tree)];
  const shuffledText = () =>
    pieces
      .flatMap((piece) => String(piece).split(/(?<=\n)/))
      .map((line) => [random(), line])
      .sort(([a], [b]) => a - b)
      .map(([, line]) => line)
      .join('');
  writeFileSync(path, shuffled ? shuffledText() : Buffer.concat(pieces));
  return tree;
}

/** Compares two files of this many stacks, as does the difffolded.pl that lies beside flamegraph.pl. */
export function benchmarkDiff({ flamegraphPl, stacks = 1_000_000, runs = 5 } = {}) {
  const folder = scratch();
  const [before, after, svg] = ['before.folded', 'after.folded', 'diff.svg'].map((name) => join(folder, name));
  for (const [index, path] of [before, after].entries()) writeStacks(path, stacks, index + 1);
  const ours = [...STACKPROBE, 'diff', before, after, '-o', svg];
  const theirs = [
    'sh',
    '-c',
    'perl "$(dirname "$0")/difffolded.pl" "$1" "$2" | perl "$0"',
    flamegraphPl,
    before,
    after,
  ];
  const measure = (command) => spreadOf(Array.from({ length: runs }, () => measureCommand(command)));
  return { stackprobe: measure(ours), flamegraphPl: flamegraphPl && measure(theirs) };
}

/** Renders folded text to SVG, in turns with flamegraph.pl when given its path. Lines are sorted, as tools write them, or shuffled. */
export function benchmarkRender({ flamegraphPl, stacks = 100_000, runs = 5, shuffled = false } = {}) {
  const folder = scratch();
  const [input, ours, theirs] = ['stacks.folded', 'ours.svg', 'theirs.svg'].map((name) => join(folder, name));
  const tree = writeStacks(input, stacks, 1, shuffled);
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
