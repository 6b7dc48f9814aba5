import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { FoldedReader } from '../../src/formats/folded-reader.js';
import { WindowTree } from '../../src/histogram/histogram.js';
import { aggregationOf, profileOf } from '../../src/profile/aggregation.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { processFrames, rowOfText } from '../../src/profile/frames.js';
import { emptyProfile } from '../../src/profile/profile.js';
import { ALL_TIME, Catalog } from '../../src/store/catalog.js';
import { queryStore } from '../../src/store/query.js';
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
  return alsoAggregation(profile);
}

/** The writers take an aggregation, and the views a profile. This serves as either. */
export const alsoAggregation = (profile) => ({ ...profile, ...aggregationOf(profile) });

/** A stack of frames, innermost last, from texts or from rows of the frame table with their `line` and `address`. */
export const stackOf = (...frames) =>
  frames.map((frame) => (typeof frame === 'string' ? rowOfText(frame) : { kind: 'native', ...frame }));

/** What capture makes of samples whose `process` is its labels, and whose `user` and `kernel` come from `stackOf`. */
export function captured(kind, fromMs, lengthMs, samples) {
  const table = new FrameTable();
  const window = new WindowTree(kind, table);
  const idOf = ({ line = 0, address = 0, ...row }) => table.placeIn(table.internRow(row), line, address);
  const own = ({ process, user = [], kernel = [], ...rest }) => ({
    ...rest,
    process: process && { id: process.pid, labels: process },
    frames: Int32Array.from([...user, ...kernel], idOf),
  });
  for (const sample of samples) {
    const longWaits = sample.longWaits?.map((wait) => ({
      ...wait,
      waker: wait.waker.process ? own(wait.waker) : wait.waker,
    }));
    window.add({ kind, events: 1, ...own(sample), longWaits });
  }
  const made = { ...window.finishAggregation({ fromMs, untilMs: fromMs + lengthMs }), host: 'test-host' };
  return alsoAggregation(profileOf(made));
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

/** What a query gives of everything in the store under a folder, open windows included. */
export async function queriedTotal(folder, kind = 'oncpu') {
  return (await queryStore(join(folder, 'flamegraph'), { kind, range: ALL_TIME, filter: {} })).profile.tree.total;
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
