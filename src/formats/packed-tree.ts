// A call tree in a few bytes a frame. Folded text repeats every caller on every line, and is many times slower to merge.
import { ByteCursor } from '../base/byte-cursor.js';
import { ByteWriter } from '../base/byte-writer.js';
import { FormatError } from '../base/errors.js';
import { grown } from '../base/typed-arrays.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { type PlaceChoice, wantsPlaces } from '../profile/detail.js';
import type { FrameTable } from '../profile/frame-table.js';
import { FOLDED_LIMITS } from './folded-reader.js';
import { PackedNames } from './packed-names.js';

/** A node starts with its function's index, above these flags for the fields that follow. */
const HAS = { distance: 1, weight: 2, events: 4 };
const FLAG_BITS = 3;

/** Its functions, stacks and amounts. `packPlaces` has the rest. */
export function packTree(tree: CallTree): Buffer {
  const { frames } = tree;
  const indexes = new Int32Array(tree.names.length);
  const used = [ROOT];
  for (let node = ROOT + 1; node < tree.size; node++) {
    const id = frames.functionOf(tree.nameIdOf(node));
    indexes[id] ||= used.push(id);
  }
  const writer = new ByteWriter(64 * used.length + 8 * tree.size);
  writer.uleb(used.length);
  writer.uleb(tree.size);
  for (const [index, id] of used.sort((a, b) => (frames.keyOf(a) < frames.keyOf(b) ? -1 : 1)).entries()) {
    indexes[id] = index;
    writer.text(frames.keyOf(id));
  }
  for (let node = ROOT + 1; node < tree.size; node++) {
    const distance = node - tree.parentOf(node);
    const weight = tree.selfOf(node);
    const events = tree.eventsOf(node);
    const flags = (distance > 1 ? HAS.distance : 0) | (weight > 0 ? HAS.weight : 0) | (events > 0 ? HAS.events : 0);
    writer.uleb((indexes[frames.functionOf(tree.nameIdOf(node))] << FLAG_BITS) | flags);
    if (distance > 1) writer.uleb(distance);
    if (weight > 0) writer.f64(weight);
    if (events > 0) writer.f64(events);
  }
  return writer.bytes;
}

/** Each node's line and address, as changes from those of the last node in the same function. Empty if none has any. */
export function packPlaces(tree: CallTree): Buffer {
  const { frames } = tree;
  const writer = new ByteWriter();
  const last = new Float64Array(2 * tree.names.length);
  for (let node = ROOT + 1; frames.hasPlaces && node < tree.size; node++) {
    const id = tree.nameIdOf(node);
    const at = 2 * frames.functionOf(id);
    writer.zigzag(frames.lineOf(id) - last[at]);
    writer.zigzag(frames.addressOf(id) - last[at + 1]);
    last[at] = frames.lineOf(id);
    last[at + 1] = frames.addressOf(id);
  }
  return writer.bytes;
}

export interface Unpacking {
  places?: PlaceChoice;
  /** What `packPlaces` gave, asked for only if it is needed. */
  packedPlaces?(): Buffer | undefined;
  /** For a tree that has no events of its own: their total, to be shared out by weight. */
  events?: number;
}

/** The files of one query share most of their functions, and are asked the same. 1 is no, and 2 yes. */
const verdicts = new WeakMap<FrameTable, { choice: PlaceChoice; byId: Uint8Array }>();

/** For each function, whether its places are wanted. */
function keptAmong(frames: FrameTable, functionIds: Int32Array, choice: PlaceChoice): Uint8Array {
  const isKept = new Uint8Array(functionIds.length);
  if (choice === true) return isKept.fill(1);
  const known = verdicts.get(frames);
  const byId = grown(known?.choice === choice ? known.byId : new Uint8Array(), frames.names.length);
  verdicts.set(frames, { choice, byId });
  for (let index = 0; index < isKept.length; index++) {
    const id = functionIds[index];
    byId[id] ||= 1 + Number(wantsPlaces(choice, frames.rowOf(id)));
    isKept[index] = byId[id] - 1;
  }
  return isKept;
}

