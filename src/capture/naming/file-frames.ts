import { Batches, Pending } from '../../base/pending.js';
import { Uint32Map } from '../../base/uint32-map.js';
import { addressAt } from '../../elf/elf-file.js';
import { forEachFrameAt } from '../../profile/code-map.js';
import { type FunctionRow, unnamedName } from '../../profile/frames.js';
import { Frame } from '../../profile/sample.js';
import type { UnnamedCause } from '../../profile/unnamed-causes.js';
import type { FileSymbols } from '../../symbols/file-symbols.js';
import type { CodeRange } from '../../symbols/native-code.js';
import { quickName } from '../../symbols/readable-name.js';
import type { Access } from '../code/access.js';
import type { CodeFile } from '../code/code-file.js';
import { FileLines, type Finder } from '../code/file-lines.js';
import type { Process } from '../process-table.js';

function rowIn({ name: fileName, origin, traits }: CodeFile, kind: FunctionRow['kind'], name: string): FunctionRow {
  return {
    kind,
    name,
    module: origin?.path ?? fileName,
    buildId: traits?.buildId,
    isRuntime: traits?.runtime !== undefined,
  };
}

const unnamedFrame = (file: CodeFile, start: number, cause: UnnamedCause): Frame =>
  new Frame(rowIn(file, 'unnamed', unnamedName(file.label, start)), cause);

interface NamedFunction {
  frame: Frame;
  /** Absent where it has no name. */
  range?: CodeRange;
}

/** The offsets named in one file. All those in a function share one frame. */
class NamedOffsets {
  private readonly functions: NamedFunction[] = [];
  private readonly byOffset = new Uint32Map();
  private readonly byRun = new Map<number, number>();
  /** For names that may take long to demangle. */
  private readonly demangling: Batches<number, { run: number; symbol: string; isStub: boolean }>;

  constructor(
    private readonly file: CodeFile,
    private readonly symbols: FileSymbols,
    readers: Pick<Access['readers'], 'ask'>,
  ) {
    this.demangling = new Batches(async (wanted, onStall) => {
      const mangled = wanted.map(({ symbol }) => symbol);
      const asker = { uid: file.payer.uid, source: `names of ${file.name}`, onStall };
      const names = await readers.ask('demangle', { symbols: mangled }, asker).catch(() => mangled);
      for (const [index, { run, isStub }] of wanted.entries()) this.name(run, names[index], isStub);
    });
  }

  get size(): number {
    return this.byOffset.size;
  }

  functionAt(offset: number): NamedFunction | Pending {
    const known = this.byOffset.get(offset);
    if (known !== 0) return this.functions[known - 1];
    const run = this.symbols.runAt(offset);
    const found = this.byRun.get(run) ?? this.lookUp(run, offset);
    if (typeof found !== 'number') return found;
    this.byOffset.set(offset, found);
    return this.functions[found - 1];
  }

  /** Returns the function's place, from 1. */
  private lookUp(run: number, offset: number): number | Pending {
    const found = this.symbols.nameOf(run);
    if (!found)
      return this.functions.push({ frame: unnamedFrame(this.file, this.symbols.addressOf(offset), 'no_symbol') });
    if ('address' in found) return this.keep(run, { frame: unnamedFrame(this.file, found.address, 'no_symbol') });
    if ('plain' in found) return this.name(run, found.plain, false);
    const name = quickName(found.symbol);
    return name === undefined ? this.demangling.add(run, { run, ...found }) : this.name(run, name, found.isStub);
  }

  private name(run: number, name: string, isStub: boolean): number {
    const frame = new Frame(rowIn(this.file, 'native', isStub ? `${name}@plt` : name));
    return this.keep(run, { frame, range: isStub ? undefined : this.symbols.rangeOf(run) });
  }

  private keep(run: number, named: NamedFunction): number {
    this.byRun.set(run, this.functions.push(named));
    return this.functions.length;
  }
}

/** Names the frames that are in files. Each distinct offset is looked up once. */
export class FileFrames {
  private readonly named = new Map<CodeFile, NamedOffsets>();
  private readonly lines = new Map<CodeFile, FileLines>();

  /** Past `maxOffsets`, they are all looked up afresh. */
  constructor(
    private readonly access: Access,
    private readonly maxOffsets: number,
  ) {}

  /** Whether some of this drain's frames are provisional. */
  get wantsLines(): boolean {
    return [...this.lines.values()].some(({ hasWanted }) => hasWanted);
  }

  /** Adds the frames at an offset, outermost first, or gives what to wait for. */
  addFrames(frames: Frame[], file: CodeFile, offset: number, process: Process): Pending | undefined {
    const { reading, symbols } = file;
    if (reading && !reading.pending.isOver) return reading.pending;
    if (!symbols) return void frames.push(this.frameForNow(file, offset));
    const named = this.named.get(file) ?? new NamedOffsets(file, symbols, this.access.readers);
    this.named.set(file, named);
    const found = named.functionAt(offset);
    if (found instanceof Pending) return found;

    const [{ frame, range }, address] = [found, symbols.addressOf(offset)];
    const code = range && file.mayHaveLines ? this.linesOf(file).of(range, frame, process) : null;
    if (!code || !range) frames.push(frame.at(0, address, code === undefined));
    else
      forEachFrameAt(code, address - range.start, (of, line, isInnermost) =>
        frames.push(of.at(line, isInnermost ? address : 0)),
      );
    return undefined;
  }

  /** The best that can be said of an offset whose frame is still pending. */
  frameForNow(file: CodeFile, offset: number): Frame {
    const address = file.traits && addressAt(file.traits.code, offset);
    const found = file.symbols?.nameOf(file.symbols.runAt(offset));
    const frame =
      found && !('address' in found)
        ? new Frame(rowIn(file, 'native', 'plain' in found ? found.plain : (quickName(found.symbol) ?? found.symbol)))
        : unnamedFrame(file, found?.address ?? address ?? offset, file.symbols ? 'not_read_yet' : file.cause);
    return frame.at(0, address);
  }

  /** Resolves when the lines that this drain lacks are read, or have stalled. */
  async readLines(find: Finder): Promise<void> {
    const read = (lines: FileLines) =>
      new Promise<void>((resolve) => void lines.readWanted(find, resolve).then(resolve));
    await Promise.all([...this.lines.values()].filter(({ hasWanted }) => hasWanted).map(read));
  }

  endDrain(): void {
    for (const file of this.named.keys()) file.symbols?.rest();
    for (const lines of this.lines.values()) lines.endDrain();
    if ([...this.named.values()].reduce((sum, { size }) => sum + size, 0) > this.maxOffsets) this.named.clear();
  }

  forget(file: CodeFile): void {
    this.named.delete(file);
    this.lines.get(file)?.close();
    this.lines.delete(file);
  }

  private linesOf(file: CodeFile): FileLines {
    const lines = this.lines.get(file) ?? new FileLines(this.access, file);
    this.lines.set(file, lines);
    return lines;
  }
}
