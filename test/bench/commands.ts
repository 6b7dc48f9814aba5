import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { STACKPROBE, scratch } from '../support/cli.js';
import { measureCommand, spreadOf } from './measure-command.js';

/**
 * Times each command in turn with an empty run of Node, and gives the ratio of their CPU times. `store` is the output folder
 * of a service that has run for a few windows. Every file that is read is made from it.
 */
export function benchmarkCommands({ store, node = process.execPath, runs = 5 }) {
  const [folder, stackprobe] = [scratch(), [node, STACKPROBE[1]]];
  const file = (ending) => join(folder, `profile.${ending}`);
  const ours = { version: ['--version'], record: ['record', '-o', file('svg'), '--', 'true'] };
  const peers = {};
  if (store) {
    const stored = ['--output-dir', store];
    Object.assign(ours, { status: ['status', ...stored], top: ['top', ...stored], explain: ['explain', ...stored] });
    for (const ending of ['svg', 'html', 'folded', 'pb.gz'])
      ours[`render to .${ending}`] = ['render', ...stored, '-o', file(ending)];
    for (const ending of ['folded', 'pb.gz']) ours[`top of .${ending}`] = ['top', '--frames', 'all', file(ending)];
    ours['diff of two .folded'] = ['diff', file('folded'), file('folded'), '-o', file('svg')];
    // The first run builds it.
    peers['go tool pprof -top'] = [String(execFileSync('go', ['tool', '-n', 'pprof'])).trim(), '-top', file('pb.gz')];
  }
  const commands = [
    ...Object.entries(ours).map(([name, words]) => [name, [...stackprobe, ...words]]),
    ...Object.entries(peers),
  ];
  const figures = commands.map(([name, command]) => {
    const run = () => {
      const { cpuSeconds, peakMb } = measureCommand(command, undefined, name === 'status');
      // One empty run is about as short as the hundredth of a second that GNU time counts in.
      const tenEmpty = measureCommand(['sh', '-c', 'for run in 1 2 3 4 5 6 7 8 9 10; do "$0" -e 0; done', node]);
      return { cpuSeconds, timesNode: (10 * cpuSeconds) / tenEmpty.cpuSeconds, peakMb };
    };
    return [name, spreadOf(Array.from({ length: runs }, run))];
  });
  return { ...Object.fromEntries(figures), foldedMb: store && statSync(file('folded')).size / 2 ** 20 };
}
