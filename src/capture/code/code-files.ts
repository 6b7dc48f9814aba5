import { basename } from 'node:path';
import { bufferSource } from '../../base/byte-source.js';
import { log } from '../../base/log.js';
import { ElfFile, unlessMalformed } from '../../elf/elf-file.js';
import { FILE_STATE, u64, VDSO_FILE } from '../../linux/records.js';
import { OpenFile } from '../../linux/target-files.js';
import { startupFilesOf } from '../../processes/command-files.js';
import { codeMappingsOf, liveThreadOf, type Mapping, openMappedRange, openMapping } from '../../processes/mappings.js';
import { openMemory } from '../../processes/memory.js';
import type { Kernel } from '../kernel/kernel.js';
import type { Process } from '../process-table.js';
import { CodeFile, type Whereabouts } from './code-file.js';
import { FileTables } from './file-tables.js';

/** An open file keeps its disk space and its mount busy, so one that no sample needs is let go. */
const IDLE_MS = 10 * 60_000;
/** A file whose process is alive, yet cannot be opened, is not asked for again and again. */
const MAX_TRIES = 16;
/** A file that is copied without end would keep every copy's id. A successor lets it fall idle. */
const MAX_COPIES = 64;
const ELF_MAGIC = '\x7fELF';

interface Listener {
  /** What was known of a file's names no longer holds. */
  onForget(file: CodeFile): void;
  onTable(): void;
}

/** Every 64-bit process has the same vDSO, so ours stands for all. */
function ownVdso(): ElfFile | undefined {
  const mapping = codeMappingsOf('self').find(({ path }) => path === '[vdso]');
  const memory = openMemory('self');
  if (!mapping || !memory) return undefined;
  try {
    return unlessMalformed(() => new ElfFile(bufferSource(memory.read(mapping.start, mapping.end - mapping.start))));
  } finally {
    memory.close();
  }
}

/** The executable files in use, by the ids that the walker gives them. */
export class CodeFiles {
  /** The kernel's walker has no use for unwind tables. */
  buildsTables = true;
  private readonly all = new Set<CodeFile>();
  private readonly byId = new Map<number, CodeFile>();
  private readonly byIdentity = new Map<string, CodeFile>();
  private readonly failedTries = new Map<CodeFile, number>();
  private readonly runtimeNames = new Set<string>();
  private readonly tables: FileTables;
  /** Unknown to the walker since the last drain, but perhaps still in the side that it was filling. */
  private retiring = new Set<CodeFile>();
  private sweptAtMs = performance.now();
  private countAtSweep = 0;

  constructor(
    private readonly kernel: Kernel,
    private readonly listener: Listener,
  ) {
    this.tables = new FileTables(kernel, listener.onTable);
  }

  private get maxFiles(): number {
    return this.kernel.sizes.files / 8;
  }

  /** Whether so many files are new that a drain should let go of some. */
  get isCrowded(): boolean {
    return this.all.size - this.countAtSweep > this.maxFiles / 2;
  }

  get(id: number): CodeFile | undefined {
    return this.byId.get(id);
  }

  /** Whether a known file of this name holds a runtime. */
  holdsRuntime(path: string): boolean {
    return this.runtimeNames.has(basename(path));
  }

  /** Resolves when the tables asked for so far are built. */
  settled(): Promise<void> {
    return this.tables.settled();
  }

  addVdso(): void {
    this.register(VDSO_FILE, this.byId.get(VDSO_FILE) ?? new CodeFile('[vdso]', ownVdso()));
  }

  /** For a file that the walker has met in a process, which may be about to exit. */
  announced(id: number, name: string, process: Process, tid: number, start: number, end: number): void {
    const known = this.byId.get(id);
    if (known && !this.failedTries.has(known)) {
      this.register(id, known);
      return;
    }
    // Drains close files, and may fall behind a flood of new ones.
    if (this.all.size - this.failedTries.size >= 2 * this.maxFiles) {
      this.missed(id, known ?? new CodeFile(name), false);
      return;
    }
    const mapped = openMappedRange(process.pid, tid, start, end);
    if (mapped) this.add(mapped.file, { path: mapped.path, tid, debugDirs: process.verdict.debugDirs });
    if (this.byId.get(id) === known)
      this.missed(id, known ?? new CodeFile(name), liveThreadOf(process.pid) !== undefined);
  }

  /** The file behind one of a thread's mappings. */
  addMapping(tid: number, mapping: Mapping, debugDirs: string[]): CodeFile | undefined {
    const mapped = openMapping(tid, mapping);
    return mapped && this.add(mapped.file, { path: mapped.path, tid, debugDirs });
  }

