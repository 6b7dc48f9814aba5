import { once } from 'node:events';
import { dirname } from 'node:path';
import { createGzip } from 'node:zlib';
import { Charger } from '../analysis/findings/charges.js';
import { speller } from '../analysis/flatten.js';
import { sumOfAggregations } from '../analysis/profile-sum.js';
import { type Totals, TotalsBuilder, totalsOf } from '../analysis/totals.js';
import { log } from '../base/log.js';
import { foldedChunks } from '../formats/folded-writer.js';
import type { Aggregation } from '../profile/aggregation.js';
import { CallTree } from '../profile/call-tree.js';
import type { FrameTable } from '../profile/frame-table.js';
import { startOfUnnamed } from '../profile/frames.js';
import { KINDS, type KindName } from '../profile/kinds.js';
import type { CapturedProfile } from '../profile/profile.js';
import { appendWhole, makeFolder, writeAtomically } from './atomic-file.js';
import { statIfThere } from './folder-listing.js';
import { DESCRIPTION, STACKS, TREE, windowId, windowPath } from './layout.js';
import { outlineOf } from './outlines.js';
import { factsOf, type PartRecord, STORE_VERSION, trailerOf } from './records.js';
import { StackEncoder } from './stack-encoder.js';
import { encodeCharges } from './stored-charges.js';
import { encodeRecord, LOG_START } from './window-log.js';

/** Higher levels index every byte of a long match. On folded text, that takes over twice as long and saves under a third. */
const GZIP_LEVEL = 3;
/** zlib goes over its whole hash table after every 32 KB, and folded text has few distinct strings to fill a large one. */
const GZIP_MEMORY_LEVEL = 6;
const PIECE_BYTES = 1 << 20;

const CHARGER = new Charger();

/** The build ids of the files whose frames are only a name and an address, which is all that folded text keeps of them. */
function buildIdsIn(frames: FrameTable): Record<string, string> {
  const labels = new Map<string, string>();
  for (let id = 1; id < frames.size; id++) {
    const { kind, buildId } = frames.originRowOf(id);
    const label = kind === 'unnamed' && buildId && startOfUnnamed(frames.rowOf(id).name)?.label;
    if (label) labels.set(label, buildId);
  }
  return Object.fromEntries(labels);
}

/** Writes one window of one kind. Its log gets a record for each aggregation, and its other files are made at the close. */
export class WindowWriter {
  private readonly aggregations: Aggregation[] = [];
  private readonly totals = new TotalsBuilder();
  private encoder?: StackEncoder;
  /** The whole log, in case it has to be written again. The first `saved` pieces are in the file. */
  private readonly pieces: Buffer[] = [LOG_START];
  private saved = 0;
  private flat?: CapturedProfile;
  private description?: PartRecord;

  /** `path` has no ending. */
  constructor(readonly path: string) {}

  /** A new window, under a name that no other has, even after the clock was set back. */
  static async starting(flameDir: string, kind: KindName, fromMs: number): Promise<WindowWriter> {
    for (let repeat = 1; ; repeat++) {
      const path = windowPath(flameDir, kind, windowId(fromMs, repeat));
      if (!((await statIfThere(path + TREE)) ?? (await statIfThere(path + STACKS)))) return new WindowWriter(path);
    }
  }

  /** Gives all that was added, with one frame for each text. No more may be added once this has been asked for. */
  get profile(): CapturedProfile {
    if (!this.flat) {
      this.encoder = undefined;
      const tree = new CallTree();
      tree.reserveFor(this.aggregations[0].window);
      const sum = sumOfAggregations(this.aggregations, {}, tree, (frames) => speller(frames, tree.frames));
      this.flat = { ...sum, buildIds: { ...sum.buildIds, ...buildIdsIn(tree.frames) } };
    }
    return this.flat;
  }

  /** Adds to the window in memory. */
  add(aggregation: Aggregation, totals: Totals = totalsOf(aggregation)): void {
    this.addStored(aggregation, totals);
    if (this.encoder?.tree !== aggregation.window) this.encoder = new StackEncoder(aggregation.window);
    this.pieces.push(encodeRecord(aggregation, totals, this.encoder));
  }

  /** Adds an aggregation that is in the log already. Such a window is only to be closed. */
  addStored(aggregation: Aggregation, totals: Totals): void {
    this.aggregations.push(aggregation);
    this.totals.add(totals);
  }

  /** Appends the records that are new, and syncs once. If the file is not as it was left, all of it is written anew. */
  async save(): Promise<void> {
    const { pieces, saved } = this;
    const path = this.path + TREE;
    const expectedBytes = pieces.slice(0, saved).reduce((sum, { length }) => sum + length, 0);
    if (saved === 0 || !(await appendWhole(path, Buffer.concat(pieces.slice(saved)), { expectedBytes }))) {
      if (saved > 0) log.warn(`${path} was deleted or changed, and is written again from memory`, 'deleted window');
      await makeFolder(dirname(path));
      await writeAtomically(path, Buffer.concat(pieces));
    }
    this.saved = pieces.length;
  }

  async writeFolded(): Promise<void> {
    const { profile } = this;
    const { tree, kind } = profile;
    const waits: number[] | undefined = KINDS[kind].countsWaits ? [] : undefined;
    const onLine = waits && ((node: number) => void waits.push(tree.eventsOf(node)));
    const compressed: Buffer[] = [];
    const gzip = createGzip({ level: GZIP_LEVEL, memLevel: GZIP_MEMORY_LEVEL, chunkSize: 64 * 1024 }).on(
      'data',
      (piece: Buffer) => compressed.push(piece),
    );
    for (const piece of foldedChunks(tree, { order: 'creation', onLine, into: Buffer.allocUnsafe(PIECE_BYTES) })) {
      await new Promise((resolve) => gzip.write(piece, resolve));
    }
    await once(gzip.end(), 'end');
    const stacks = Buffer.concat(compressed);
    await makeFolder(dirname(this.path));
    await writeAtomically(this.path + STACKS, stacks);
    const [totals, trailer] = [this.totals.totals(), trailerOf(stacks)];
    this.description = {
      version: STORE_VERSION,
      profile: factsOf(profile),
      totals,
      offset: 0,
      bytes: stacks.length,
      trailer,
      waits,
      charges: this.charges(),
      outline: outlineOf(profile),
    };
  }

  /** A window that was read back after a crash does not know its samples' processes, and so has none. Nor has a level. */
  private charges(): string | undefined {
    const { aggregations } = this;
    const isKnown = ({ samples, owners, processes }: Aggregation) =>
      samples.slotMs > 0 && (owners.size > 0 || processes.length === 0);
    return aggregations.every(isKnown) ? encodeCharges(CHARGER.chargesIn(aggregations)) : undefined;
  }

  /** This must follow `writeFolded`. The description is what marks a window as closed. */
  async close(): Promise<void> {
    await writeAtomically(this.path + DESCRIPTION, `${JSON.stringify(this.description)}\n`);
  }
}
