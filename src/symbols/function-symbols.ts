import { grown, lastAtOrBelow } from '../base/typed-arrays.js';
import { ascendingOrder, reordered } from '../elf/ascending-order.js';
import type { ElfFile, Segment } from '../elf/elf-file.js';
import { forEachSymbol, type SymbolTable } from '../elf/symbol-tables.js';
import { frameName } from '../profile/frames.js';
import { preferredAlias, readableName } from './readable-name.js';

/** STT_NOTYPE, which assembly often leaves on its functions, STT_FUNC and STT_GNU_IFUNC. */
const CODE_TYPES = new Set([0, 2, 10]);
/** How far back to look for aliases, and for a function that encloses the labels inside it. */
const MAX_NEIGHBOURS = 32;
/** arm64's `$x` and `$d` mark code and data, and `.L` labels are the assembler's own. */
const NOT_A_FUNCTION = /^(\$[xd](\.|$)|\.L)/;
const BYTES_PER_FRAME = 80;

/** One symbol table's functions by file offset. A name stays in the file until it is asked for. */
export class FunctionSymbols {
  private readonly starts: Uint32Array;
  private readonly sizes: Uint32Array;
  private readonly nameOffsets: Uint32Array;
  /** So that a function is read and demangled once, however many of its instructions are sampled. */
  private readonly frames = new Map<number, string | undefined>();
  private frameBytes = 0;

  /** `code` is from the file that runs, since the segments of a debug file are empty. */
  constructor(
    private readonly elf: ElfFile,
    private readonly table: SymbolTable,
    code: Segment[],
  ) {
    let starts = new Uint32Array(256);
    let sizes = new Uint32Array(256);
    let names = new Uint32Array(256);
    let count = 0;
    forEachSymbol(elf, table, (nameOffset, address, size, info) => {
      if (!CODE_TYPES.has(info & 0xf) || nameOffset === 0 || nameOffset >= table.namesBytes) return;
      const segment = code.find((it) => address >= it.address && address + size <= it.address + it.fileSize);
      if (!segment || address + size - segment.address + segment.offset >= 2 ** 32) return;
      if (count === starts.length) [starts, sizes, names] = [grown(starts), grown(sizes), grown(names)];
      starts[count] = address - segment.address + segment.offset;
      sizes[count] = size;
      names[count++] = nameOffset;
    });
    const order = ascendingOrder(starts.subarray(0, count));
    this.starts = reordered(starts, order);
    this.sizes = reordered(sizes, order);
    this.nameOffsets = reordered(names, order);
  }

  get bytes(): number {
    return this.starts.byteLength * 3 + this.frameBytes;
  }

  /** The frame of the innermost symbol whose size reaches this offset. */
  covering(offset: number): string | undefined {
    const last = lastAtOrBelow(this.starts, offset);
    for (let index = last; index >= 0 && index > last - MAX_NEIGHBOURS; index--) {
      const start = this.starts[index];
      if (offset < start + this.sizes[index]) return this.frameAmong(index, start, offset - start + 1);
    }
    return undefined;
  }

  /** The frame of a symbol at exactly this offset, even one with no size. */
  startingAt(offset: number): string | undefined {
    return this.frameAmong(lastAtOrBelow(this.starts, offset), offset, 0);
  }

  private frameAmong(last: number, start: number, minSize: number): string | undefined {
    const aliases: number[] = [];
    for (let index = last; index > last - MAX_NEIGHBOURS && this.starts[index] === start; index--) {
      if (this.sizes[index] >= minSize) aliases.push(this.nameOffsets[index]);
    }
    if (aliases.length === 0) return undefined;
    const key = last * MAX_NEIGHBOURS + aliases.length - 1;
    if (!this.frames.has(key)) {
      const names = aliases.map((offset) => this.elf.stringAtOffset(this.table.namesOffset + offset));
      const name = preferredAlias(names.filter((alias) => !NOT_A_FUNCTION.test(alias)));
      const frame = name && frameName(readableName(name));
      this.frames.set(key, frame);
      this.frameBytes += BYTES_PER_FRAME + (frame?.length ?? 0);
    }
    return this.frames.get(key);
  }
}
