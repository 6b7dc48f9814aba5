import { gzipSync } from 'node:zlib';
import type { Totals } from '../analysis/totals.js';
import { FormatError } from '../base/errors.js';
import { aggregationOf, profileOf } from '../profile/aggregation.js';
import { CallTree } from '../profile/call-tree.js';
import type { Detail } from '../profile/detail.js';
import { coarseEvents } from '../profile/events.js';
import type { CapturedProfile, Span } from '../profile/profile.js';
import { addOutline, outlineOf } from './outlines.js';
import { PackedTree } from './packed/packed-tree.js';
import {
  factsOf,
  parseRecord,
  ROLL_UP_INDEX,
  ROLL_UP_PROFILE,
  ROLL_UP_TOTALS,
  STORE_VERSION,
  type StoredOutline,
} from './records.js';
import { StackDecoder } from './stack-decoder.js';
import { StackEncoder } from './stack-encoder.js';
import { gunzipStored, readStored } from './stored-file.js';

// After the magic come the lengths of four gzipped sections, so each can be read without the others. In version 2,
// the places follow as a fifth.
const MAGIC = 'SPROLLUP';
const SECTIONS = ['index', 'totals', 'profile', 'tree'] as const;
const HEADER_BYTES = MAGIC.length + 4 * SECTIONS.length;

export interface WindowSpan extends Span {
  id: string;
}

export function encodeRollUp(profile: CapturedProfile, windows: WindowSpan[], totals: Totals): Buffer {
  const stacks = new StackEncoder(profile.tree).encode(
    aggregationOf({ ...profile, times: undefined, wakes: undefined }),
  );
  const facts = factsOf({ ...profile, events: profile.events && coarseEvents(profile.events) });
  const sections = [
    JSON.stringify({ version: STORE_VERSION, windows }),
    JSON.stringify(totals),
    JSON.stringify({ ...facts, outline: outlineOf(profile) }),
    stacks,
  ].map((section) => gzipSync(section, { level: 3 }));
  const header = Buffer.alloc(HEADER_BYTES, MAGIC);
  for (const [index, section] of sections.entries()) header.writeUInt32LE(section.length, MAGIC.length + 4 * index);
  return Buffer.concat([header, ...sections]);
}

/** Reads a roll-up's sections as they are asked for. */
export class RollUpFile {
  readonly windows: WindowSpan[];
  private readonly header: Buffer;
  private readonly version: number;

  constructor(private readonly path: string) {
    this.header = readStored(path, 0, HEADER_BYTES);
    if (this.header.length < HEADER_BYTES || this.header.toString('latin1', 0, MAGIC.length) !== MAGIC) {
      throw new FormatError('it is not a roll-up');
    }
    ({ version: this.version, windows: this.windows } = parseRecord(ROLL_UP_INDEX, this.section('index').toString()));
  }

  totals(): Totals {
    return parseRecord(ROLL_UP_TOTALS, this.section('totals').toString());
  }

  facts(): Omit<CapturedProfile, 'tree'> & { outline?: StoredOutline } {
    return parseRecord(ROLL_UP_PROFILE, this.section('profile').toString());
  }

  /** Adds the stacks to this tree, or to a new one. */
  profile(tree = new CallTree(), { places, isOutline }: Detail = {}): CapturedProfile {
    const { outline, ...facts } = this.facts();
    if (isOutline && outline) return addOutline(outline, facts, tree);
    if (this.version > 2) {
      const stacks = new StackDecoder(tree.frames, places).decode(this.section('tree'));
      return profileOf({ ...facts, ...stacks, stacks: 0, owners: new Map() }, {}, tree);
    }
    new PackedTree(this.section('tree')).addTo(tree, {
      places,
      packedPlaces: () => this.section('places'),
      events: facts.accounting.samples,
    });
    return { ...facts, tree };
  }

  private section(name: (typeof SECTIONS)[number] | 'places'): Buffer {
    const lengthOf = (index: number) => this.header.readUInt32LE(MAGIC.length + 4 * index);
    let offset = HEADER_BYTES;
    for (let index = 0; index < SECTIONS.length && SECTIONS[index] !== name; index++) offset += lengthOf(index);
    const bytes = readStored(this.path, offset, name === 'places' ? undefined : lengthOf(SECTIONS.indexOf(name)));
    return name === 'places' && bytes.length === 0 ? bytes : gunzipStored(bytes);
  }
}
