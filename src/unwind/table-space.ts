import type { BpfMap } from '../linux/bpf-map.js';
import { TABLE_BLOCK_WORDS, u32 } from '../linux/records.js';
import type { EncodedTable } from './table-encoding.js';

export interface PlacedTable extends Omit<EncodedTable, 'words'> {
  firstBlock: number;
  blocks: number;
}

export function blocksFor({ words }: EncodedTable): number {
  return Math.ceil(words.length / TABLE_BLOCK_WORDS);
}

/** The one BPF array that holds every unwind table, each in a run of blocks. */
export class TableSpace {
  private readonly isTaken: Buffer;

  constructor(
    private readonly map: Pick<BpfMap, 'set'>,
    readonly blocks: number,
  ) {
    this.isTaken = Buffer.alloc(blocks);
    // The walker relies on the first block being zero.
    this.isTaken[0] = 1;
  }

  /** Whether a table of this size would fit, once the given ones were freed. */
  hasRoom(blocks: number, without: PlacedTable[] = []): boolean {
    const isTaken = Buffer.from(this.isTaken);
    for (const table of without) isTaken.fill(0, table.firstBlock, table.firstBlock + table.blocks);
    return isTaken.includes(Buffer.alloc(blocks));
  }

  place(table: EncodedTable): PlacedTable | undefined {
    const { words, ...layout } = table;
    const blocks = blocksFor(table);
    const firstBlock = this.isTaken.indexOf(Buffer.alloc(blocks));
    if (firstBlock < 0) return undefined;
    this.isTaken.fill(1, firstBlock, firstBlock + blocks);
    const block = new Uint32Array(TABLE_BLOCK_WORDS);
    for (let index = 0; index < blocks; index++) {
      block.set(words.subarray(index * TABLE_BLOCK_WORDS, (index + 1) * TABLE_BLOCK_WORDS));
      this.map.set(u32(firstBlock + index), Buffer.from(block.buffer));
    }
    return { ...layout, firstBlock, blocks };
  }

  /** No walker may be reading the table any more. */
  free({ firstBlock, blocks }: PlacedTable): void {
    this.isTaken.fill(0, firstBlock, firstBlock + blocks);
  }
}
