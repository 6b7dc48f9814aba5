import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { BpfMap } from '../../linux/bpf-map.js';
import { runningProgramsEnded } from '../../linux/grace-period.js';
import { CODE_FILE, FILE_STATE, TABLE_BLOCK_WORDS, u64 } from '../../linux/records.js';
import type { EncodedTable } from '../../unwind/table-encoding.js';
import { TableQueue } from '../../unwind/table-queue.js';
import { blocksFor, type PlacedTable, TableSpace } from '../../unwind/table-space.js';
import type { Kernel } from '../kernel/kernel.js';
import type { CodeFile } from './code-file.js';

interface Entry {
  state: number;
  table?: PlacedTable;
  /** For a table that found no space. */
  neededBlocks?: number;
}

/** Gives the walker each file's unwind table, within the memory allowed for them. */
export class FileTables {
  /** A file used since this time is in use, and keeps its table. */
  inUseSinceMs = 0;
  private readonly entries = new Map<CodeFile, Entry>();
  private readonly building = new Map<CodeFile, Promise<void>>();
  private readonly queue = new TableQueue();
  private readonly space: TableSpace;
  private readonly files: BpfMap;

  constructor(
    kernel: Kernel,
    private readonly onTable: () => void,
  ) {
    this.space = new TableSpace(kernel.map('tables'), kernel.sizes.tables);
    this.files = kernel.map('files');
  }

  isBuilding(file: CodeFile): boolean {
    return this.building.has(file);
  }

  async settled(): Promise<void> {
    await Promise.all(this.building.values());
  }

  /** Tells the walker of a file under each of its ids, and builds its table if that is wanted and missing. */
  offer(file: CodeFile, state: number): void {
    if (!this.entries.has(file)) {
      this.entries.set(file, { state });
      if (state === FILE_STATE.pending) this.build(file);
    }
    this.publish(file);
  }

  /** Makes the walker forget a file. It will announce it again if it meets it. */
  async withdraw(files: CodeFile[]): Promise<void> {
    const tables = files.flatMap((file) => this.entries.get(file)?.table ?? []);
    for (const file of files) {
      this.entries.delete(file);
      for (const id of file.ids) this.files.delete(u64(id));
    }
    if (tables.length > 0) await runningProgramsEnded();
    for (const table of tables) this.space.free(table);
  }

  /** Gives the files that found no space another try, where there is some now. */
  retryWithoutSpace(): void {
    for (const [file, { neededBlocks }] of this.entries) {
      if (neededBlocks && this.isInUse(file) && !this.isBuilding(file) && this.victimsFor(neededBlocks))
        this.build(file);
    }
  }

  private isInUse(file: CodeFile): boolean {
    return file.usedAtMs >= this.inUseSinceMs;
  }

  private build(file: CodeFile): void {
    const { elf, debugElf } = file;
    if (!elf) return;
    const built = this.queue
      .build(elf, debugElf)
      .then((table) => (table ? this.place(file, table) : { state: FILE_STATE.no_table }))
      .catch((error: unknown): Entry => {
        log.warn(`stacks end at ${file.name}, whose unwind data is unusable: ${messageOf(error)}`, 'unwind data');
        return { state: FILE_STATE.no_table };
      })
      .then((entry) => {
        this.building.delete(file);
        this.entries.set(file, entry);
        this.publish(file);
        if (entry.table) this.onTable();
      });
    this.building.set(file, built);
  }

  private async place(file: CodeFile, encoded: EncodedTable): Promise<Entry> {
    const neededBlocks = blocksFor(encoded);
    if (!this.space.hasRoom(neededBlocks)) await this.withdraw(this.victimsFor(neededBlocks) ?? []);
    const table = this.space.place(encoded);
    if (table) return { state: FILE_STATE.has_table, table };
    log.warn(
      `stacks end at ${file.name}, as its unwind table has no room; raise general.unwind_table_mb`,
      'table space',
    );
    return { state: FILE_STATE.no_space, neededBlocks };
  }

  /** The least recently used files whose tables would make room, if any would. */
  private victimsFor(blocks: number): CodeFile[] | undefined {
    const idle = [...this.entries]
      .flatMap(([file, { table }]) => (table && !this.isInUse(file) ? { file, table } : []))
      .sort((one, other) => one.file.usedAtMs - other.file.usedAtMs);
    for (let count = 0; ; count = count * 2 + 1) {
      const victims = idle.slice(0, count);
      const tables = victims.map(({ table }) => table);
      if (this.space.hasRoom(blocks, tables)) return victims.map(({ file }) => file);
      if (count >= idle.length) return undefined;
    }
  }

  private publish(file: CodeFile): void {
    const entry = this.entries.get(file);
    if (!entry) return;
    const record = Buffer.alloc(CODE_FILE.bytes);
    if (entry.table) {
      const { firstBlock, rulesWord, firstPage, pages } = entry.table;
      record.writeUInt32LE(firstBlock * TABLE_BLOCK_WORDS, CODE_FILE.table_word);
      record.writeUInt32LE(firstBlock * TABLE_BLOCK_WORDS + rulesWord, CODE_FILE.rules_word);
      record.writeUInt32LE(firstPage, CODE_FILE.first_page);
      record.writeUInt32LE(pages, CODE_FILE.pages);
    }
    record.writeUInt16LE(entry.state, CODE_FILE.state);
    record.writeUInt16LE(file.runtime ? 1 : 0, CODE_FILE.holds_runtime);
    for (const id of file.ids) this.files.set(u64(id), record);
  }
}
