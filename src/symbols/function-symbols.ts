import { grown, lastAtOrBelow } from '../base/typed-arrays.js';
import { ascendingOrder, reordered } from '../elf/ascending-order.js';
import type { ElfFile, Segment } from '../elf/elf-file.js';
import { forEachSymbol, type SymbolTable } from '../elf/symbol-tables.js';
import { preferredAlias } from './readable-name.js';

/** STT_NOTYPE, which assembly often leaves on its functions, STT_FUNC and STT_GNU_IFUNC. */
const CODE_TYPES = new Set([0, 2, 10]);
/** How far back to look for aliases, and for a function that encloses the labels inside it. */
const MAX_NEIGHBOURS = 32;
/** arm64's `$x` and `$d` mark code and data, and `.L` labels are the assembler's own. */
const NOT_A_FUNCTION = /^(\$[xd](\.|$)|\.L)/;

/** One symbol table's functions by file offset. The names stay in the file. */
export class FunctionSymbols {
  private readonly starts: Uint32Array;
  private readonly sizes: Uint32Array;
  private readonly nameOffsets: Uint32Array;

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
    return this.starts.byteLength * 3;
  }

  /** The innermost symbol whose size reaches this offset. */
  covering(offset: number): string | undefined {
    const last = lastAtOrBelow(this.starts, offset);
    for (let index = last; index >= 0 && index > last - MAX_NEIGHBOURS; index--) {
      const start = this.starts[index];
      if (offset < start + this.sizes[index]) return this.nameAmong(index, start, offset - start + 1);
    }
    return undefined;
  }

  /** A symbol at exactly this offset, even one with no size. */
  startingAt(offset: number): string | undefined {
    return this.nameAmong(lastAtOrBelow(this.starts, offset), offset, 0);
  }

  private nameAmong(last: number, start: number, minSize: number): string | undefined {
    const names: string[] = [];
    for (let index = last; index > last - MAX_NEIGHBOURS && this.starts[index] === start; index--) {
      if (this.sizes[index] < minSize) continue;
      names.push(this.elf.stringAtOffset(this.table.namesOffset + this.nameOffsets[index]));
    }
    return preferredAlias(names.filter((name) => !NOT_A_FUNCTION.test(name)));
  }
}
