import { lastAtOrBelow } from '../../base/typed-arrays.js';

interface Piece<T> {
  end: number;
  mappedNs: number;
  owner: T;
}

/** The parts of one address space that are still mapped, each with who mapped it. */
export class MappedRanges<T> {
  private readonly starts: number[] = [];
  private readonly pieces: Piece<T>[] = [];

  get size(): number {
    return this.starts.length;
  }

  *[Symbol.iterator](): Iterator<{ bytes: number; owner: T }> {
    for (const [index, { end, owner }] of this.pieces.entries()) yield { bytes: end - this.starts[index], owner };
  }

  /** Takes the place of whatever was there. */
  map(start: number, end: number, mappedNs: number, owner: T): void {
    this.unmap(start, end, Infinity);
    const index = lastAtOrBelow(this.starts, start) + 1;
    this.starts.splice(index, 0, start);
    this.pieces.splice(index, 0, { end, mappedNs, owner });
  }

  /** Spares what was mapped after `sinceNs`. */
  unmap(start: number, end: number, sinceNs: number): void {
    const { starts, pieces } = this;
    const first = Math.max(0, lastAtOrBelow(starts, start));
    const count = lastAtOrBelow(starts, end - 1) + 1 - first;
    if (count <= 0 || end <= start) return;
    const left = pieces.slice(first, first + count).flatMap((piece, index): [number, Piece<T>][] => {
      const from = starts[first + index];
      if (piece.end <= start || piece.mappedNs > sinceNs) return [[from, piece]];
      const parts: [number, Piece<T>][] = [
        [from, { ...piece, end: start }],
        [end, piece],
      ];
      return parts.filter(([partStart, part]) => partStart < part.end);
    });
    starts.splice(first, count, ...left.map(([from]) => from));
    pieces.splice(first, count, ...left.map(([, piece]) => piece));
  }
}
