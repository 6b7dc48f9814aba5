import { codeOf, FormatError } from '../base/errors.js';
import { gunzipped } from '../formats/folded-file.js';
import { FoldedReader } from '../formats/folded-reader.js';
import { CallTree } from '../profile/call-tree.js';
import type { CapturedProfile } from '../profile/profile.js';
import { DESCRIPTION, JOURNAL, STACKS, TREE } from './layout.js';
import { NewerFormatError, PART, type PartRecord, parseRecord } from './records.js';
import { readStored } from './stored-file.js';
import { readTreeFile } from './tree-file.js';

export interface StoredPart {
  record: PartRecord;
  /** Adds the stacks to this tree, or to a new one. A failure may leave some of them in it. */
  load(into?: CallTree): Promise<CapturedProfile>;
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
    if (journal) return { isClosed: false, parts: stacks ? openParts(journal.toString(), stacks) : [] };
  }
  const record = parseRecord(PART, readStored(path + DESCRIPTION).toString());
  return { isClosed: true, parts: [{ record, load: (into) => loadClosed(path, record, into) }] };
}

function readUnlessMissing(path: string): Buffer | undefined {
  try {
    return readStored(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

async function loadClosed(path: string, record: PartRecord, tree = new CallTree()): Promise<CapturedProfile> {
  const stacks = readStored(path + STACKS);
  const packed = describes(record, stacks) && readTreeFile(path + TREE, stacks);
  if (!packed) return loadPart(record, stacks, tree);
  packed.addTo(tree);
  return { ...record.profile, tree };
}

function describes({ offset, bytes, trailer }: PartRecord, stacks: Buffer): boolean {
  return offset + bytes <= stacks.length && stacks.toString('hex', offset + bytes - 8, offset + bytes) === trailer;
}

/** The aggregations of a window that has not been closed, from its two files. */
export function openParts(journal: string, stacks: Buffer): StoredPart[] {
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
  return records.map((record) => ({ record, load: (into) => loadPart(record, stacks, into) }));
}

async function loadPart(record: PartRecord, stacks: Buffer, tree = new CallTree()): Promise<CapturedProfile> {
  if (!describes(record, stacks)) throw new FormatError('its stacks are cut short, or are not the ones described');
  const reader = new FoldedReader(tree, 'its stacks', record.waits);
  for await (const piece of gunzipped([stacks.subarray(record.offset, record.offset + record.bytes)]))
    reader.push(piece);
  reader.end();
  return { ...record.profile, tree };
}
