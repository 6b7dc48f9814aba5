import { ByteCappedCache } from '../base/byte-capped-cache.js';
import { UNKNOWN } from '../profile/frames.js';
import type { Stack } from '../profile/sample.js';
import { FileSymbols } from '../symbols/file-symbols.js';
import type { CodeFile } from './code-file.js';

/** About 3 MB. Past it, names are looked up afresh. */
const MAX_NAMED_OFFSETS = 60_000;

type Name = ReturnType<FileSymbols['lookup']>;

interface Blank {
  stack: Stack;
  index: number;
  offset: number;
}

interface Names {
  byOffset: Map<number, Name>;
  /** So that all offsets in a function share one string. */
  byFrame: Map<string, Name>;
}

/** Names the frames that are in files. Each distinct offset is looked up once. */
export class FileNames {
  private readonly symbols: ByteCappedCache<CodeFile, FileSymbols>;
  private readonly names = new Map<CodeFile, Names>();
  private readonly blanks = new Map<CodeFile, Blank[]>();
  private namedOffsets = 0;

  constructor(symbolBytes: number) {
    this.symbols = new ByteCappedCache(symbolBytes);
  }

  /** Adds a frame to a stack. One that is new stays blank until `fillBlanks`. */
  append(stack: Stack, file: CodeFile, offset: number): void {
    const index = stack.frames.push(UNKNOWN) - 1;
    const name = this.names.get(file)?.byOffset.get(offset);
    if (name) this.fill(stack, index, file, name);
    else if (!this.blanks.get(file)?.push({ stack, index, offset })) this.blanks.set(file, [{ stack, index, offset }]);
  }

  /** A file at a time, so that its symbols are read at most once even when they do not all fit in the cache. */
  fillBlanks(): void {
    if (this.namedOffsets > MAX_NAMED_OFFSETS) {
      this.names.clear();
      this.namedOffsets = 0;
    }
    for (const [file, blanks] of this.blanks) {
      const symbols = this.symbols.get(file) ?? new FileSymbols(file.elf, file.debugElf, file.name);
      const names = this.names.get(file) ?? { byOffset: new Map(), byFrame: new Map() };
      for (const { stack, index, offset } of blanks) {
        this.fill(stack, index, file, names.byOffset.get(offset) ?? this.lookUp(symbols, names, offset));
      }
      this.names.set(file, names);
      this.symbols.set(file, symbols, symbols.bytes);
    }
    this.blanks.clear();
  }

  forget(file: CodeFile): void {
    this.namedOffsets -= this.names.get(file)?.byOffset.size ?? 0;
    this.names.delete(file);
    this.symbols.delete(file);
  }

  private lookUp(symbols: FileSymbols, { byOffset, byFrame }: Names, offset: number): Name {
    const found = symbols.lookup(offset);
    const name = byFrame.get(found.frame) ?? found;
    byFrame.set(name.frame, name);
    byOffset.set(offset, name);
    this.namedOffsets++;
    return name;
  }

  private fill(stack: Stack, index: number, file: CodeFile, { frame, named }: Name): void {
    stack.frames[index] = frame;
    if (named) return;
    stack.unnamed++;
    if (file.buildId) stack.buildIds = { ...stack.buildIds, [file.name]: file.buildId };
  }
}
