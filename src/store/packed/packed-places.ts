// The lines and addresses of a packed tree's nodes. Each function lists its places once, and a node gives a rank in that list.
import { columnsOf } from '../../base/columns.js';
import { FormatError } from '../../base/errors.js';
import { ROOT } from '../../profile/call-tree.js';
import type { FrameTable } from '../../profile/frame-table.js';

/** Each node has an index into `nameIds`. */
export interface NodeFrames {
  indexes: Int32Array;
  nameIds: Int32Array;
}

/** Each node's frame, as an index among the ids of the places. `functionIds` and `isKept` are by function, and one that is not kept stands for all its places. */
export function unpackPlaces(
  bytes: Buffer,
  frames: FrameTable,
  { indexes, functionIds, isKept }: { indexes: Int32Array; functionIds: Int32Array; isKept: Uint8Array },
): NodeFrames {
  const [counts, firstLines, firstAddresses, lines, addresses, ranks] = columnsOf(bytes, 6);
  const starts = new Int32Array(functionIds.length + 1);
  const placeIds = new Int32Array(indexes.length);
  for (let index = 0, at = 0, firstLine = 0, firstAddress = 0; index < functionIds.length; starts[++index] = at) {
    const count = counts.uleb();
    if (at + count > placeIds.length) throw new FormatError('it has more places than nodes');
    if (count === 0) continue;
    firstLine += firstLines.zigzag();
    firstAddress += firstAddresses.zigzag();
    for (let rank = 0, line = firstLine, address = firstAddress; rank < count; rank++) {
      if (rank > 0) line += lines.zigzag();
      if (rank > 0) address += addresses.zigzag();
      if (!(line >= 0 && line < 2 ** 32 && address >= 0 && address < 2 ** 52))
        throw new FormatError(`function ${index} has an invalid place`);
      placeIds[at++] = isKept[index] ? frames.placeIn(functionIds[index], line, address) : functionIds[index];
    }
  }
  const placeIndexes = new Int32Array(indexes.length);
  for (let node = ROOT + 1; node < indexes.length; node++) {
    const start = starts[indexes[node]];
    const count = starts[indexes[node] + 1] - start;
    const rank = count > 1 ? ranks.uleb() : 0;
    if (rank >= count) throw new FormatError(`node ${node} has an invalid place`);
    placeIndexes[node] = start + rank;
  }
  return { indexes: placeIndexes, nameIds: placeIds };
}
