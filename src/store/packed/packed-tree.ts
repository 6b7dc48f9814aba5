// A call tree as versions 1 and 2 of the store wrote it.

import { ByteCursor } from '../../base/byte-cursor.js';
import { columnsOf } from '../../base/columns.js';
import { FormatError } from '../../base/errors.js';
import { FOLDED_LIMITS } from '../../formats/folded-reader.js';
import { CallTree } from '../../profile/call-tree.js';
import { copyStacks, DROP, type Places } from '../../profile/copy-tree.js';
import { type PlaceChoice, wantsPlaces } from '../../profile/detail.js';
import type { FrameTable } from '../../profile/frame-table.js';
import { PackedNames } from './packed-names.js';
import { PackedNodes } from './packed-nodes.js';
import { type NodeFrames, unpackPlaces } from './packed-places.js';

/** Version 1 starts with the number of its functions, which is never this. */
const IN_COLUMNS = 0;

export interface Unpacking {
  places?: PlaceChoice;
  /** Asked for only if it is needed. */
  packedPlaces?(): Buffer | undefined;
  /** A tree that has no events of its own gets this total, shared out by weight. */
  events?: number;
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

  /** Returns where each node went, which is `DROP` for a number that is no node's. If it fails, no weight has been added. */
  addTo(tree: CallTree, unpacking: Unpacking = {}): Places {
    const { amounts, parents } = this.nodes;
    const { indexes, nameIds } = this.framesIn(tree.frames, unpacking);
    const source = new CallTree(tree.frames);
    for (let node = 1; node < this.size; node++) source.append(parents[node], nameIds[indexes[node]]);
    const placeOf = copyStacks(source, tree);
    const eventsPerWeight = this.eventsPerWeight(unpacking.events ?? 0);
    for (let at = 0; at < amounts.length; at += 3) {
      tree.add(placeOf(amounts[at]), amounts[at + 1], amounts[at + 2] + eventsPerWeight * amounts[at + 1]);
    }
    return (node) => (node < this.size ? placeOf(node) : DROP);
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

  private framesIn(frames: FrameTable, { places, packedPlaces }: Unpacking): NodeFrames {
    const { indexes } = this.nodes;
    const functionIds = this.names.internInto(frames);
    const isKept = places
      ? Uint8Array.from(functionIds, (id) => Number(wantsPlaces(places, frames.rowOf(id))))
      : undefined;
    const bytes = isKept?.includes(1) ? packedPlaces?.() : undefined;
    return isKept && bytes?.length
      ? unpackPlaces(bytes, frames, { indexes, functionIds, isKept })
      : { indexes, nameIds: functionIds };
  }
}
