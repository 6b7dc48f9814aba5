// Replays one SVG period of a large host through the real drain, naming, histogram, store, SVG and upload. The kernel's
// maps are stood in for by buffers with the same records; the frames are real offsets in Node's own binary.

import { Pending } from '../../src/base/pending.js';
import { FileSymbols } from '../../src/binary/symbols/file-symbols.js';
import { readableNames } from '../../src/binary/symbols/readable-name.js';
import { digestSymbols } from '../../src/binary/symbols/symbol-digest.js';
import { CountReader } from '../../src/capture/count-reader.js';
import { mapSizesFor, namedFunctionsFor } from '../../src/capture/map-sizes.js';
import { StackTable } from '../../src/capture/stack-table.js';
import { parseSettings, withOutputDir } from '../../src/config/settings.js';
import { Grafter } from '../../src/histogram/grafter.js';
import { Histogram } from '../../src/histogram/histogram.js';
import { MapEntries } from '../../src/linux/bpf-map.js';
import { COUNT, COUNT_KEY, FRAME, MEASURES, PROCESS_KEY, SEGMENT } from '../../src/linux/records.js';
import { CodeFile } from '../../src/symbolize/code-file.js';
import { FileFrames } from '../../src/symbolize/file-frames.js';
import { SegmentNames } from '../../src/symbolize/segment-names.js';
import { Process } from '../../src/targets/process-table.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { Pyroscope } from '../../src/writers/pyroscope/pyroscope.js';
import { UploadTimes } from '../../src/writers/pyroscope/upload-times.js';
import { UploadHistory } from '../../src/writers/upload/upload-history.js';
import { UploadWriter } from '../../src/writers/upload/upload-writer.js';
import { openElf } from '../elf/fixtures.js';
import { scratch, start, until } from '../support/cli.js';
import { seededRandom } from './generated-profiles.js';

const [DEPTH, SEGMENT_FRAMES, HZ, AGGREGATION_S, AGGREGATIONS] = [30, 8, 97, 30, 6];
const SERVICES = 50;
const FUNCTIONS = 20_000;
const PERIOD_NS = 10_309_000;
/** In a process of its own, so that its time is not counted. */
const DISCARDING_RECEIVER = `http.createServer((request, response) => request.resume().on('end', () => response.end()))
  .listen(0, '127.0.0.1', function () { console.log(String(this.address().port)) })`;

/** A map of fixed records that the drain empties. */
class ReplayedMap {
  keys = new Map();

  constructor(keyBytes, valueBytes, capacity) {
    Object.assign(this, {
      keyBytes,
      valueBytes,
      keyData: Buffer.alloc(capacity * keyBytes),
      values: Buffer.alloc(capacity * valueBytes),
    });
  }

  /** The offsets of an entry, and whether it is new. */
  entry(id) {
    const isNew = !this.keys.has(id);
    if (isNew) this.keys.set(id, this.keys.size);
    return [this.keys.get(id) * this.keyBytes, this.keys.get(id) * this.valueBytes, isNew];
  }

  take() {
    const entries = new MapEntries(this.keyBytes, this.valueBytes);
    const copyOf = (data, bytes) => Buffer.from(data.subarray(0, this.keys.size * bytes));
    entries.add(copyOf(this.keyData, this.keyBytes), copyOf(this.values, this.valueBytes));
    this.keys.clear();
    this.values.fill(0);
    return entries;
  }
}

const mix = (hash, value) => (Math.imul(hash ^ value, 0x9e3779b1) ^ (hash >>> 13)) >>> 0;

/** Stores one sample as the probes would: a walk down a call graph that branches more towards its leaves. */
function addSample(stacks, counts, pid, random, code, slot) {
  let [callee, hash, callers] = [pid % SERVICES, pid, 0];
  for (let depth = 0, length = 0; depth < DEPTH; depth += length) {
    length = Math.min(SEGMENT_FRAMES, DEPTH - 1 - depth) || 1;
    const offsets = Array.from({ length }, (_, index) => {
      const branch = random() < 0.45 * ((depth + index) / DEPTH) ** 4 + 0.004 ? 1 + Math.floor(random() ** 2 * 3) : 0;
      callee = mix(callee * 4 + branch, depth + index) % FUNCTIONS;
      const instruction = depth + index === DEPTH - 1 ? Math.floor(random() * 16) : 0;
      return code.offset + Math.floor((callee / FUNCTIONS) * code.size) + instruction;
    });
    hash = offsets.reduce(mix, hash);
    const id = hash * 2 ** 16 + pid;
    const [keyAt, at, isNew] = stacks.entry(id);
    if (isNew) {
      stacks.keyData.writeUIntLE(id, keyAt, 6);
      stacks.values.writeUIntLE(callers, at + SEGMENT.callers, 6);
      stacks.values.writeUInt32LE(pid, at + SEGMENT.process + PROCESS_KEY.pid);
      stacks.values.writeUInt32LE(offsets.length, at + SEGMENT.length);
      for (const [index, offset] of offsets.entries())
        stacks.values.writeUInt32LE(offset, at + SEGMENT.frames + index * FRAME.bytes + FRAME.offset);
    }
    callers = id;
  }
  const [keyAt, at, isNew] = counts.entry(callers);
  if (isNew) counts.values.writeUInt16LE(slot, at + COUNT.first_slot);
  counts.keyData.writeUInt32LE(pid, keyAt + COUNT_KEY.process + PROCESS_KEY.pid);
  counts.keyData.writeUIntLE(callers, keyAt + COUNT_KEY.user_stack, 6);
  for (const [field, amount] of [
    [COUNT.weight, PERIOD_NS],
    [COUNT.events, 1],
  ]) {
    counts.values.writeUIntLE(counts.values.readUIntLE(at + field, 6) + amount, at + field, 6);
  }
}

