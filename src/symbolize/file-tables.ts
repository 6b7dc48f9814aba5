import { log } from '../base/log.js';
import type { EncodedTable } from '../binary/unwind/table-encoding.js';
import type { BpfMap } from '../linux/bpf-map.js';
import { runningProgramsEnded } from '../linux/grace-period.js';
import { CODE_FILE, FILE_STATE, NO_CODE_OFFSET, TABLE_BLOCK_WORDS, u64 } from '../linux/records.js';
import type { SharedMaps } from '../linux/shared-maps.js';
import type { CodeFile } from './code-file.js';
import type { Holding, MemoryBudget } from './memory-budget.js';
import { BLOCK_BYTES, blocksFor, type PlacedTable, TableSpace } from './table-space.js';

interface Entry {
  state: number;
  holding: Holding;
  table?: PlacedTable;
  /** This is set for a table that found no space. */
  wantedBlocks?: number;
}

/** Tells the walker of each file, and gives it the file's unwind table within the memory allowed. */
export class FileTables {
  private readonly entries = new Map<CodeFile, Entry>();
  private readonly space: TableSpace;
  private readonly files: BpfMap;
  /** Tables that a walker may still be reading. */
  private leaving: PlacedTable[] = [];
  private freeing: Promise<unknown> = Promise.resolve();

  constructor(
    kernel: SharedMaps,
    private readonly budget: MemoryBudget,
  ) {
    this.space = new TableSpace(kernel.map('tables'), kernel.sizes.tables);
    this.files = kernel.map('files');
  }

  get bytes(): number {
    return this.space.bytes;
  }

  /** Whether the file has been given a table, or a reason to have none. */
  isSettled(file: CodeFile): boolean {
    return this.entries.has(file);
  }

  /** Whether its table found no room, and would now. */
  couldNowFit(file: CodeFile): boolean {
    const { holding, wantedBlocks } = this.entries.get(file) ?? {};
    if (!holding || !wantedBlocks || !this.space.hasRoom(wantedBlocks)) return false;
    return this.budget.hasRoom(holding, wantedBlocks * BLOCK_BYTES);
  }

  /** Takes the place of any table that the file had. Returns whether the walker now has it. */
  async place(file: CodeFile, encoded: EncodedTable | undefined): Promise<boolean> {
    const holding = file.holding(() => this.withdraw(file));
    const blocks = encoded ? blocksFor(encoded) : 0;
    const bytes = blocks * BLOCK_BYTES;
    const fits = encoded && this.budget.hasRoom(holding, bytes);
    if (fits && !this.space.hasRoom(blocks)) await this.freeing;
    if (fits) this.budget.claim(holding, bytes);
    const table = fits ? this.space.place(encoded) : undefined;
    const before = this.entries.get(file);
    if (table) {
      this.entries.set(file, { state: FILE_STATE.has_table, holding, table });
    } else if (encoded) {
      this.budget.release(holding);
      log.warn(
        `stacks end at ${file.name}, as its unwind table has no room; raise general.target_memory_mb`,
        'table space',
      );
      this.entries.set(file, { state: FILE_STATE.no_space, holding, wantedBlocks: blocks });
    } else {
      this.entries.set(file, { state: FILE_STATE.no_table, holding });
    }
    this.publish(file);
    this.free(before);
    return table !== undefined;
  }

  /**
   * Tells the walker of a file, under each of its ids. `wantsNotice` has the walker announce it again, without losing the
   * table meanwhile.
   */
  publish(file: CodeFile, { wantsNotice = false } = {}): void {
    const { table, state = FILE_STATE.pending } = this.entries.get(file) ?? {};
    const record = Buffer.alloc(CODE_FILE.bytes);
    if (table) {
      const { firstBlock, rulesWord, firstPage, pages } = table;
      record.writeUInt32LE(firstBlock * TABLE_BLOCK_WORDS, CODE_FILE.table_word);
      record.writeUInt32LE(firstBlock * TABLE_BLOCK_WORDS + rulesWord, CODE_FILE.rules_word);
      record.writeUInt32LE(firstPage, CODE_FILE.first_page);
      record.writeUInt32LE(pages, CODE_FILE.pages);
    }
    record.writeUInt16LE(file.isGenerated ? FILE_STATE.generated_code : state, CODE_FILE.state);
    record[CODE_FILE.holds_runtime] = Number(file.traits?.runtime !== undefined);
    record[CODE_FILE.wants_notice] = Number(wantsNotice);
    const [first, ...others] = file.traits?.code ?? [];
    const hasOneBias =
      first && others.every(({ address, offset }) => address - offset === first.address - first.offset);
    record.writeUInt32LE(hasOneBias ? Math.min(first.offset, NO_CODE_OFFSET) : NO_CODE_OFFSET, CODE_FILE.code_offset);
    for (const id of file.ids) this.files.set(u64(id), record);
  }

  /** Makes the walker forget a file and its table. It will announce the file again if it meets it. */
  withdraw(file: CodeFile): void {
    for (const id of file.ids) this.withdrawId(id);
    this.free(this.entries.get(file));
    this.entries.delete(file);
  }

  withdrawId(id: number): void {
    this.files.delete(u64(id));
  }

  shrink(): void {
    this.space.shrink();
  }

  close(): void {
    this.space.close();
  }

  private free(entry: Entry | undefined): void {
    if (!entry?.table) return;
    this.budget.release(entry.holding);
    if (this.leaving.push(entry.table) > 1) return;
    this.freeing = this.freeing.then(async () => {
      const tables = this.leaving;
      this.leaving = [];
      await runningProgramsEnded();
      for (const table of tables) this.space.free(table);
    });
  }
}
