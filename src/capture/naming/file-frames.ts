import { ByteCappedCache } from '../../base/byte-capped-cache.js';
import { Uint32Map } from '../../base/uint32-map.js';
import { Frame, type Stack, UNKNOWN_FRAME } from '../../profile/sample.js';
import { FileSymbols } from '../../symbols/file-symbols.js';
import type { CodeFile } from '../code/code-file.js';

interface Blank {
  stack: Stack;
  index: number;
  offset: number;
}

/** The offsets named in one file. All those in a function share one frame. */
class NamedOffsets {
  private readonly frames = [UNKNOWN_FRAME];
  private readonly byOffset = new Uint32Map();
  private readonly byName = new Map<string, number>();

  get size(): number {
    return this.byOffset.size;
  }

  get(offset: number): Frame | undefined {
    const index = this.byOffset.get(offset);
    return index === 0 ? undefined : this.frames[index];
  }

  lookUp(offset: number, symbols: FileSymbols): Frame {
    const { frame, named } = symbols.lookup(offset);
    const index = this.byName.get(frame) ?? this.frames.push(new Frame(frame, named)) - 1;
    this.byName.set(frame, index);
    this.byOffset.set(offset, index);
    return this.frames[index];
  }
}

/** Names the frames that are in files. Each distinct offset is looked up once. */
export class FileFrames {
  private readonly symbols: ByteCappedCache<CodeFile, FileSymbols>;
  private readonly named = new Map<CodeFile, NamedOffsets>();
  private readonly blanks = new Map<CodeFile, Blank[]>();

  /** Past `maxOffsets`, they are all looked up afresh. */
  constructor(
    symbolBytes: number,
    private readonly maxOffsets: number,
  ) {
    this.symbols = new ByteCappedCache(symbolBytes);
  }

  /** Adds a frame to a stack. One that is new stays blank until `fillBlanks`. */
  append(stack: Stack, file: CodeFile, offset: number): void {
    const index = stack.frames.push(UNKNOWN_FRAME) - 1;
    const frame = this.named.get(file)?.get(offset);
    if (frame) this.fill(stack, index, file, frame);
    else if (!this.blanks.get(file)?.push({ stack, index, offset })) this.blanks.set(file, [{ stack, index, offset }]);
  }

  /** A file at a time, so that its symbols are read at most once even when they do not all fit in the cache. */
  fillBlanks(): void {
    if ([...this.named.values()].reduce((sum, { size }) => sum + size, 0) > this.maxOffsets) this.named.clear();
    for (const [file, blanks] of this.blanks) {
      const symbols = this.symbols.get(file) ?? new FileSymbols(file.elf, file.debugElf, file.name);
      const named = this.named.get(file) ?? new NamedOffsets();
      for (const { stack, index, offset } of blanks) {
        this.fill(stack, index, file, named.get(offset) ?? named.lookUp(offset, symbols));
      }
      this.named.set(file, named);
      this.symbols.set(file, symbols, symbols.bytes);
    }
    this.blanks.clear();
  }

  forget(file: CodeFile): void {
    this.named.delete(file);
    this.symbols.delete(file);
  }

  private fill(stack: Stack, index: number, file: CodeFile, frame: Frame): void {
    stack.frames[index] = frame;
    if (frame.hasSymbol) return;
    stack.unnamed++;
    if (file.buildId) stack.buildIds = { ...stack.buildIds, [file.name]: file.buildId };
  }
}
