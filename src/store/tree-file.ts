// A window's stacks again, with what folded text cannot hold: frames as rows, counts, times and wakers. The folded text
// stays the record of the totals, and is read whenever this file is missing, damaged or was made from other bytes.
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { FormatError } from '../base/errors.js';
import { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import type { Profile } from '../profile/profile.js';
import { Wakes } from '../profile/wakes.js';
import { packTimes, packWaits, unpackTimes, unpackWaits } from './packed/packed-times.js';
import { PackedTree, packTree } from './packed/packed-tree.js';
import { type PartRecord, PROCESSES, parseRecord, STORE_VERSION } from './records.js';
import { gunzipStored } from './stored-file.js';

const SECTIONS = ['tree', 'places', 'times', 'waits', 'wakers', 'wakerPlaces', 'wakerProcesses'] as const;
type Sections = Partial<Record<(typeof SECTIONS)[number], Buffer>>;
const MAX_HEADER_BYTES = 256;

export type Stacks = Pick<Profile, 'tree' | 'times' | 'wakes'>;

const tieOf = ({ offset, trailer }: PartRecord): string => `SPTREE ${STORE_VERSION} ${offset} ${trailer} `;

/** The part of the file that stands for one gzip member of the window's folded text. */
export async function encodeTreePart({ tree, times, wakes }: Stacks, record: PartRecord): Promise<Buffer> {
  const [own, ofWakers] = [packTree(tree), wakes && packTree(wakes.wakers)];
  const sections: Sections = {
    tree: own.stacks,
    places: own.places,
    times: times && packTimes(tree, times),
    ...(wakes && {
      waits: packWaits(wakes),
      wakers: ofWakers?.stacks,
      wakerPlaces: ofWakers?.places,
      wakerProcesses: Buffer.from(JSON.stringify(wakes.processes)),
    }),
  };
  const packed: Buffer[] = [];
  for (const name of SECTIONS) {
    const bytes = sections[name];
    packed.push(bytes?.length ? await promisify(gzip)(bytes, { level: 1, chunkSize: 64 * 1024 }) : Buffer.alloc(0));
  }
  return Buffer.concat([Buffer.from(`${tieOf(record)}${packed.map(({ length }) => length).join(' ')}\n`), ...packed]);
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
    unpackWaits(
      needed('waits'),
      wakes,
      new Int32Array(packed.size).map((_, node) => node),
      wakerPlaces,
    );
  }
  const nodes = packed.addTo(tree, { places, packedPlaces: () => read('places') });
  return { tree, times: times?.renumber(nodes), wakes: wakes?.moved((node) => nodes[node]) };
}