async function replay(cores, processCount) {
  const receiver = start([process.execPath, '-e', DISCARDING_RECEIVER]);
  const [port] = await until('the receiver', () => /\d+/.exec(receiver.output.stdout));
  const settings = withOutputDir(parseSettings(`pyroscope = { url = "127.0.0.1:${port}" }`), scratch());
  const sizes = mapSizesFor(settings, cores);
  const sideEntries = Math.round(sizes.stacks_a);
  const maps = {
    stacks: new ReplayedMap(8, SEGMENT.bytes, sideEntries),
    counts: new ReplayedMap(COUNT_KEY.bytes, COUNT.bytes, sideEntries),
  };
  const elf = openElf(process.execPath);
  const file = new CodeFile('node', { id: 0, uid: 0 }, { drain: 0 });
  Object.assign(file, { symbols: new FileSymbols(digestSymbols(elf)), mayHaveLines: false });
  const known = Array.from({ length: processCount + 1 }, (_, pid) => {
    const key = Buffer.alloc(PROCESS_KEY.bytes);
    key.writeUInt32LE(pid, PROCESS_KEY.pid);
    return Object.assign(new Process(pid, key), { comm: `service-${pid % SERVICES}` });
  });
  const processes = { at: (bytes, at) => known[bytes.readUInt32LE(at + PROCESS_KEY.pid)] };
  let histogram: Histogram;
  const readers = { ask: async (_request, { symbols }) => readableNames(symbols) };
  const fileFrames = new FileFrames({ readers }, namedFunctionsFor(sizes));
  const table = new StackTable(
    processes,
    new SegmentNames(undefined, { get: () => file }, fileFrames, { endDrain() {} }),
  );
  const counts = new CountReader(processes, table, (sample) => histogram.add(sample));
  const [disk, uploads, grafter] = [new DiskWriter(settings), new UploadHistory(), new Grafter()];

  const cpuMs = { drain: 0, disk: 0, upload: 0 };
  let elapsedMs = 0;
  const timed = async (part, work) => {
    const [before, startMs] = [process.cpuUsage(), performance.now()];
    await work();
    elapsedMs += (performance.now() - startMs) / AGGREGATIONS;
    const { user, system } = process.cpuUsage(before);
    cpuMs[part] += (user + system) / 1000 / AGGREGATIONS;
  };
  const drain = (originMs) =>
    timed('drain', async () => {
      await table.load(maps.stacks.take(), new Pending());
      const measured = MEASURES.map(() => ({ weight: 0, events: 0 }));
      counts.readSide({ counts: maps.counts.take(), measured, times: Buffer.alloc(0), originMs });
      table.endDrain();
      histogram.forgetStacks();
    });
  const [random, samples] = [seededRandom(1), Math.round(cores * HZ * AGGREGATION_S)];
  let stacks = 0;
  for (
    let round = 0, fromMs = 1000 * (Math.floor(Date.now() / 1000) - AGGREGATION_S * AGGREGATIONS);
    round < AGGREGATIONS;
    round++
  ) {
    histogram = new Histogram('oncpu');
    for (let sample = 0; sample < samples; sample++) {
      const [pid, slot] = [
        1 + Math.floor(random() ** 2 * processCount),
        Math.floor((10 * AGGREGATION_S * sample) / samples),
      ];
      addSample(maps.stacks, maps.counts, pid, random, elf.section('.text'), slot);
      if (maps.stacks.keys.size + maps.counts.keys.size >= sideEntries / 2) await drain(fromMs);
    }
    await drain(fromMs);
    const profile = { host: 'replay' };
    await timed('drain', () =>
      Object.assign(profile, histogram.finish(grafter, { fromMs, untilMs: fromMs + 1000 * AGGREGATION_S })),
    );
    if (Math.abs(profile.tree.total - (samples * PERIOD_NS) / 1000) > 1) throw new Error('the replay lost weight');
    for (let node = 0; node < profile.tree.size; node++) stacks += profile.tree.selfOf(node) > 0 ? 1 / AGGREGATIONS : 0;
    await timed('disk', () => disk.write([profile]));
    // Closing a writer delivers its uploads at once, rather than at a random moment.
    const pyroscope = new UploadWriter(new Pyroscope(settings, new UploadTimes()), settings, uploads);
    await timed('upload', () => pyroscope.write([profile]).then(() => pyroscope.close(600_000)));
    fromMs = profile.span.untilMs;
  }
  await timed('disk', () => disk.flush());
  receiver.child.kill();
  if (uploads.failedAttempts > 0 || Object.values(uploads.dropped).some(Boolean)) throw new Error('uploads were lost');
  const totalMs = cpuMs.drain + cpuMs.disk + cpuMs.upload;
  return {
    samples,
    stacks,
    drainMs: cpuMs.drain,
    diskMs: cpuMs.disk,
    uploadMs: cpuMs.upload,
    totalMs,
    elapsedMs,
    peakMb: process.resourceUsage().maxRSS / 1024,
  };
}

console.log(JSON.stringify(await replay(Number(process.argv[2]), Number(process.argv[3]))));
