import { ascendingOrder, reordered } from '../../base/ascending-order.js';
import { checkRange } from '../../base/byte-source.js';
import { grown, lastAtOrBelow } from '../../base/typed-arrays.js';
import { type ElfFile, MAX_SECTION_BYTES, MAX_STRING_BYTES, type Segment } from '../elf/elf-file.js';
import { forEachSymbol, type SymbolTable } from '../elf/symbol-tables.js';
import { foldedSymbol, preferredAlias } from './readable-name.js';

/** STT_NOTYPE, which assembly often leaves on its functions, STT_FUNC and STT_GNU_IFUNC. */
const CODE_TYPES = new Set([0, 2, 10]);
const [STT_FUNC, STB_WEAK] = [2, 2];
/** It is set in the offset of a name if its symbol is weak or no plain function's, as an alias usually is. */
const MAY_BE_ALIAS = 2 ** 31;
/** At most this many symbols count at one address, and at most this many may enclose one another. */
const MAX_NEIGHBOURS = 32;
/** arm64's `$x` and `$d` mark code and data, and `.L` labels are the assembler's own. */
const NOT_A_FUNCTION = /^(\$[xd](\.|$)|\.L)/;

/** One symbol table's functions, by file offset. */
export class FunctionSymbols {
  readonly starts: Uint32Array;
  private readonly sizes: Uint32Array;
  private readonly nameOffsets: Uint32Array;
  private readonly nameAt: (offset: number) => string;

  /** `code` is from the file that runs, since the segments of a debug file are empty. */
  constructor(elf: ElfFile, table: SymbolTable, code: Segment[]) {
    checkRange(elf.source.size, table.namesOffset, table.namesBytes);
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
      names[count++] = nameOffset + ((info & 0xf) === STT_FUNC && info >> 4 !== STB_WEAK ? 0 : MAY_BE_ALIAS);
    });
    const order = ascendingOrder(starts.subarray(0, count));
    this.starts = reordered(starts, order);
    this.sizes = reordered(sizes, order);
    this.nameOffsets = reordered(names, order);
    // A slice of one string costs a tenth of what decoding each name does. Some tables are never asked for a name.
    let text: string | undefined;
    this.nameAt = (offset) => {
      if (table.namesBytes > MAX_SECTION_BYTES) return elf.stringAtOffset(table.namesOffset + offset);
      text ??= elf.source.read(table.namesOffset, table.namesBytes).toString('latin1');
      const rest = text.slice(offset, offset + MAX_STRING_BYTES);
      const name = rest.slice(0, rest.indexOf('\0') >>> 0);
      return Buffer.byteLength(name) === name.length ? name : Buffer.from(name, 'latin1').toString();
    };
  }

  /** Visits, in order, each run of code with the index of the innermost symbol whose size reaches it. */
  forEachRun(visit: (start: number, end: number, index: number) => void): void {
    const { starts, sizes } = this;
    const open: number[] = [];
    let position = 0;
    const advanceTo = (offset: number) => {
      for (let top = open.at(-1); top !== undefined && position < offset; top = open.at(-1)) {
        const end = Math.min(starts[top] + sizes[top], offset);
        if (end > position) visit(position, end, top);
        position = Math.max(position, end);
        if (end < offset) open.pop();
      }
      position = offset;
    };
    for (let index = 0; index < starts.length; index++) {
      if (sizes[index] === 0) continue;
      advanceTo(starts[index]);
      if (open.push(index) > MAX_NEIGHBOURS) open.shift();
    }
    advanceTo(2 ** 32);
  }

  /** The best name among a symbol and its aliases: those at its address that are no smaller. */
  nameOf(index: number, minSize: number = this.sizes[index]): string | undefined {
    const { starts } = this;
    const isAlone = starts[index - 1] !== starts[index] && starts[index + 1] !== starts[index];
    const last = isAlone ? index : lastAtOrBelow(starts, starts[index]);
    const [names, functions]: string[][] = [[], []];
    for (let at = last; at > last - MAX_NEIGHBOURS && starts[at] === starts[index]; at--) {
      const name = this.sizes[at] >= minSize && this.nameAt(this.nameOffsets[at] % MAY_BE_ALIAS);
      if (!name || NOT_A_FUNCTION.test(name)) continue;
      names.push(name);
      // Templates and inline functions are weak too.
      const isOwn = this.nameOffsets[at] < MAY_BE_ALIAS || name.startsWith('_Z');
      if (isOwn && this.sizes[at] > 0 && this.sizes[at] === this.sizes[index]) functions.push(name);
    }
    return names.length > 1 ? (foldedSymbol(functions) ?? preferredAlias(names)) : names[0];
  }

  /** The name of a symbol at exactly this offset, even one with no size. */
  labelAt(offset: number): string | undefined {
    const index = lastAtOrBelow(this.starts, offset);
    return this.starts[index] === offset ? this.nameOf(index, 0) : undefined;
  }

  hasSize(index: number): boolean {
    return this.sizes[index] > 0;
  }
}
