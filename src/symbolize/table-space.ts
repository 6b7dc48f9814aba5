import { closeSync } from 'node:fs';
import type { EncodedTable } from '../binary/unwind/table-encoding.js';
import { BpfMap } from '../linux/bpf-map.js';
import { TABLE_BLOCK_WORDS, TABLE_CHUNK_BLOCKS, u32 } from '../linux/records.js';

export const BLOCK_BYTES = 4 * TABLE_BLOCK_WORDS;

export interface PlacedTable extends Omit<EncodedTable, 'words'> {
  firstBlock: number;
  blocks: number;
}

export function blocksFor({ words }: EncodedTable): number {
  return Math.ceil(words.length / TABLE_BLOCK_WORDS);
}

/** The kernel memory that holds every unwind table, each in a run of blocks. It grows and shrinks by chunks. */
export class TableSpace {
  private readonly isTaken: Buffer;
  private readonly chunks = new Map<number, BpfMap>();

  constructor(
    private readonly directory: BpfMap,
    maxChunks: number,
  ) {
    this.isTaken = Buffer.alloc(maxChunks * TABLE_CHUNK_BLOCKS);
    // The walker relies on the first block being there, and zero.
    this.isTaken[0] = 1;
    this.chunk(0);
  }

  get bytes(): number {
    return this.chunks.size * TABLE_CHUNK_BLOCKS * BLOCK_BYTES;
  }

  hasRoom(blocks: number): boolean {
    return this.isTaken.includes(Buffer.alloc(blocks));
  }

  place(table: EncodedTable): PlacedTable | undefined {
    const { words, ...layout } = table;
    const blocks = blocksFor(table);
    const firstBlock = this.isTaken.indexOf(Buffer.alloc(blocks));
    if (firstBlock < 0) return undefined;
    const block = new Uint32Array(TABLE_BLOCK_WORDS);
    for (let index = 0; index < blocks; index++) {
      block.set(words.subarray(index * TABLE_BLOCK_WORDS, (index + 1) * TABLE_BLOCK_WORDS));
      const at = firstBlock + index;
      this.chunk(Math.floor(at / TABLE_CHUNK_BLOCKS)).set(u32(at % TABLE_CHUNK_BLOCKS), Buffer.from(block.buffer));
    }
    this.isTaken.fill(1, firstBlock, firstBlock + blocks);
    return { ...layout, firstBlock, blocks };
  }

  /** No walker may be reading the table any more. */
  free({ firstBlock, blocks }: PlacedTable): void {
    this.isTaken.fill(0, firstBlock, firstBlock + blocks);
  }

  /** Gives back a few of the chunks that are empty. The kernel waits out a grace period for each. */
  shrink(maxChunks = 4): void {
    const isEmpty = (index: number) =>
      !this.isTaken.subarray(index * TABLE_CHUNK_BLOCKS, (index + 1) * TABLE_CHUNK_BLOCKS).includes(1);
    for (const [index, chunk] of [...this.chunks].filter(([index]) => isEmpty(index)).slice(0, maxChunks)) {
      this.directory.delete(u32(index));
      this.chunks.delete(index);
      closeSync(chunk.fd);
    }
  }

  close(): void {
    for (const { fd } of this.chunks.values()) closeSync(fd);
    this.chunks.clear();
  }

  private chunk(index: number): BpfMap {
    let chunk = this.chunks.get(index);
    if (!chunk) {
      chunk = BpfMap.array('table_chunk', BLOCK_BYTES, TABLE_CHUNK_BLOCKS);
      this.chunks.set(index, chunk);
      this.directory.set(u32(index), u32(chunk.fd));
    }
    return chunk;
  }
}
