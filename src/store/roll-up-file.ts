import { gunzipSync, gzipSync } from 'node:zlib';
import { FormatError } from '../base/errors.js';
import { printable } from '../base/text.js';
import { CallTree } from '../profile/call-tree.js';
import type { CapturedProfile, Span } from '../profile/profile.js';
import { factsOf, parseRecord, ROLL_UP_INDEX, ROLL_UP_PROFILE, ROLL_UP_TOTALS, STORE_VERSION } from './records.js';
import { MAX_STORED_BYTES, readStored } from './stored-file.js';
import type { Totals } from './totals.js';

// A roll-up holds a tree rather than folded text, which would repeat every caller on every line and be many times
// slower to merge. After the magic come the lengths of four gzipped sections, so each can be read without the others.
const MAGIC = 'SPROLLUP';
const SECTIONS = ['index', 'totals', 'profile', 'nodes'] as const;
const HEADER_BYTES = MAGIC.length + 4 * SECTIONS.length;
/** Columns, little-endian: weight and waits as doubles, the distance back to the parent and the name id as u32. */
const NODE_BYTES = 24;

export interface WindowSpan extends Span {
  id: string;
}

export function encodeRollUp(profile: CapturedProfile, windows: WindowSpan[], totals: Totals): Buffer {
  const sections = [
    JSON.stringify({ version: STORE_VERSION, windows }),
    JSON.stringify(totals),
    JSON.stringify({ ...factsOf(profile), names: profile.tree.names }),
    encodeNodes(profile.tree),
  ].map((section) => gzipSync(section, { level: 3 }));
  const header = Buffer.alloc(HEADER_BYTES, MAGIC);
  for (const [index, section] of sections.entries()) header.writeUInt32LE(section.length, MAGIC.length + 4 * index);
  return Buffer.concat([header, ...sections]);
}

/** Reads a roll-up's sections as they are asked for. */
export class RollUpFile {
  private constructor(
    private readonly path: string,
    private readonly header: Buffer,
  ) {}

  static async open(path: string): Promise<RollUpFile> {
    const header = await readStored(path, 0, HEADER_BYTES);
    if (header.length < HEADER_BYTES || header.toString('latin1', 0, MAGIC.length) !== MAGIC) {
      throw new FormatError('it is not a roll-up');
    }
    return new RollUpFile(path, header);
  }

  async windows(): Promise<WindowSpan[]> {
    return parseRecord(ROLL_UP_INDEX, (await this.section('index')).toString()).windows;
  }

  async totals(): Promise<Totals> {
    return parseRecord(ROLL_UP_TOTALS, (await this.section('totals')).toString());
  }

  /** Adds the stacks to this tree, or to a new one. A failure may leave some of them in it. */
  async profile(tree = new CallTree()): Promise<CapturedProfile> {
    const { names, ...facts } = parseRecord(ROLL_UP_PROFILE, (await this.section('profile')).toString());
    decodeNodes(await this.section('nodes'), names, tree);
    return { ...facts, tree };
  }

  private async section(name: (typeof SECTIONS)[number]): Promise<Buffer> {
    const lengthOf = (index: number) => this.header.readUInt32LE(MAGIC.length + 4 * index);
    let offset = HEADER_BYTES;
    for (let index = 0; SECTIONS[index] !== name; index++) offset += lengthOf(index);
    const bytes = await readStored(this.path, offset, lengthOf(SECTIONS.indexOf(name)));
    // Sized by the length in gzip's trailer, the output is one buffer instead of many that are then joined.
    const chunkSize = Math.min(bytes.length < 4 ? 0 : bytes.readUInt32LE(bytes.length - 4), MAX_STORED_BYTES) + 64;
    return gunzipSync(bytes, { maxOutputLength: MAX_STORED_BYTES, chunkSize });
  }
}

function encodeNodes(tree: CallTree): Uint8Array {
  const { size } = tree;
  const view = new DataView(new ArrayBuffer(size * NODE_BYTES));
  for (let node = 1; node < size; node++) {
    view.setFloat64(8 * node, tree.selfOf(node), true);
    view.setFloat64(8 * (size + node), tree.waitsOf(node), true);
    view.setUint32(16 * size + 4 * node, node - tree.parentOf(node), true);
    view.setUint32(20 * size + 4 * node, tree.nameIdOf(node), true);
  }
  return new Uint8Array(view.buffer);
}

function decodeNodes(bytes: Buffer, names: string[], tree: CallTree): void {
  const size = bytes.length / NODE_BYTES;
  if (!Number.isInteger(size)) throw new FormatError('its tree is cut short');
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const nameIds = names.map((name, id) => (id === 0 ? 0 : tree.intern(printable(name))));
  const places = new Int32Array(size);
  for (let node = 1; node < size; node++) {
    const weight = view.getFloat64(8 * node, true);
    const waits = view.getFloat64(8 * (size + node), true);
    const parent = node - view.getUint32(16 * size + 4 * node, true);
    const nameId = nameIds[view.getUint32(20 * size + 4 * node, true)];
    if (!(parent >= 0 && parent < node && nameId > 0 && weight >= 0 && waits >= 0 && weight + waits < Infinity)) {
      throw new FormatError(`node ${node} of its tree is invalid`);
    }
    places[node] = tree.childById(places[parent], nameId);
    if (weight + waits > 0) tree.add(places[node], weight, waits);
  }
}