/** A packed tree that has been checked, under the limits of folded text. */
export class PackedTree {
  readonly size: number;
  private readonly names: PackedNames;
  private readonly parents: Int32Array;
  private readonly nameIndexes: Int32Array;
  /** Runs of three: a node, its weight and its events. */
  private readonly amounts: number[] = [];
  private total = 0;
  private events = 0;

  constructor(bytes: Buffer) {
    const cursor = new ByteCursor(bytes);
    const [nameCount, size] = [cursor.uleb(), cursor.uleb()];
    if (nameCount > FOLDED_LIMITS.names || size > FOLDED_LIMITS.frames || nameCount + size > bytes.length) {
      throw new FormatError('its tree has more names or frames than it can hold');
    }
    this.size = size;
    this.names = new PackedNames(cursor, nameCount);
    this.parents = new Int32Array(size);
    this.nameIndexes = new Int32Array(size);
    for (let node = ROOT + 1; node < size; node++) this.readNode(cursor, node);
    if (!cursor.atEnd) throw new FormatError('its tree goes on past its last node');
  }

  forEachWeight(visit: (node: number, weight: number) => void): void {
    const { amounts } = this;
    for (let at = 0; at < amounts.length; at += 3) if (amounts[at + 1] > 0) visit(amounts[at], amounts[at + 1]);
  }

  /** Returns where each node went. If it fails, no weight has been added. */
  addTo(tree: CallTree, unpacking: Unpacking = {}): Int32Array {
    const { amounts, parents, nameIndexes } = this;
    const functionIds = this.names.internInto(tree);
    const placedIds = this.placedIds(tree, functionIds, unpacking);
    const places = new Int32Array(parents.length);
    for (let node = ROOT + 1; node < places.length; node++) {
      places[node] = tree.childById(
        places[parents[node]],
        placedIds ? placedIds[node] : functionIds[nameIndexes[node]],
      );
    }
    const eventsPerWeight = this.events === 0 && this.total > 0 ? (unpacking.events ?? 0) / this.total : 0;
    for (let at = 0; at < amounts.length; at += 3) {
      tree.add(places[amounts[at]], amounts[at + 1], amounts[at + 2] + eventsPerWeight * amounts[at + 1]);
    }
    return places;
  }

  private readNode(cursor: ByteCursor, node: number): void {
    const head = cursor.uleb();
    const distance = head & HAS.distance ? cursor.uleb() : 1;
    const weight = head & HAS.weight ? cursor.f64() : 0;
    const events = head & HAS.events ? cursor.f64() : 0;
    const hasAmounts = weight >= 0 && events >= 0 && weight + events <= FOLDED_LIMITS.count;
    if (!(head < this.names.count << FLAG_BITS && distance >= 1 && distance <= node && hasAmounts)) {
      throw new FormatError(`node ${node} of its tree is invalid`);
    }
    this.parents[node] = node - distance;
    this.nameIndexes[node] = head >>> FLAG_BITS;
    if (weight + events === 0) return;
    this.amounts.push(node, weight, events);
    this.total += weight;
    this.events += events;
  }

  private placedIds(
    { frames }: CallTree,
    functionIds: Int32Array,
    { places, packedPlaces }: Unpacking,
  ): Int32Array | undefined {
    if (!places) return undefined;
    const isKept = keptAmong(frames, functionIds, places);
    const bytes = isKept.includes(1) ? packedPlaces?.() : undefined;
    if (!bytes?.length) return undefined;
    const cursor = new ByteCursor(bytes);
    const last = new Float64Array(2 * functionIds.length);
    const ids = new Int32Array(this.size);
    for (let node = ROOT + 1; node < ids.length; node++) {
      const index = this.nameIndexes[node];
      const line = last[2 * index] + cursor.zigzag();
      const address = last[2 * index + 1] + cursor.zigzag();
      if (!(line >= 0 && line < 2 ** 32 && address >= 0 && address < 2 ** 52))
        throw new FormatError(`node ${node} has an invalid place`);
      last[2 * index] = line;
      last[2 * index + 1] = address;
      ids[node] = isKept[index] ? frames.placeIn(functionIds[index], line, address) : functionIds[index];
    }
    return ids;
  }
}
