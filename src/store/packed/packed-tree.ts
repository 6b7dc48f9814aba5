// A call tree in a few bytes a frame. Folded text repeats every caller on every line, and is many times slower to merge.
import { ByteCursor } from '../../base/byte-cursor.js';
import { ByteWriter } from '../../base/byte-writer.js';
import { columnsOf, joinedColumns } from '../../base/columns.js';
import { FormatError } from '../../base/errors.js';
import { FOLDED_LIMITS } from '../../formats/folded-reader.js';
import { type CallTree, ROOT } from '../../profile/call-tree.js';
import { type PlaceChoice, wantsPlaces } from '../../profile/detail.js';
import type { FrameTable } from '../../profile/frame-table.js';
import type { Outline } from '../../profile/outline.js';
import { PackedNames, packNames } from './packed-names.js';
import { PackedNodes, packNodes } from './packed-nodes.js';
import { packPlaces, unpackPlaces } from './packed-places.js';

/** Version 1 starts with the number of its functions, which is never this. */
const IN_COLUMNS = 0;

/** Its functions, stacks and amounts; and apart from those, since most queries do without, its lines and addresses. */
export function packTree(tree: CallTree): { stacks: Buffer; places: Buffer } {
  const { frames } = tree;
  const indexOf = new Int32Array(tree.names.length);
  const indexes = new Int32Array(tree.size);
  const used = [ROOT];
  for (let node = ROOT + 1; node < tree.size; node++) {
    indexes[node] = frames.functionOf(tree.nameIdOf(node));
    indexOf[indexes[node]] ||= used.push(indexes[node]);
  }
  const keys = used.map((id) => frames.keyOf(id)).sort();
  for (let index = 1; index < keys.length; index++) indexOf[frames.intern(keys[index])] = index;
  for (let node = ROOT + 1; node < tree.size; node++) indexes[node] = indexOf[indexes[node]];
  const head = new ByteWriter();
  for (const number of [IN_COLUMNS, keys.length, tree.size]) head.uleb(number);
  return {
    stacks: Buffer.concat([head.bytes, joinedColumns([...packNames(keys), ...packNodes(tree, indexes, keys.length)])]),
    places: packPlaces(tree, indexes, keys.length),
  };
}

export interface Unpacking {
  places?: PlaceChoice;
  /** Asked for only if it is needed. */
  packedPlaces?(): Buffer | undefined;
  /** For a tree that has no events of its own: their total, to be shared out by weight. */
  events?: number;
}

/** The files of one query share most of their functions, and are asked the same. */
const verdicts = new WeakMap<FrameTable, { choice: PlaceChoice; asked: number; kept: Set<number> }>();

/** For each function, whether its places are wanted; nothing if none's are. */
function keptAmong(frames: FrameTable, functionIds: Int32Array, choice: PlaceChoice): Uint8Array | undefined {
  if (choice === true) return new Uint8Array(functionIds.length).fill(1);
  const known = verdicts.get(frames);
  const { asked = 1, kept = new Set<number>() } = known?.choice === choice ? known : {};
  for (let id = asked; id < frames.names.length; id++) {
    if (frames.functionOf(id) === id && wantsPlaces(choice, frames.rowOf(id))) kept.add(id);
  }
  verdicts.set(frames, { choice, asked: frames.names.length, kept });
  const isKept = kept.size > 0 ? new Uint8Array(functionIds.map((id) => Number(kept.has(id)))) : undefined;
  return isKept?.includes(1) ? isKept : undefined;
}

/** A packed tree that has been checked, under the limits of folded text. */
export class PackedTree {
  readonly size: number;
  private readonly names: PackedNames;
  private readonly nodes: PackedNodes;

  constructor(bytes: Buffer) {
    const isInColumns = bytes[0] === IN_COLUMNS;
    const cursor = new ByteCursor(bytes, Number(isInColumns));
    const [functions, size] = [cursor.uleb(), cursor.uleb()];
    if (functions > FOLDED_LIMITS.names || size > FOLDED_LIMITS.frames || functions + size > bytes.length) {
      throw new FormatError('its tree has more names or frames than it can hold');
    }
    this.size = size;
    if (isInColumns) {
      const [shares, lengths, rests, ...nodeColumns] = columnsOf(bytes.subarray(cursor.position), 7);
      this.names = new PackedNames(functions, lengths, rests, shares);
      this.nodes = PackedNodes.inColumns(nodeColumns, size, functions);
    } else {
      this.names = new PackedNames(functions, cursor, cursor);
      this.nodes = PackedNodes.inRows(cursor, size, functions);
    }
  }

  forEachWeight(visit: (node: number, weight: number) => void): void {
    const { amounts } = this.nodes;
    for (let at = 0; at < amounts.length; at += 3) if (amounts[at + 1] > 0) visit(amounts[at], amounts[at + 1]);
  }

  /** Returns where each node went. If it fails, no weight has been added. */
  addTo(tree: CallTree, unpacking: Unpacking = {}): Int32Array {
    const { amounts, parents } = this.nodes;
    const places = tree.addNodes({ parents, ...this.framesIn(tree.frames, unpacking) });
    const eventsPerWeight = this.eventsPerWeight(unpacking.events ?? 0);
    for (let at = 0; at < amounts.length; at += 3) {
      tree.add(places[amounts[at]], amounts[at + 1], amounts[at + 2] + eventsPerWeight * amounts[at + 1]);
    }
    return places;
  }

  private eventsPerWeight(events: number): number {
    const { amounts } = this.nodes;
    let total = 0;
    for (let at = 0; events > 0 && at < amounts.length; at += 3) {
      if (amounts[at + 2] > 0) return 0;
      total += amounts[at + 1];
    }
    return total > 0 ? events / total : 0;
  }

  private framesIn(frames: FrameTable, { places, packedPlaces }: Unpacking): Omit<Outline, 'parents'> {
    const { indexes } = this.nodes;
    const functionIds = this.names.internInto(frames);
    const isKept = places ? keptAmong(frames, functionIds, places) : undefined;
    const bytes = isKept && packedPlaces?.();
    return isKept && bytes?.length
      ? unpackPlaces(bytes, frames, { indexes, functionIds, isKept })
      : { indexes, nameIds: functionIds };
  }
}
