// A sample that comes before its file's unwind table keeps a copy of its stack, and is walked to its end at the drain.
// See bpf/saved-walks.h and bpf/deferred.bpf.c.

import { readI32, readU64 } from '../base/byte-cursor.js';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { Pending } from '../base/pending.js';
import { joinHalves, lastAtOrBelow } from '../base/typed-arrays.js';
import type { BpfObject } from '../linux/bpf-object.js';
import {
  FRAME,
  MAX_SAVED_MAPPINGS,
  MAX_SAVED_PAGES,
  RESUMED_WALK,
  SAMPLE_FLAG,
  SAMPLE_RECORD,
  SAVED_MAPPING,
  SAVED_PAGE_BYTES,
  SAVED_WALK,
  u32,
  u64,
  WALK_ENDS,
} from '../linux/records.js';
import type { Preloader } from '../symbolize/preloader.js';
import type { Mapping } from '../targets/mappings.js';
import type { Process } from '../targets/process-table.js';
import type { Kernel } from './kernel.js';

/** The stacks that wait may take this much in all. Further samples stay cut. */
const MAX_SAVED_BYTES = 64 << 20;
/** A process's mappings are read again after this long, or sooner for a sample in a file that they lack. */
const MAPPINGS_HOLD_MS = { most: 2000, least: 50 };
/** A walk that ends otherwise may have gone by mappings that had changed, so its frames are not taken. */
const TRUSTED_ENDS = [WALK_ENDS.indexOf('root'), WALK_ENDS.indexOf('depth_limit')];

type FileMapping = Awaited<ReturnType<Preloader['mappedFilesIn']>>['mappedFiles'][number];

const fileBaseOf = ({ mapping }: FileMapping): number => mapping.start - mapping.fileOffset;

const hashesOf = (walk: Buffer): number[] =>
  Array.from({ length: readU64(walk, SAVED_WALK.pages) }, (_, page) => readU64(walk, SAVED_WALK.hashes + 8 * page));

/** The files that a process had mapped just after a sample. Those that its stacks point into are read at once. */
class SavedMappings {
  readonly readAtMs = performance.now();
  /** This is undefined while the mappings are being read. */
  files?: FileMapping[];
  private starts: number[] = [];
  private generated: Mapping[] = [];
  private readonly listed = new Pending();
  private readonly searched = new Set<Buffer>();
  private readonly loads = new Map<FileMapping, Promise<unknown>>();

  constructor(
    private readonly preloader: Preloader,
    process: Process,
  ) {
    void preloader
      .mappedFilesIn(process, this.listed.end)
      .catch(() => ({ mappings: [], mappedFiles: [] }))
      .then(({ mappings, mappedFiles }) => {
        this.generated = mappings.filter(({ path }) => path === '');
        this.files = mappedFiles.slice(0, MAX_SAVED_MAPPINGS);
        this.starts = this.files.map(({ mapping }) => mapping.start);
        for (const page of this.searched) this.loadFilesIn(page);
        this.listed.end();
      });
  }

  /** Gives the mappings as a `struct saved_mappings`. */
  get record(): Buffer {
    const record = Buffer.alloc(MAX_SAVED_MAPPINGS * SAVED_MAPPING.bytes, 0xff);
    const all = [
      ...(this.files ?? []).map((file) => [file.mapping.start, file.mapping.end, fileBaseOf(file), file.facts.id]),
      ...this.generated.map(({ start, end }) => [start, end, start, 0]),
    ];
    for (const [index, fields] of all
      .slice(0, MAX_SAVED_MAPPINGS)
      .sort(([one], [other]) => one - other)
      .entries()) {
      Buffer.concat(fields.map((field) => u64(BigInt.asUintN(64, BigInt(field))))).copy(
        record,
        index * SAVED_MAPPING.bytes,
      );
    }
    return record;
  }

  /** Whether they have the file that a walk stopped in, at the same place. After an exec, they do not. */
  fit(walk: Buffer): boolean {
    const [id, base] = [readU64(walk, SAVED_WALK.file_id), Number(walk.readBigInt64LE(SAVED_WALK.file_base))];
    return this.files?.some((file) => file.facts.id === id && fileBaseOf(file) === base) ?? false;
  }

  search(page: Buffer): void {
    if (this.searched.size < this.searched.add(page).size && this.files) this.loadFilesIn(page);
  }

  /** Resolves when the files are read, or have stalled. */
  async settled(): Promise<void> {
    await this.listed.over;
    await Promise.all(this.loads.values());
  }

  private loadFilesIn(page: Buffer): void {
    const { files = [], starts, loads } = this;
    for (let at = 0; at < page.length; at += 8) {
      // On arm64, the bits above these hold a return address's signature.
      const address = joinHalves(readI32(page, at), readI32(page, at + 4) & 0xffff);
      const file = address >= starts[0] ? files[lastAtOrBelow(starts, address)] : undefined;
      if (file && address < file.mapping.end && !loads.has(file)) loads.set(file, this.preloader.load(file));
    }
  }
}

interface SavedWalk {
  /** This holds a `struct saved_walk`. */
  record: Buffer;
  pages: Buffer[];
  mappings: SavedMappings;
}

/** Takes all of a sample's user frames, innermost first, and why its walk ended. */
type OnWalked = (frames: Buffer, end: number) => void;

/** What is saved for one side. */
class SavedSide {
  bytes = 0;
  readonly pages = new Map<number, Buffer>();
  readonly mappings = new Map<Process, SavedMappings>();
  /** For each thread, this holds the walk whose sample is yet to come. */
  readonly newest = new Map<number, SavedWalk | undefined>();
  readonly samples: { walk: SavedWalk; frames: Buffer; onWalked: OnWalked }[] = [];
}

