import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { FoldedReader } from '../../src/formats/folded-reader.js';
import { Grafter } from '../../src/histogram/grafter.js';
import { Histogram } from '../../src/histogram/histogram.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { processFrames, rowOfText } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';
import { Frame } from '../../src/profile/sample.js';
import { Catalog } from '../../src/store/catalog.js';
import { totalsIn } from '../../src/store/timeline.js';
import { MAX_POINTS, timelineOf } from '../../src/viewer/timeline.js';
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

/** A stack of frames, innermost last, from rows of the frame table with their `line` and `address`. */
export function stackOf(...frames) {
  const rowOf = ({ line, address, ...row }) => new Frame({ kind: 'native', ...row }).at(line ?? 0, address);
  return { frames: frames.map((frame) => (typeof frame === 'string' ? new Frame(rowOfText(frame)) : rowOf(frame))) };
}

/** An aggregation as capture makes it, from samples whose `process` is its labels. */
export function captured(kind, fromMs, lengthMs, samples) {
  const histogram = new Histogram(kind);
  const own = (runner) => ({
    ...runner,
    process: runner.process && { id: runner.process.pid, labels: runner.process },
  });
  for (const sample of samples) {
    histogram.add({
      kind,
      events: 1,
      ...own(sample),
      longWaits: sample.longWaits?.map((wait) => ({ ...wait, waker: own(wait.waker) })),
    });
  }
  return { ...histogram.finish(new Grafter(), { fromMs, untilMs: fromMs + lengthMs }), host: 'test-host' };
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

/** As the viewer draws a long range. */
export async function storedTimeline(flameDir, kind, range, filter = {}) {
  return timelineOf(kind, await totalsIn(await Catalog.read(flameDir, kind, range), range, MAX_POINTS), filter);
}
