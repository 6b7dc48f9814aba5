import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { createGzip } from 'node:zlib';
import { flattened } from '../analysis/flatten.js';
import { ProfileSum } from '../analysis/profile-sum.js';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { foldedChunks } from '../formats/folded-writer.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import type { CapturedProfile } from '../profile/profile.js';
import { appendWhole, makeFolder, writeAtomically } from './atomic-file.js';
import { statIfThere } from './folder-listing.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE, windowId, windowPath } from './layout.js';
import { factsOf, type PartRecord, STORE_VERSION } from './records.js';
import { type Totals, TotalsBuilder } from './totals.js';
import { encodeTreePart } from './tree-file.js';

/** An aggregation is rewritten within minutes. For a window, zlib's default would take half as long again to save 6%. */
const FAST_GZIP = 1;
const THOROUGH_GZIP = 5;
/** Of the call tree in memory. Only a host with tens of busy cores fills a window. */
const FULL_FRAMES = 2_000_000;

interface Part {
  stacks: Buffer;
  record: PartRecord;
  /** Its part of the `.tree` file. */
  detail: Buffer;
}

/**
 * Writes one window of one kind. It has a single file of stacks from first to last: each aggregation is appended as
 * a gzip member, and the merged window then takes the file's place in one rename. So no crash can leave a moment in
 * two files. A record goes to the journal before the bytes it describes, and counts only once they are there.
 */
export class WindowWriter {
  private readonly sum: ProfileSum;
  private readonly totals = new TotalsBuilder();
  private aggregations = 0;
  private savedAggregations = 0;
  private savedBytes = 0;
  private merged?: Part;
  private latest?: CapturedProfile;

  /** `path` has no ending. */
  constructor(
    readonly path: string,
    private readonly kind: KindName,
  ) {
    this.sum = new ProfileSum(kind);
  }

  /** A new window, under a name that no other has, even after the clock was set back. */
  static async starting(flameDir: string, kind: KindName, fromMs: number): Promise<WindowWriter> {
    for (let repeat = 1; ; repeat++) {
      const path = windowPath(flameDir, kind, windowId(fromMs, repeat));
      if (!(await statIfThere(path + STACKS))) return new WindowWriter(path, kind);
    }
  }

  /** Everything added so far, which is at least one aggregation. */
  get profile(): CapturedProfile {
    this.latest ??= this.sum.profile as CapturedProfile;
    return this.latest;
  }

  get isFull(): boolean {
    return this.sum.tree.size > FULL_FRAMES;
  }

  /** Adds to the window in memory. Returns the totals, for `save`. */
  add(profile: CapturedProfile, totals: Totals = totalsOf(profile)): Totals {
    this.sum.add(profile);
    this.latest = undefined;
    this.totals.add(totals);
    this.aggregations++;
    return totals;
  }

  /** Stores the aggregation just added. After a failure or a deletion, the whole window is written anew. */
  async save(latest: CapturedProfile, totals: Totals): Promise<void> {
    const canAppend =
      this.savedBytes > 0 && this.savedAggregations === this.aggregations - 1 && !KINDS[this.kind].isLevel;
    if (!(canAppend && (await this.append(await encodePart(latest, totals, this.savedBytes, FAST_GZIP))))) {
      const { record } = await this.replace(FAST_GZIP);
      if (this.aggregations > 1) await writeAtomically(this.path + JOURNAL, lineOf(record));
    }
    this.savedAggregations = this.aggregations;
  }

  /** Replaces the aggregations with their sum. The journal stays, to say that the window is not finished with. */
  async merge(): Promise<void> {
    this.merged = await this.replace(this.isFull ? FAST_GZIP : THOROUGH_GZIP);
  }

  /** Marks a merged window as closed. */
  async close(): Promise<void> {
    if (!this.merged) return;
    await writeAtomically(this.path + DESCRIPTION, lineOf(this.merged.record));
    await rm(this.path + JOURNAL, { force: true });
  }

  /** False when the files are no longer as they were left. */
  private async append({ stacks, record, detail }: Part): Promise<boolean> {
    if (!(await statIfThere(this.path + STACKS)) || !(await statIfThere(this.path + JOURNAL))) return false;
    await appendWhole(this.path + JOURNAL, lineOf(record));
    if (!(await appendWhole(this.path + STACKS, stacks, { expectedBytes: record.offset }))) return false;
    this.savedBytes += stacks.length;
    await appendWhole(this.path + TREE, detail, { durable: false }).catch(lacksDetail);
    return true;
  }

  private async replace(gzipLevel: number): Promise<Part> {
    const part = await encodePart(this.profile, this.totals.totals(), 0, gzipLevel);
    const { stacks, record } = part;
    if (this.savedBytes > 0 && !(await statIfThere(this.path + STACKS))) {
      log.warn(`${this.path}${STACKS} was deleted, and is written again from memory`, 'deleted window');
    }
    await makeFolder(dirname(this.path));
    await appendWhole(this.path + JOURNAL, lineOf(record));
    await writeAtomically(this.path + STACKS, stacks);
    this.savedBytes = stacks.length;
    await writeAtomically(this.path + TREE, part.detail, { durable: false }).catch(lacksDetail);
    return part;
  }
}

function totalsOf(profile: CapturedProfile): Totals {
  const builder = new TotalsBuilder();
  builder.addAggregation(profile);
  return builder.totals();
}

/** A window can do without its tree, so a failure is let pass. */
const lacksDetail = (error: unknown) => log.warn(`a window has no lines or times: ${messageOf(error)}`, 'tree file');

const lineOf = (record: PartRecord): string => `${JSON.stringify(record)}\n`;

async function encodePart(profile: CapturedProfile, totals: Totals, offset: number, level: number): Promise<Part> {
  const { tree, kind } = flattened(profile);
  const waits: number[] | undefined = KINDS[kind].countsWaits ? [] : undefined;
  const onLine = waits && ((node: number) => void waits.push(tree.eventsOf(node)));
  const compressed: Buffer[] = [];
  const gzip = createGzip({ level, chunkSize: 64 * 1024 }).on('data', (piece: Buffer) => compressed.push(piece));
  for (const piece of foldedChunks(tree, { order: 'creation', onLine, reusePieces: true })) {
    await new Promise((resolve) => gzip.write(piece, resolve));
  }
  await once(gzip.end(), 'end');
  const stacks = Buffer.concat(compressed);
  const trailer = stacks.toString('hex', stacks.length - 8);
  const record: PartRecord = {
    version: STORE_VERSION,
    profile: factsOf(profile),
    totals,
    offset,
    bytes: stacks.length,
    trailer,
    waits,
  };
  return { stacks, record, detail: await encodeTreePart(profile, record) };
}
