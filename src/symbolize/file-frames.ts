import { Batches, Pending } from '../base/pending.js';
import { addressAt } from '../binary/elf/elf-file.js';
import type { FileSymbols } from '../binary/symbols/file-symbols.js';
import { MAX_RANGE_BYTES } from '../binary/symbols/native-code.js';
import { plainName } from '../binary/symbols/readable-name.js';
import { type FunctionRow, unnamedName } from '../profile/frames.js';
import type { UnnamedCause } from '../profile/unnamed-causes.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import { CodeCache } from './code-cache.js';
import type { CodeFile } from './code-file.js';
import { type Finder, LineRequests } from './file-lines.js';
import { type FrameRun, STATE } from './frame-cache.js';

const MAX_BYTES = 16 << 20;
/** A large program shows functions that it has not shown before for days, and most of them only once. */
const MAX_UNUSED_DRAINS = 256;
/** What the cache has of a function, beside its start. */
const KNOWN = { lines: 0, name: 1, bounds: 2 };

function rowIn({ name: fileName, origin, traits }: CodeFile, kind: FunctionRow['kind'], name: string): FunctionRow {
  return {
    kind,
    name,
    module: origin?.path ?? fileName,
    buildId: traits?.buildId,
    isRuntime: traits?.runtime !== undefined,
  };
}

function addUnnamed(run: FrameRun, file: CodeFile, start: number, address: number, cause: UnnamedCause): undefined {
  run.addRow(rowIn(file, 'unnamed', unnamedName(file.label, start)), address);
  run.setCause(cause);
}

const withStub = (name: string, isStub: boolean): string => (isStub ? `${name}@plt` : name);

/** The functions of one file that have been sampled lately. */
class FileFunctions {
  readonly cache: CodeCache;
  readonly lines: LineRequests;
  private isClosed = false;
  /** The names that readers have given in this drain, by their symbols. */
  private readonly demangled = new Map<string, string>();
  private readonly demangling: Batches<string, string>;

  constructor(
    access: Access,
    private readonly file: CodeFile,
    private readonly symbols: FileSymbols,
  ) {
    this.cache = new CodeCache(
      access.budget,
      file.holding(() => this.cache.clear()),
      MAX_BYTES,
    );
    this.lines = new LineRequests(
      access,
      file,
      (start, from, offset) => !this.isClosed && this.cache.keep(start, KNOWN.lines, from, offset),
    );
    this.demangling = new Batches(async (mangled, onStall) => {
      const asker = { uid: file.account.uid, source: `names of ${file.name}`, onStall };
      const names = await access.readers.ask('demangle', { symbols: mangled }, asker).catch(() => mangled);
      for (const [index, symbol] of mangled.entries()) this.demangled.set(symbol, names[index]);
    });
  }

  addFrames(run: FrameRun, offset: number, process: Process): Pending | undefined {
    const { file, symbols, cache } = this;
    const [index, address] = [symbols.runAt(offset), symbols.addressOf(offset)];
    const range = index < 0 ? undefined : symbols.rangeOf(index);
    const lines = range && cache.use(range.start, KNOWN.lines);
    if (lines) return void run.addCode(cache.code, lines, address - range.start, address);

    const unnamed = range && cache.use(range.start, KNOWN.bounds);
    if (unnamed) {
      run.addCode(cache.code, unnamed, -1, address);
      return void run.setCause('no_symbol');
    }

    const named = range && cache.use(range.start, KNOWN.name);
    if (named) run.addCode(cache.code, named, -1, address);
    else {
      const found = symbols.nameOf(index);
      if (!found || !range) return addUnnamed(run, file, address, address, 'no_symbol');
      if ('address' in found) {
        cache.keepRow(range.start, KNOWN.bounds, rowIn(file, 'unnamed', unnamedName(file.label, found.address)));
        return addUnnamed(run, file, found.address, address, 'no_symbol');
      }
      const name = 'plain' in found ? found.plain : this.readable(found.symbol);
      if (name instanceof Pending) return name;
      const isStub = 'isStub' in found && found.isStub;
      const row = rowIn(file, 'native', withStub(name, isStub));
      run.addRow(row, address);
      cache.keepRow(range.start, isStub ? KNOWN.lines : KNOWN.name, row);
      if (isStub) return undefined;
    }
    // Lines for our own samples would keep a reader alive, whose samples would do so in turn.
    if (!file.mayHaveLines || range.end - range.start > MAX_RANGE_BYTES || process.isOurs) return undefined;
    this.lines.want(range, process, () => run.frames.rowOf(run.ids.values[0]));
    run.state |= STATE.lacksLines | STATE.mayChange;
    return undefined;
  }

  endDrain(): void {
    this.symbols.rest();
    this.demangled.clear();
    this.lines.endDrain();
    this.cache.endDrain();
  }

  close(): void {
    this.isClosed = true;
    this.cache.clear();
  }

  /** A target's symbol is demangled by a reader, as a hostile one can take any time and memory. */
  private readable(symbol: string): string | Pending {
    const name = this.demangled.get(symbol) ?? plainName(symbol);
    return name ?? this.demangling.add(symbol, symbol);
  }
}

/** Names the frames that are in files. */
export class FileFrames {
  private readonly byFile = new Map<CodeFile, FileFunctions>();

  constructor(private readonly access: Access) {}

  /** Whether this drain has met functions whose lines are yet to be read. */
  get wantsLines(): boolean {
    return [...this.byFile.values()].some(({ lines }) => lines.hasWanted);
  }

  /** Adds the frames at an offset, or gives what to wait for. */
  addFrames(run: FrameRun, file: CodeFile, offset: number, process: Process): Pending | undefined {
    const { reading, symbols } = file;
    if (reading && !reading.pending.isOver) return reading.pending;
    if (!symbols) return this.addFrameForNow(run, file, offset);
    const functions = this.byFile.get(file) ?? new FileFunctions(this.access, file, symbols);
    this.byFile.set(file, functions);
    return functions.addFrames(run, offset, process);
  }

  /** Adds the best that can be said of an offset whose frames are still being read. */
  addFrameForNow(run: FrameRun, file: CodeFile, offset: number): undefined {
    const address = file.traits && addressAt(file.traits.code, offset);
    const found = file.symbols?.nameOf(file.symbols.runAt(offset));
    run.state |= STATE.mayChange;
    if (!found || 'address' in found)
      return addUnnamed(
        run,
        file,
        found?.address ?? address ?? offset,
        address ?? 0,
        file.symbols ? 'not_read_yet' : file.cause,
      );
    const name = 'plain' in found ? found.plain : withStub(plainName(found.symbol) ?? found.symbol, found.isStub);
    run.addRow(rowIn(file, 'native', name), address);
  }

  /** Resolves when the lines that this drain lacks are read, or have stalled. */
  async readLines(find: Finder, isChosen: (file: CodeFile) => boolean, isLastChance: boolean): Promise<void> {
    const chosen = [...this.byFile].filter(([file, { lines }]) => lines.hasWanted && isChosen(file));
    await Promise.all(
      chosen.map(
        ([, { lines }]) =>
          new Promise<void>((resolve) => void lines.readWanted(find, resolve, isLastChance).then(resolve)),
      ),
    );
  }

  endDrain(): void {
    for (const functions of this.byFile.values()) functions.endDrain();
  }

  dropUnused(): void {
    for (const { cache } of this.byFile.values()) cache.dropUnused(MAX_UNUSED_DRAINS);
  }

  forget(file: CodeFile): void {
    this.byFile.get(file)?.close();
    this.byFile.delete(file);
  }
}