  /** All the files that a process has mapped. */
  addProcess(pid: number, debugDirs: string[]): CodeFile[] {
    const tid = liveThreadOf(pid);
    return tid === undefined
      ? []
      : codeMappingsOf(tid).flatMap((mapping) => this.addMapping(tid, mapping, debugDirs) ?? []);
  }

  /** The files that a program is expected to map when it starts. */
  addProgram(program: string, debugDirs: string[]): void {
    for (const path of startupFilesOf(program)) {
      const file = OpenFile.open(path);
      if (file) this.add(file, { path, debugDirs });
    }
  }

  /** Takes over an open file. */
  private add(opened: OpenFile, whereabouts: Whereabouts): CodeFile | undefined {
    const id = this.kernel.idOf(opened);
    const known = this.byId.get(id);
    if (id === 0 || (known && !this.failedTries.has(known))) {
      opened.close();
      return known && this.register(id, known);
    }
    if (known) this.forget(known);

    const elf = unlessMalformed(() => new ElfFile(opened));
    const fresh = new CodeFile(basename(whereabouts.path), elf, opened);
    const twin = fresh.identity ? this.byIdentity.get(fresh.identity) : undefined;
    const file = twin && twin.ids.size < MAX_COPIES ? twin : fresh;
    if (file === fresh) file.findRuntime();
    else fresh.close();
    if (file.findDebugFile(whereabouts)) this.listener.onForget(file);
    // JIT compilers map their code from memory files; .NET does by default.
    const isElf = elf || unlessMalformed(() => opened.read(0, ELF_MAGIC.length).toString('latin1')) === ELF_MAGIC;
    file.isGenerated = !isElf;
    return this.register(id, file);
  }

  /** Called after each drain, which has noted the files that it used. */
  async sweep(): Promise<void> {
    const nowMs = performance.now();
    for (const file of this.retiring) {
      if (file.usedAtMs < this.sweptAtMs) this.forget(file);
    }
    const oldestFirst = [...this.all]
      .filter((file) => !file.ids.has(VDSO_FILE) && !this.tables.isBuilding(file))
      .sort((one, other) => one.usedAtMs - other.usedAtMs);
    // Files take descriptors, and their ids take room in the kernel's map.
    let excess = Math.max(oldestFirst.length - this.maxFiles, this.byId.size - this.kernel.sizes.files / 2);
    this.retiring = new Set();
    for (const file of oldestFirst) {
      if (excess <= 0 && nowMs - file.usedAtMs <= IDLE_MS) break;
      excess -= file.ids.size;
      this.retiring.add(file);
    }
    this.tables.inUseSinceMs = this.sweptAtMs;
    this.sweptAtMs = nowMs;
    this.countAtSweep = this.all.size;
    await this.tables.withdraw([...this.retiring]);
    this.addVdso();
    this.tables.retryWithoutSpace();
  }

  /** Has every file announced anew, as after `buildsTables` has changed. */
  async withdrawAll(): Promise<void> {
    await this.settled();
    await this.tables.withdraw([...this.all]);
    this.addVdso();
  }

  async close(): Promise<void> {
    await this.settled();
    for (const file of this.all) file.close();
  }

  private register(id: number, file: CodeFile): CodeFile {
    this.remember(id, file);
    if (file.isGenerated) this.tables.offer(file, FILE_STATE.generated_code);
    else this.tables.offer(file, file.elf && this.buildsTables ? FILE_STATE.pending : FILE_STATE.no_table);
    return file;
  }

  private remember(id: number, file: CodeFile): void {
    file.ids.add(id);
    file.usedAtMs = performance.now();
    this.all.add(file);
    this.byId.set(id, file);
    if (file.identity && file.ids.size === 1) this.byIdentity.set(file.identity, file);
    if (file.runtime) this.runtimeNames.add(file.name);
  }

  /** Keeps the file's name for its frames, and lets the next sample in it announce it again. */
  private missed(id: number, file: CodeFile, countsAsTry: boolean): void {
    const tries = (this.failedTries.get(file) ?? 0) + Number(countsAsTry);
    this.failedTries.set(file, tries);
    this.remember(id, file);
    if (tries < MAX_TRIES) {
      this.kernel.map('files').delete(u64(id));
      return;
    }
    log.warn(`cannot open ${file.name} from its processes, so it has no names; see \`stackprobe doctor\``, 'open file');
    this.register(id, file);
  }

  private forget(file: CodeFile): void {
    void this.tables.withdraw([file]);
    for (const id of file.ids) this.byId.delete(id);
    if (file.identity && this.byIdentity.get(file.identity) === file) this.byIdentity.delete(file.identity);
    for (const holder of [this.all, this.retiring, this.failedTries]) holder.delete(file);
    this.listener.onForget(file);
    file.close();
  }
}
