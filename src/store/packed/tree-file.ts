// The `.tree` files and the journals of versions 1 and 2. There the folded text was the record of the totals, and each
// of its gzip members had a line in the journal and a part in the `.tree` file.

import { createHash } from 'node:crypto';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { CallTree } from '../../profile/call-tree.js';
import type { Detail } from '../../profile/detail.js';
import type { Profile } from '../../profile/profile.js';
import { Times } from '../../profile/times.js';
import { Wakes } from '../../profile/wakes.js';
import { describes, PART, type PartRecord, PROCESSES, parseRecord } from '../records.js';
import { gunzipStored } from '../stored-file.js';
import { unpackTimes, unpackWaits } from './packed-times.js';
import { PackedTree } from './packed-tree.js';

const SECTIONS = ['tree', 'places', 'times', 'waits', 'wakers', 'wakerPlaces', 'wakerProcesses'] as const;
type Sections = Partial<Record<(typeof SECTIONS)[number], Buffer>>;
const MAX_HEADER_BYTES = 256;

export type Stacks = Pick<Profile, 'tree' | 'times' | 'wakes'>;

const tieOf = ({ offset, trailer }: PartRecord): string => `SPTREE 2 ${offset} ${trailer} `;

/** In version 1 the file is one packed tree, after the hash of the folded text's file. */
export function readFirstTreeFile(file: Buffer, stacks: Buffer, tree: CallTree, events: number): Stacks {
  const header = Buffer.from(`SPTREE 1 ${createHash('sha256').update(stacks).digest('hex')}\n`);
  if (!header.equals(file.subarray(0, header.length))) throw new FormatError('it was not made from these stacks');
  new PackedTree(gunzipStored(file.subarray(header.length))).addTo(tree, { events });
  return { tree };
}

/** Gives the lines of an open window's journal whose gzip members are in its folded text. */
export function partsInJournal(journal: string, stacks: Buffer): PartRecord[] {
  let records: PartRecord[] = [];
  let end = 0;
  for (const line of journal.split('\n')) {
    // A crash may have cut a line short, before its stacks were written.
    const record = unlessMalformed(() => parseRecord(PART, line));
    if (!record || !describes(record, stacks) || (record.offset !== 0 && record.offset !== end)) continue;
    if (record.offset === 0) records = [];
    records.push(record);
    end = record.offset + record.bytes;
  }
  if (records.length === 0) throw new FormatError('its journal does not describe its stacks');
  return records;
}

function sectionsFor(file: Buffer, record: PartRecord): Sections {
  for (let at = 0; ; ) {
    const [header, , lengths] =
      /^(SPTREE \d+ \d+ [0-9a-f]+ )([\d ]+)\n/.exec(file.toString('latin1', at, at + MAX_HEADER_BYTES)) ?? [];
    if (!header) throw new FormatError('it was not made from these stacks');
    const sections: Sections = {};
    at += header.length;
    for (const [index, length] of lengths.split(' ').map(Number).entries()) {
      if (length > 0 && index < SECTIONS.length) sections[SECTIONS[index]] = file.subarray(at, at + length);
      at += length;
    }
    if (header.startsWith(tieOf(record))) return sections;
  }
}

/** Adds a part's stacks to a tree. If it fails, no weight has been added. */
export function readTreePart(file: Buffer, record: PartRecord, tree: CallTree, { places, ...wanted }: Detail): Stacks {
  const sections = sectionsFor(file, record);
  const read = (name: keyof Sections) => sections[name] && gunzipStored(sections[name]);
  const needed = (name: keyof Sections) => read(name) ?? Buffer.alloc(0);
  const packed = new PackedTree(needed('tree'));
  const times = wanted.times && sections.times ? unpackTimes(needed('times'), packed) : undefined;
  let wakes: Wakes | undefined;
  if (wanted.wakes && sections.waits) {
    wakes = new Wakes(new CallTree(), parseRecord(PROCESSES, needed('wakerProcesses').toString()));
    const wakerPlaces = new PackedTree(needed('wakers')).addTo(wakes.wakers, {
      places,
      packedPlaces: () => read('wakerPlaces'),
    });
    unpackWaits(needed('waits'), wakes, packed.size, wakerPlaces);
  }
  const placeOf = packed.addTo(tree, { places, packedPlaces: () => read('places') });
  return { tree, times: times && new Times(times.slotMs).merge(times, placeOf), wakes: wakes?.moved(placeOf) };
}
