// The nodes of a packed tree: each one's parent, function and amounts.
import type { ByteCursor } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { FOLDED_LIMITS } from '../../formats/folded-reader.js';
import { ROOT } from '../../profile/call-tree.js';

/** Flags for the fields that a node has. They lie below a run's length, and in version 1 below a function's index. */
const HAS = { distance: 1, weight: 2, events: 4 };
const FLAGS = 8;

const bytesPerIndex = (functions: number) => Math.max(1, Math.ceil((32 - Math.clz32(functions - 1)) / 8));

/** The high bytes, if there are any, follow the low ones. */
function indexesIn(bytes: Buffer, indexes: Int32Array, functions: number): void {
  const count = indexes.length - 1;
  const [hasSecond, hasThird] = [bytes.length > count, bytes.length > 2 * count];
  for (let at = 0; at < count; at++) {
    const index = bytes[at] | (hasSecond ? bytes[count + at] << 8 : 0) | (hasThird ? bytes[2 * count + at] << 16 : 0);
    if (index >= functions) throw invalid(at + 1);
    indexes[at + 1] = index;
  }
}

const invalid = (node: number) => new FormatError(`node ${node} of its tree is invalid`);

export class PackedNodes {
  readonly parents: Int32Array;
  /** The index of each node's function. */
  readonly indexes: Int32Array;
  /** These come in runs of three: a node, its weight and its events. */
  readonly amounts: number[] = [];

  private constructor(size: number) {
    this.parents = new Int32Array(size);
    this.indexes = new Int32Array(size);
  }

  /** Reads the nodes of version 1, where each node's fields are together. */
  static inRows(cursor: ByteCursor, size: number, functions: number): PackedNodes {
    const nodes = new PackedNodes(size);
    for (let node = ROOT + 1; node < size; node++) {
      const head = cursor.uleb();
      if (head >= functions * FLAGS) throw invalid(node);
      nodes.indexes[node] = head / FLAGS;
      nodes.readRun(node, node, head, cursor, cursor);
    }
    return nodes.endingAt(cursor);
  }

  /**
   * Reads the nodes of version 2. A run is a chain of nodes, each the child of the one before, of which only the last has
   * amounts.
   */
  static inColumns([runs, distances, amounts, indexBytes]: ByteCursor[], size: number, functions: number): PackedNodes {
    const nodes = new PackedNodes(size);
    for (let first = ROOT + 1; first < size; ) {
      const head = runs.uleb();
      const last = first + Math.floor(head / FLAGS);
      nodes.readRun(first, last, head, distances, amounts);
      first = last + 1;
    }
    const start = indexBytes.skip(bytesPerIndex(functions) * (size - 1));
    indexesIn(indexBytes.bytes.subarray(start, indexBytes.position), nodes.indexes, functions);
    return nodes.endingAt(runs, distances, amounts, indexBytes);
  }

  private readRun(first: number, last: number, flags: number, distances: ByteCursor, amounts: ByteCursor): void {
    const { parents } = this;
    const distance = flags & HAS.distance ? distances.uleb() : 1;
    const weight = flags & HAS.weight ? amounts.f64() : 0;
    const events = flags & HAS.events ? amounts.f64() : 0;
    const hasAmounts = weight >= 0 && events >= 0 && weight + events <= FOLDED_LIMITS.count;
    if (!(last < parents.length && distance >= 1 && distance <= first && hasAmounts)) throw invalid(first);
    parents[first] = first - distance;
    for (let node = first + 1; node <= last; node++) parents[node] = node - 1;
    if (weight + events > 0) this.amounts.push(last, weight, events);
  }

  private endingAt(...columns: ByteCursor[]): this {
    if (!columns.every(({ atEnd }) => atEnd)) throw new FormatError('its tree goes on past its last node');
    return this;
  }
}
