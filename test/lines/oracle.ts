import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Profile } from 'pprof-format';
import { readableName } from '../../src/binary/symbols/readable-name.js';
import { scratch, stackprobe } from '../support/cli.js';
import { configFile } from '../support/recording.js';

/** Records a command as pprof, and returns the file's path. */
export async function recordPprof(command, flags = []) {
  const path = join(scratch(), 'profile.pb.gz');
  const { status, stderr } = await stackprobe([
    'record',
    '-c',
    configFile(''),
    '--frequency',
    '1000',
    ...flags,
    '-o',
    path,
    '--',
    ...command,
  ]);
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stderr, /warning/);
  return path;
}

/** Each address of one file that a profile holds, with its frames from the innermost out, and the weight of its stacks. */
export function addressesIn(path, fileName) {
  const pprof = Profile.decode(gunzipSync(readFileSync(path)));
  const text = (index) => pprof.stringTable.strings[Number(index)];
  const functions = new Map(pprof.function.map((entry) => [entry.id, entry]));
  const ids = pprof.mapping.filter(({ filename }) => basename(text(filename)) === fileName).map(({ id }) => id);
  const weights = new Map();
  for (const { locationId, value } of pprof.sample)
    for (const id of new Set(locationId)) weights.set(id, (weights.get(id) ?? 0) + Number(value[0]));
  return pprof.location
    .filter(({ mappingId }) => ids.includes(mappingId))
    .map(({ id, address, line }) => ({
      address: Number(address),
      weight: weights.get(id),
      frames: line.map(({ functionId, line: number }) => {
        const { name, filename } = functions.get(functionId);
        return { name: text(name), place: Number(number) ? `${basename(text(filename))}:${number}` : '' };
      }),
    }));
}

/** The share of the weight whose inlined functions and lines are those that llvm-addr2line gives for the file at `path`. */
export function agreement(addresses, path) {
  const input = addresses.map(({ address }) => `0x${address.toString(16)}\n`).join('');
  const output = execFileSync('llvm-addr2line', ['-i', '-f', '-a', '-e', path], {
    input,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
    stdio: 'pipe',
  });
  const expected = output.split(/^0x[0-9a-f]+\n/m).slice(1);
  let [agreed, total] = [0, 0];
  const differences = [];
  addresses.forEach(({ address, weight, frames }, index) => {
    const theirs = [...expected[index].matchAll(/^(.*)\n(.*):(\d+|\?).*$/gm)].map(([, name, file, line]) => ({
      name: readableName(name),
      place: Number(line) ? `${basename(file)}:${line}` : '',
    }));
    // The outermost is named by its symbol, of which there may be several.
    const [ours, wanted] = [frames, theirs].map((chain) =>
      chain.map(({ name, place }, at) => `${at < chain.length - 1 ? name : ''} ${place}`).join(' < '),
    );
    total += weight;
    if (ours === wanted) agreed += weight;
    else differences.push(`0x${address.toString(16)}: ${ours}\n  but ${wanted}`);
  });
  return { percent: (100 * agreed) / total, differences: differences.slice(0, 4).join('\n') };
}
