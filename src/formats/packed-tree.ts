// A call tree in a few bytes a frame. Folded text repeats every caller on every line, and is many times slower to merge.
import { ByteCursor } from '../base/byte-cursor.js';
import { FormatError } from '../base/errors.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { FOLDED_LIMITS } from './folded-reader.js';
import { PackedNames } from './packed-names.js';

/** A node starts with its name's index, above these flags for the fields that follow. */
const HAS = { distance: 1, weight: 2, waits: 4 };
const FLAG_BITS = 3;
const MAX_NUMBER_BYTES = 5;
const MAX_NODE_BYTES = 2 * MAX_NUMBER_BYTES + 16;

function writeNumber(bytes: Buffer, start: number, number: number): number {
  let at = start;
  let rest = number;
  for (; rest >= 0x80; rest >>>= 7) bytes[at++] = rest | 0x80;
  bytes[at] = rest;
  return at + 1;
}

export function packTree(tree: CallTree): Buffer {
  const { names } = tree;
  const sortedIds = Array.from(names.keys()).sort((a, b) => (names[a] < names[b] ? -1 : 1));
  const nameBytes = names.map((name) => Buffer.byteLength(name));
  const nameRoom = nameBytes.reduce((sum, length) => sum + MAX_NUMBER_BYTES + length, 0);
  let bytes = Buffer.allocUnsafe(2 * MAX_NUMBER_BYTES + nameRoom + 4 * tree.size);
  let at = writeNumber(bytes, writeNumber(bytes, 0, names.length), tree.size);
  const indexes = new Int32Array(names.length);
  for (const [index, id] of sortedIds.entries()) {
    indexes[id] = index;
    at = writeNumber(bytes, at, nameBytes[id]);
    at += bytes.write(names[id], at);
  }
  for (let node = ROOT + 1; node < tree.size; node++) {
    if (at + MAX_NODE_BYTES > bytes.length) bytes = Buffer.concat([bytes], 2 * (at + MAX_NODE_BYTES));
    const distance = node - tree.parentOf(node);
    const weight = tree.selfOf(node);
    const waits = tree.waitsOf(node);
    const flags = (distance > 1 ? HAS.distance : 0) | (weight > 0 ? HAS.weight : 0) | (waits > 0 ? HAS.waits : 0);
    at = writeNumber(bytes, at, (indexes[tree.nameIdOf(node)] << FLAG_BITS) | flags);
    if (distance > 1) at = writeNumber(bytes, at, distance);
    if (weight > 0) at = bytes.writeDoubleLE(weight, at);
    if (waits > 0) at = bytes.writeDoubleLE(waits, at);
  }
  return bytes.subarray(0, at);
}

/** A packed tree that has been checked, under the limits of folded text. */
export class PackedTree {
  private readonly names: PackedNames;
  private readonly parents: Int32Array;
  private readonly nameIndexes: Int32Array;
  /** Runs of three: a node, its weight and its waits. */
  private readonly amounts: number[] = [];

  constructor(bytes: Buffer) {
    const cursor = new ByteCursor(bytes);
    const [nameCount, size] = [cursor.uleb(), cursor.uleb()];
    if (nameCount > FOLDED_LIMITS.names || size > FOLDED_LIMITS.frames || nameCount + size > bytes.length) {
      throw new FormatError('its tree has more names or frames than it can hold');
    }
    this.names = new PackedNames(cursor, nameCount);
    this.parents = new Int32Array(size);
    this.nameIndexes = new Int32Array(size);
    for (let node = ROOT + 1; node < size; node++) this.readNode(cursor, node);
    if (!cursor.atEnd) throw new FormatError('its tree goes on past its last node');
  }

  addTo(tree: CallTree): void {
    const { amounts } = this;
    const places = this.placeNodes(tree, this.names.internInto(tree));
    for (let at = 0; at < amounts.length; at += 3) tree.add(places[amounts[at]], amounts[at + 1], amounts[at + 2]);
  }

  private readNode(cursor: ByteCursor, node: number): void {
    const head = cursor.uleb();
    const distance = head & HAS.distance ? cursor.uleb() : 1;
    const weight = head & HAS.weight ? cursor.f64() : 0;
    const waits = head & HAS.waits ? cursor.f64() : 0;
    const hasAmounts = weight >= 0 && waits >= 0 && weight + waits <= FOLDED_LIMITS.count;
    if (!(head < this.names.count << FLAG_BITS && distance >= 1 && distance <= node && hasAmounts)) {
      throw new FormatError(`node ${node} of its tree is invalid`);
    }
    this.parents[node] = node - distance;
    this.nameIndexes[node] = head >>> FLAG_BITS;
    if (weight + waits > 0) this.amounts.push(node, weight, waits);
  }

  private placeNodes(tree: CallTree, nameIds: Int32Array): Int32Array {
    const { parents, nameIndexes } = this;
    const places = new Int32Array(parents.length);
    for (let node = ROOT + 1; node < places.length; node++) {
      places[node] = tree.childById(places[parents[node]], nameIds[nameIndexes[node]]);
    }
    return places;
  }
}
