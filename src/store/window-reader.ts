import { codeOf, FormatError, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { FoldedReader } from '../formats/folded-reader.js';
import { gunzipped } from '../formats/source-file.js';
import { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import type { CapturedProfile } from '../profile/profile.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE } from './layout.js';
import { NewerFormatError, PART, type PartRecord, parseRecord } from './records.js';
import { readStored } from './stored-file.js';
import { totalOf } from './totals.js';
import { readTreePart, type Stacks } from './tree-file.js';

const TRAILER_BYTES = 8;

export interface StoredPart {
  record: PartRecord;
  /** Adds the stacks to this tree, or to a new one. A failure may leave some of them in it. */
  load(into?: CallTree, detail?: Detail): Promise<CapturedProfile>;
}

export interface StoredWindow {
  isClosed: boolean;
  /** One for a closed window. For an open one, each aggregation that reached the disk whole. */
  parts: StoredPart[];
}

/** Reads the window at a path without an ending. The service may be writing or closing it meanwhile. */
export function readWindow(path: string, mayBeOpen = true): StoredWindow {
  if (mayBeOpen) {
    // In this order, the journal describes whatever state the stacks were found in.
    const stacks = readUnlessMissing(path + STACKS);
    const journal = readUnlessMissing(path + JOURNAL);
    if (journal) {
      return {
        isClosed: false,
        parts: stacks ? openParts(journal.toString(), stacks, () => readStored(path + TREE)) : [],
      };
    }
  }
  const record = parseRecord(PART, readStored(path + DESCRIPTION).toString());
  return { isClosed: true, parts: [{ record, load: (into, detail) => loadClosed(path, record, into, detail) }] };
}

function readUnlessMissing(path: string): Buffer | undefined {
  try {
    return readStored(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function fromTreeFile(record: PartRecord, read: () => Stacks): CapturedProfile | undefined {
  try {
    return { ...record.profile, ...read() };
  } catch (error) {
    log.debug(`cannot use the tree of the window from ${record.profile.span.fromMs}: ${messageOf(error)}`);
    return undefined;
  }
}

async function loadClosed(
  path: string,
  record: PartRecord,
  tree = new CallTree(),
  detail: Detail = {},
): Promise<CapturedProfile> {
  const { offset, bytes, trailer, version, profile } = record;
  const isWhole =
    readStored(path + STACKS, Math.max(0, offset + bytes - TRAILER_BYTES), TRAILER_BYTES).toString('hex') === trailer;
  const first = version === 1 && (await import('./first-tree-file.js'));
  const read = () =>
    first
      ? first.readFirstTreeFile(readStored(path + TREE), readStored(path + STACKS), tree, profile.accounting.samples)
      : readTreePart(readStored(path + TREE), record, tree, detail);
  return (isWhole && fromTreeFile(record, read)) || loadFolded(record, readStored(path + STACKS), tree);
}

function describes({ offset, bytes, trailer }: PartRecord, stacks: Buffer): boolean {
  return (
    offset + bytes <= stacks.length &&
    stacks.toString('hex', offset + bytes - TRAILER_BYTES, offset + bytes) === trailer
  );
}

/** The aggregations of a window that has not been closed, from its files. */
export function openParts(journal: string, stacks: Buffer, readTrees: () => Buffer): StoredPart[] {
  let records: PartRecord[] = [];
  let end = 0;
  for (const line of journal.split('\n')) {
    let record: PartRecord;
    try {
      record = parseRecord(PART, line);
    } catch (error) {
      if (error instanceof NewerFormatError) throw error;
      continue; // A crash cut this line short, before its stacks were written.
    }
    if (!describes(record, stacks) || (record.offset !== 0 && record.offset !== end)) continue;
    if (record.offset === 0) records = [];
    records.push(record);
    end = record.offset + record.bytes;
  }
  if (records.length === 0) throw new FormatError('its journal does not describe its stacks');
  let trees: Buffer | undefined;
  const loadPart = async (record: PartRecord, tree = new CallTree(), detail: Detail = {}) =>
    fromTreeFile(record, () => {
      trees ??= readTrees();
      return readTreePart(trees, record, tree, detail);
    }) ?? loadFolded(record, stacks, tree);
  return records.map((record) => ({ record, load: (into, detail) => loadPart(record, into, detail) }));
}

async function loadFolded(record: PartRecord, stacks: Buffer, tree: CallTree): Promise<CapturedProfile> {
  if (!describes(record, stacks)) throw new FormatError('its stacks are cut short, or are not the ones described');
  const eventsPerWeight = record.profile.accounting.samples / (totalOf(record.totals) || 1);
  const reader = new FoldedReader(tree, 'its stacks', { events: record.waits ?? eventsPerWeight });
  for await (const piece of gunzipped([stacks.subarray(record.offset, record.offset + record.bytes)]))
    reader.push(piece);
  reader.end();
  return { ...record.profile, tree };
}
