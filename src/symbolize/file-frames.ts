import { Pending } from '../base/pending.js';
import { Uint32Map } from '../base/uint32-map.js';
import { addressAt } from '../binary/elf/elf-file.js';
import type { FileSymbols } from '../binary/symbols/file-symbols.js';
import { quickName } from '../binary/symbols/readable-name.js';
import { forEachFrameAt } from '../profile/code-map.js';
import { Frame } from '../profile/sample.js';
import type { Process } from '../targets/process-table.js';
import type { Access } from './access.js';
import type { CodeFile } from './code-file.js';
import { FileLines, type Finder } from './file-lines.js';
import type { ModuleChoice } from './line-schedule.js';
import { NamedFunctions, rowIn, unnamedFrame } from './named-functions.js';

/** The frames at each offset of one file that a drain has met. */
class MetOffsets {
  private readonly places = new Uint32Map();
  private readonly frames: Frame[][] = [];

  get(offset: number): Frame[] | undefined {
    const place = this.places.get(offset);
    return place === 0 ? undefined : this.frames[place - 1];
  }

  set(offset: number, frames: Frame[]): void {
    this.places.set(offset, this.frames.push(frames));
  }
}

/** Names the frames that are in files. Each distinct offset is looked up once in a drain. */
export class FileFrames {
  private readonly named = new Map<CodeFile, NamedFunctions>();
  private readonly met = new Map<CodeFile, MetOffsets>();
  private readonly lines = new Map<CodeFile, FileLines>();

  /** Past `maxFunctions`, they are all looked up afresh. */
  constructor(
    private readonly access: Access,
    private readonly maxFunctions: number,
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
    const found = this.met.get(file)?.get(offset) ?? this.lookUp(file, symbols, offset, process);
    if (found instanceof Pending) return found;
    for (const frame of found) frames.push(frame);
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
  async readLines(find: Finder, isChosen: ModuleChoice): Promise<void> {
    const read = (lines: FileLines) =>
      new Promise<void>((resolve) => void lines.readWanted(find, resolve).then(resolve));
    const chosen = [...this.lines.values()].filter((lines) => lines.hasWanted && lines.wantedModules.some(isChosen));
    await Promise.all(chosen.map(read));
  }

  endDrain(): void {
    for (const named of this.named.values()) named.endDrain();
    for (const lines of this.lines.values()) lines.endDrain();
    if ([...this.named.values()].reduce((sum, { size }) => sum + size, 0) > this.maxFunctions) this.named.clear();
    this.met.clear();
  }

  forget(file: CodeFile): void {
    this.named.delete(file);
    this.met.delete(file);
    this.lines.get(file)?.close();
    this.lines.delete(file);
  }

  private lookUp(file: CodeFile, symbols: FileSymbols, offset: number, process: Process): Frame[] | Pending {
    const named = this.named.get(file) ?? new NamedFunctions(file, symbols, this.access.readers);
    this.named.set(file, named);
    const found = named.functionAt(offset);
    if (found instanceof Pending) return found;

    const [{ frame, range }, address] = [found, symbols.addressOf(offset)];
    const code = range && file.mayHaveLines ? this.linesOf(file).of(range, frame, process) : null;
    if (code === undefined) return [frame.at(0, address, true)];
    const frames = code && range ? [] : [frame.at(0, address)];
    if (code && range) {
      forEachFrameAt(code, address - range.start, (of, line, isInnermost) =>
        frames.push(of.at(line, isInnermost ? address : 0)),
      );
    }
    // Our own samples do without the lines that another process's would ask for.
    if (process.isOurs) return frames;
    if (!this.met.has(file)) this.met.set(file, new MetOffsets());
    this.met.get(file)?.set(offset, frames);
    return frames;
  }

  private linesOf(file: CodeFile): FileLines {
    const lines = this.lines.get(file) ?? new FileLines(this.access, file);
    this.lines.set(file, lines);
    return lines;
  }
}