export class DeferredWalks {
  private readonly sides = new Map<number, SavedSide>();
  private object?: BpfObject;

  constructor(
    private readonly kernel: Kernel,
    private readonly preloader: Preloader,
  ) {}

  /** Takes a record of the samples' ring that has a page or a walk. */
  addSaved(record: Buffer, process: Process): void {
    const epoch = record.readUInt32LE(SAMPLE_RECORD.epoch);
    const side = this.sides.get(epoch) ?? new SavedSide();
    this.sides.set(epoch, side);
    const savedBytes = [...this.sides.values()].reduce((sum, { bytes }) => sum + bytes, 0);
    if (savedBytes >= MAX_SAVED_BYTES || process.isExcluded) return;
    const body = Buffer.from(record.subarray(SAMPLE_RECORD.bytes));
    side.bytes += body.length;
    if (record.readUInt32LE(SAMPLE_RECORD.flags) & SAMPLE_FLAG.is_page)
      side.pages.set(readU64(record, SAMPLE_RECORD.weight), body);
    else side.newest.set(record.readUInt32LE(SAMPLE_RECORD.thread_id), this.walkOf(side, body, process));
  }

  /** Takes the sample that follows a saved walk. `onWalked` is called by `finish`, if the walk can be finished. */
  addSample(record: Buffer, onWalked: OnWalked): void {
    const [epoch, threadId, depth] = [SAMPLE_RECORD.epoch, SAMPLE_RECORD.thread_id, SAMPLE_RECORD.user_frames].map(
      (at) => record.readUInt32LE(at),
    );
    const side = this.sides.get(epoch);
    const walk = side?.newest.get(threadId);
    if (!side || !walk) return;
    side.newest.delete(threadId);
    // The walk begins again at its last frame.
    const frames = Buffer.from(record.subarray(SAMPLE_RECORD.bytes, SAMPLE_RECORD.bytes + (depth - 1) * FRAME.bytes));
    side.bytes += frames.length;
    side.samples.push({ walk, frames, onWalked });
  }

  /** Waits for the tables that a side's samples need, until `timeout`, and walks those samples. */
  async finish(epoch: number, timeout: Pending): Promise<void> {
    const samples = this.sides.get(epoch)?.samples ?? [];
    const byMappings = new Map<SavedMappings, typeof samples>();
    for (const sample of samples)
      if (!byMappings.get(sample.walk.mappings)?.push(sample)) byMappings.set(sample.walk.mappings, [sample]);
    let walked = 0;
    try {
      for (const [mappings, own] of byMappings) {
        await Promise.race([mappings.settled(), timeout.over]);
        walked += this.walkAll(mappings, own);
      }
      if (samples.length > 0) log.debug(`finished ${walked} of ${samples.length} walks that came before their tables`);
    } catch (error) {
      log.warn(`the first samples of new programs stay cut: ${messageOf(error)}`, 'deferred walks');
    } finally {
      this.sides.delete(epoch);
    }
  }

  private walkOf(side: SavedSide, record: Buffer, process: Process): SavedWalk | undefined {
    const pages = hashesOf(record).map((hash) => side.pages.get(hash));
    if (!pages.every((page) => page !== undefined)) return undefined;
    let mappings = side.mappings.get(process);
    const ageMs = mappings?.files?.length ? performance.now() - mappings.readAtMs : 0;
    const isStale = ageMs > (mappings?.fit(record) ? MAPPINGS_HOLD_MS.most : MAPPINGS_HOLD_MS.least);
    if (!mappings || isStale) mappings = new SavedMappings(this.preloader, process);
    side.mappings.set(process, mappings);
    for (const page of pages) mappings.search(page);
    mappings.search(record.subarray(0, SAVED_WALK.file_id));
    return { record, pages, mappings };
  }

  /** Returns how many it has finished. */
  private walkAll(mappings: SavedMappings, samples: SavedSide['samples']): number {
    const fitting = samples.filter(({ walk }) => mappings.fit(walk.record));
    if (fitting.length === 0) return 0;
    let walked = 0;
    this.object ??= this.kernel.load('deferred', ['resume_walk'], { walks: 1 });
    const { object } = this;
    const writtenPages: Buffer[] = [];
    object.map('saved_mappings').set(u32(0), mappings.record);
    for (const { walk, frames, onWalked } of fitting) {
      const firstPage = readU64(walk.record, SAVED_WALK.stack_address) / SAVED_PAGE_BYTES;
      for (const [index, page] of walk.pages.entries()) {
        const place = (firstPage + index) % MAX_SAVED_PAGES;
        if (writtenPages[place] !== page) object.map('saved_pages').set(u32(place), page);
        writtenPages[place] = page;
      }
      object.map('saved_walk').set(u32(0), walk.record);
      object.program('resume_walk').run(u64(frames.length / FRAME.bytes));
      const result = object.map('resumed_walk').get(u32(0));
      const end = result?.readUInt32LE(RESUMED_WALK.end) ?? -1;
      if (!result || !TRUSTED_ENDS.includes(end)) continue;
      const bytes = result.readUInt32LE(RESUMED_WALK.depth) * FRAME.bytes;
      onWalked(Buffer.concat([frames, result.subarray(RESUMED_WALK.frames, RESUMED_WALK.frames + bytes)]), end);
      walked++;
    }
    return walked;
  }
}
