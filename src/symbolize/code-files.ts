import { basename } from 'node:path';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { Pending } from '../base/pending.js';
import { FileSymbols, type SymbolDigest } from '../binary/symbols/file-symbols.js';
import { VDSO_FILE } from '../linux/records.js';
import { reasonOf, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { FileTraits } from '../reader/file-requests.js';
import type { Access } from './access.js';
import { CodeFile, nextVersion } from './code-file.js';
import { FileReading } from './file-reading.js';
import type { FileTables } from './file-tables.js';
import { type MappedFile, mappedFileOfVdso } from './mapped-files.js';
import type { Holding } from './memory-budget.js';

const IDLE_MS = 10 * 60_000;
/** A file whose process is alive, yet cannot be had, is not asked for again and again. */
const MAX_TRIES = 16;
const RETRY_MS = 60_000;
/** Failures after which the very next sample may have better luck. */
const PASSING: UnnamedCause[] = ['process_gone', 'file_changed'];
/** A file that is copied without end would keep every copy's id. A successor lets it fall idle. */
const MAX_COPIES = 64;
/** What is held for a file beside its table and symbols. */
const FILE_BYTES = 4096;
const MAX_IDLE_FILES = 1024;

interface Listener {
  /** What was known of a file's names no longer holds. */
  onForget(file: CodeFile): void;
  onTable(): void;
}

/** The executable files in use, by the ids that the walker gives them. */
export class CodeFiles {
  /** The kernel's walker has no use for unwind tables. */
  buildsTables = true;
  /** Whether to keep hold of the files that have lines. That keeps their mounts busy, so it is for a recording alone. */
  keepsHold = false;
  /** The most that the symbols of idle files may take. */
  maxIdleBytes = Infinity;
  private readonly all = new Map<CodeFile, Holding>();
  private readonly byId = new Map<number, CodeFile>();
  private readonly byIdentity = new Map<string, CodeFile>();
  private readonly byLabel = new Map<string, CodeFile>();
  private readonly stale = new WeakSet<CodeFile>();
  private readonly runtimeNames = new Set<string>();
  /** Unknown to the walker, but perhaps still in a side up to this one. */
  private readonly retiring = new Map<CodeFile, number>();
  private readonly clock = { drain: 0 };
  private readonly vdso = mappedFileOfVdso();
  private countAtSweep = 0;

  constructor(
    private readonly access: Access,
    private readonly tables: FileTables,
    private readonly maxIds: number,
    private readonly listener: Listener,
  ) {}

  /** Whether so many files are new that a drain should let go of some. */
  get isCrowded(): boolean {
    return this.byId.size - this.countAtSweep > this.maxIds / 4;
  }

  get(id: number): CodeFile | undefined {
    return this.byId.get(id);
  }

  /** Whether a known file of this name holds a runtime. */
  holdsRuntime(path: string): boolean {
    return this.runtimeNames.has(basename(path));
  }

  /** Resolves when the files met so far are read, or have stalled. */
  async settled(): Promise<void> {
    const open = () =>
      [...this.all.keys()].flatMap(({ reading }) => (reading?.pending.isOver === false ? reading.pending : []));
    for (let pendings = open(); pendings.length > 0; pendings = open())
      await Promise.all(pendings.map(({ over }) => over));
  }

  addVdso(): void {
    if (!this.tables.isSettled(this.byId.get(VDSO_FILE) ?? this.meet(this.vdso))) this.meet(this.vdso);
  }

  /** Reads whatever is not yet known of a file. Its id may lead to another `CodeFile` once it is identified. */
  meet(mappedFile: MappedFile): CodeFile {
    const { facts, name, account } = mappedFile;
    const file =
      this.byId.get(facts.id) ??
      this.add(facts.id, new CodeFile(name, { id: account.id, uid: account.uid }, this.clock));
    file.use();
    this.retiring.delete(file);
    this.tables.publish(file);
    const isComplete = file.isGenerated || (this.tables.isSettled(file) && (file.symbols || file.cause === 'bad_file'));
    if (!file.reading && (!isComplete || this.stale.delete(file))) void this.read(file, mappedFile);
    return file;
  }

  /** Has the files with this build id read once more, when they are next sampled. */
  readAgain(buildId: string): void {
    for (const file of this.all.keys()) {
      if (file.traits?.buildId !== buildId || this.retiring.has(file)) continue;
      this.stale.add(file);
      this.tables.publish(file, { wantsNotice: true });
    }
  }

  /** Gives nothing if the file has been let go, or if several that differ have this path and build id. */
  htlHashOf(path: string, buildId?: string): string | undefined {
    const hashes = new Set<string>();
    for (const { origin, traits } of this.all.keys())
      if (traits && origin?.path === path && traits.buildId === buildId) hashes.add(traits.htlHash);
    return hashes.size === 1 ? [...hashes][0] : undefined;
  }

  /** Has the walker announce a file again, when it meets it in another process. */
  passOver(id: number): void {
    const file = this.byId.get(id);
    if (file) this.tables.publish(file, { wantsNotice: true });
    else this.tables.withdrawId(id);
  }

  /** This is called after each drain, which has noted the files that it used. `swaps` is how many there have been by now. */
  sweep(drain: number, swaps: number): void {
    for (const [file, lastDrain] of this.retiring) if (lastDrain <= drain) this.forget(file);
    this.clock.drain = drain + 1;
    const nowMs = performance.now();
    const files = [...this.all.keys()].filter(
      (file) => !file.reading && !file.ids.has(VDSO_FILE) && !this.retiring.has(file),
    );
    const excessIdle = files.filter(({ isIdle }) => isIdle).length - MAX_IDLE_FILES;
    let excessIds = Math.max(this.byId.size - this.maxIds, excessIdle);
    let excessBytes = files.reduce(
      (sum, file) => sum + (file.isIdle ? (file.symbols?.bytes ?? 0) : 0),
      -this.maxIdleBytes,
    );
    for (const file of files.sort((one, other) => one.usedAtMs - other.usedAtMs)) {
      if (excessIds > 0 || nowMs - file.usedAtMs > IDLE_MS || (file.isIdle && (excessBytes > 0 || !file.traits))) {
        excessIds -= file.ids.size;
        excessBytes -= file.symbols?.bytes ?? 0;
        this.tables.withdraw(file);
        this.retiring.set(file, swaps + 1);
      } else if (!file.isIdle && this.deservesRetry(file, nowMs)) {
        this.retry(file);
      }
    }
    this.countAtSweep = this.byId.size;
    this.tables.shrink();
    this.addVdso();
  }

  /** Has every file announced anew, as after `buildsTables` has changed. */
  async withdrawAll(): Promise<void> {
    await this.settled();
    for (const file of this.all.keys()) this.tables.withdraw(file);
    this.addVdso();
  }

  close(): void {
    for (const file of this.all.keys()) this.forget(file);
  }

  private add(id: number, file: CodeFile): CodeFile {
    file.ids.add(id);
    this.byId.set(id, file);
    if (!this.all.has(file))
      this.all.set(
        file,
        file.holding(() => this.dropSymbols(file, 'memory_budget')),
      );
    return file;
  }

  private async read(met: CodeFile, mappedFile: MappedFile): Promise<void> {
    let file = met;
    const progress = { identified: new Pending(), pending: new Pending() };
    const end = () => [progress.identified.end(), progress.pending.end()];
    file.reading = progress;
    let reading: FileReading | undefined;
    try {
      reading = await FileReading.begin(this.access, mappedFile, () => {
        if (!file.symbols) file.cause = 'slow_target';
        end();
      });
      if (!file.traits) file = this.identify(file, await reading.traits(this.buildsTables));
      const { caught } = reading;
      file.mayHaveLines &&= caught !== undefined;
      if (caught && !file.origin?.kept) {
        const kept = this.keepsHold && file.traits?.hasLines ? caught : undefined;
        file.origin = { facts: mappedFile.facts, path: caught.pathInRoot, rights: mappedFile.rights, kept };
      }
      progress.identified.end();
      if (file.reading !== progress && file.reading) return;
      file.reading = progress;
      if (file.traits) await this.readContents(file, file.traits, reading);
      file.failures = 0;
    } catch (error) {
      await this.failed(file, error);
    } finally {
      if (!reading?.caught || reading.caught !== file.origin?.kept) reading?.close();
      if (file.reading === progress) file.reading = undefined;
      end();
    }
  }

  private identify(file: CodeFile, traits: FileTraits | undefined): CodeFile {
    const twin = traits && this.byIdentity.get(traits.identity);
    if (twin && twin.ids.size < MAX_COPIES && !this.retiring.has(twin)) {
      this.tables.withdraw(file);
      for (const id of file.ids) this.add(id, twin);
      file.ids.clear();
      this.forget(file);
      twin.use();
      this.tables.publish(twin);
      return twin;
    }
    file.traits = traits;
    file.isGenerated = !traits;
    if (!traits) file.cause = 'generated_code';
    else this.register(file, traits, twin);
    this.tables.publish(file);
    return file;
  }

  private register(file: CodeFile, { identity, buildId, runtime }: FileTraits, twin: CodeFile | undefined): void {
    this.byIdentity.set(identity, file);
    if (runtime) this.runtimeNames.add(file.name);
    // Two programs of one name must not share the frames that are only that name and an address.
    const namesake = this.byLabel.get(file.name);
    const isSame = !namesake || namesake === twin || (buildId !== undefined && buildId === namesake.traits?.buildId);
    if (!namesake) this.byLabel.set(file.name, file);
    if (!isSame)
      file.label =
        twin?.label ?? `${file.name}@${(buildId ?? Buffer.from(identity, 'base64').toString('hex')).slice(0, 8)}`;
  }

  private async readContents(file: CodeFile, traits: FileTraits, reading: FileReading): Promise<void> {
    const place = async (table: Awaited<ReturnType<FileReading['table']>>) => {
      if (await this.tables.place(file, table)) this.listener.onTable();
    };
    const lackedTable = !this.tables.isSettled(file);
    if (lackedTable) await place(this.buildsTables ? await reading.table(traits) : undefined);
    if (!file.symbols) this.setSymbols(file, await reading.symbols(traits));
    if (traits.hasAllSymbols || (file.hasDebugFile && !lackedTable) || !file.symbols) return;
    const debug = await reading.debugFile(this.buildsTables).catch((error: unknown) => log.debug(messageOf(error)));
    file.mayHaveLines = traits.hasLines || debug !== undefined;
    if (!debug) return;
    this.setSymbols(file, debug.symbols);
    file.hasDebugFile = true;
    if (debug.table) await place(debug.table);
  }

  private setSymbols(file: CodeFile, digest: SymbolDigest): void {
    const symbols = new FileSymbols(digest);
    const holding = this.all.get(file);
    this.dropSymbols(file, 'memory_budget');
    if (holding && this.access.budget.claim(holding, FILE_BYTES + symbols.bytes)) {
      file.symbols = symbols;
      return;
    }
    file.wantedBytes = FILE_BYTES + symbols.bytes;
    log.warn(`${file.name} has no names, as its symbols have no room; raise general.target_memory_mb`, 'symbol space');
  }

  private dropSymbols(file: CodeFile, cause: UnnamedCause): void {
    const holding = this.all.get(file);
    if (holding) this.access.budget.release(holding);
    // One that comes back into use is read again at once, if there is room.
    if (file.symbols && file.isIdle) this.tables.publish(file, { wantsNotice: true });
    Object.assign(file, {
      wantedBytes: FILE_BYTES + (file.symbols?.bytes ?? 0),
      symbols: undefined,
      hasDebugFile: false,
      version: nextVersion(),
      cause,
    });
    this.listener.onForget(file);
  }

  private async failed(file: CodeFile, error: unknown): Promise<void> {
    const cause = reasonOf(error);
    log.debug(`cannot read ${file.name}: ${messageOf(error)}`);
    Object.assign(file, { cause, failedAtMs: performance.now(), failures: file.failures + 1 });
    if (PASSING.includes(cause) && file.failures < MAX_TRIES) {
      this.tables.withdraw(file);
      return;
    }
    if (cause === 'open_files') log.warn(`some code has no names, as ${messageOf(error)}`, cause);
    else if (cause === 'slow_target')
      log.warn(`${file.name} has no names, as reading it does not end; is its mount hung?`, cause);
    else if (cause === 'no_access')
      log.warn(`cannot open ${file.name}, so it has no names; see \`stackprobe doctor\``, cause);
    if (!this.tables.isSettled(file)) await this.tables.place(file, undefined);
  }

  private deservesRetry(file: CodeFile, nowMs: number): boolean {
    const holding = this.all.get(file);
    if (file.failures > 0)
      return file.cause !== 'bad_file' && (file.cause === 'open_files' || nowMs - file.failedAtMs > RETRY_MS);
    if (file.cause === 'memory_budget' && !file.symbols && holding)
      return this.access.budget.hasRoom(holding, file.wantedBytes);
    return this.tables.couldNowFit(file);
  }

  private retry(file: CodeFile): void {
    if (file.failures > 0 || this.tables.couldNowFit(file)) this.tables.withdraw(file);
    else this.tables.publish(file, { wantsNotice: true });
  }

  private forget(file: CodeFile): void {
    for (const id of file.ids) this.byId.delete(id);
    file.ids.clear();
    this.dropSymbols(file, 'process_gone');
    file.origin?.kept?.handle.close();
    file.origin?.kept?.root?.close();
    if (file.traits && this.byIdentity.get(file.traits.identity) === file) this.byIdentity.delete(file.traits.identity);
    if (this.byLabel.get(file.name) === file) this.byLabel.delete(file.name);
    this.all.delete(file);
    this.retiring.delete(file);
  }
}
