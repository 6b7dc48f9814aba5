import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { FoldedReader } from '../../src/formats/folded-reader.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { processFrames } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';
import { scratch } from './cli.js';

export const WEB = { pid: 10, comm: 'nginx', service: 'shop/web', namespace: 'shop', pod: 'web-0', container: 'web' };
export const DB = { pid: 20, comm: 'postgres', service: 'postgresql' };

/** An aggregation from rows of `[process, 'a;b', weight, waits]`. */
export function aggregation(kind, fromMs, lengthMs, rows) {
  const profile = { ...emptyProfile(kind), host: 'test-host', span: { fromMs, untilMs: fromMs + lengthMs } };
  for (const [labels, stack, weight, waits] of rows) {
    if (labels && !profile.processes.includes(labels)) profile.processes.push(labels);
    profile.tree.add(profile.tree.path([...(labels ? processFrames(labels) : []), ...stack.split(';')]), weight, waits);
  }
  return profile;
}

/** Settings whose folders lie in a new scratch folder, which is `dir`. */
export function scratchSettings(text = '', dir = scratch()) {
  return { ...withOutputDir(parseSettings(text), dir), dir };
}

export function filesUnder(folder, ending = '') {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries
    .flatMap((entry) => (entry.isFile() && entry.name.endsWith(ending) ? join(entry.parentPath, entry.name) : []))
    .sort();
}

export function foldedTotal(text) {
  return text.split('\n').reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' ') + 1)), 0);
}

/** What `zcat` of every `.folded.gz` under the folder adds up to. */
export function storedTotal(folder) {
  return filesUnder(folder, '.folded.gz').reduce(
    (sum, path) => sum + foldedTotal(gunzipSync(readFileSync(path)).toString()),
    0,
  );
}

export function svgTotal(path) {
  return Number(/ data-total="([^"]*)"/.exec(readFileSync(path, 'utf8'))[1]);
}

export function parseFolded(text, sourceName = 'folded text') {
  const reader = new FoldedReader(new CallTree(), sourceName);
  reader.push(Buffer.from(text));
  reader.end();
  return reader.tree;
}
