import { bufferSource } from '../base/byte-source.js';
import { lastAtOrBelow } from '../base/typed-arrays.js';
import { ElfFile, unlessMalformed } from '../elf/elf-file.js';
import { entryCodeBytes } from '../elf/entry-code.js';
import { FrameSection } from '../elf/frame-section.js';
import { GoFunctions } from '../elf/go-functions.js';
import { pltTarget } from '../elf/plt.js';
import { dynamicSymbolTable, fullSymbolTable } from '../elf/symbol-tables.js';
import { unxz } from '../linux/xz.js';
import { frameName } from '../profile/frames.js';
import { FunctionSymbols } from './function-symbols.js';
import { readableName } from './readable-name.js';

const MAX_MINI_DEBUG_BYTES = 32 << 20;

/** MiniDebugInfo: a small ELF file with the symbols that `.dynsym` lacks, as Fedora and its relatives ship. */
function miniDebugInfo(elf: ElfFile): ElfFile | undefined {
  const section = elf.section('.gnu_debugdata');
  if (!section) return undefined;
  return new ElfFile(bufferSource(unxz(elf.contentsOf(section, MAX_MINI_DEBUG_BYTES), MAX_MINI_DEBUG_BYTES)));
}

/** Names the code of one file. A damaged table costs the names in it, and nothing is thrown. */
export class FileSymbols {
  private readonly tables: FunctionSymbols[] = [];
  private readonly go?: GoFunctions;
  private miniDebugBytes = 0;
  private bounds?: { starts: Uint32Array; sizes: Uint32Array };

  /** The files must stay open: names are read from them as they are looked up. */
  constructor(
    private readonly elf: ElfFile | undefined,
    debugElf: ElfFile | undefined,
    private readonly fileName: string,
  ) {
    if (!elf) return;
    const add = (file: ElfFile | undefined, find: typeof fullSymbolTable) =>
      unlessMalformed(() => {
        const table = file && find(file);
        return table && this.tables.push(new FunctionSymbols(file, table, elf.codeSegments));
      });
    this.go = unlessMalformed(() => GoFunctions.of(elf));
    const isWhole = add(debugElf, fullSymbolTable) ?? add(elf, fullSymbolTable);
    add(elf, dynamicSymbolTable);
    const mini = isWhole ? undefined : unlessMalformed(() => miniDebugInfo(elf));
    if (add(mini, fullSymbolTable)) this.miniDebugBytes = mini?.source.size ?? 0;
  }

  /** The memory held. It grows with the names looked up, and when an address without one needs the functions' bounds. */
  get bytes(): number {
    const others = this.miniDebugBytes + (this.go?.bytes ?? 0) + (this.bounds?.starts.byteLength ?? 0) * 2;
    return this.tables.reduce((sum, table) => sum + table.bytes, others);
  }

  lookup(fileOffset: number): { frame: string; named: boolean } {
    const { elf } = this;
    const address = elf?.addressOfOffset(fileOffset);
    if (!elf || address === undefined) return this.unnamed(fileOffset);

    const goName = unlessMalformed(() => this.go?.nameAt(address));
    if (goName) return { frame: frameName(goName), named: true };
    const symbol = this.firstFrame((table) => table.covering(fileOffset));
    if (symbol) return { frame: symbol, named: true };
    const target = unlessMalformed(() => pltTarget(elf, address));
    if (target) return { frame: frameName(`${readableName(target)}@plt`), named: true };

    // A symbol with no size names only a function that is known to start at it.
    const start = this.functionStart(elf, fileOffset, address) ?? fileOffset;
    const label = this.firstFrame((table) => table.startingAt(start));
    return label ? { frame: label, named: true } : this.unnamed(address - fileOffset + start);
  }

  private firstFrame(find: (table: FunctionSymbols) => string | undefined): string | undefined {
    for (const table of this.tables) {
      const name = unlessMalformed(() => find(table));
      if (name) return name;
    }
    return undefined;
  }

  private functionStart(elf: ElfFile, fileOffset: number, address: number): number | undefined {
    if (!this.bounds) {
      const index = unlessMalformed(() => FrameSection.ehFrameOf(elf)?.index(elf));
      this.bounds = { starts: index?.starts ?? new Uint32Array(), sizes: index?.sizes ?? new Uint32Array() };
    }
    const { starts, sizes } = this.bounds;
    const index = lastAtOrBelow(starts, fileOffset);
    if (index >= 0 && fileOffset < starts[index] + sizes[index]) return starts[index];
    const intoEntry = address - elf.entry;
    const isEntry = intoEntry >= 0 && intoEntry < (unlessMalformed(() => entryCodeBytes(elf)) ?? 0);
    return isEntry ? fileOffset - intoEntry : undefined;
  }

  private unnamed(address: number): { frame: string; named: boolean } {
    return { frame: frameName(`${this.fileName}+0x${address.toString(16)}`), named: false };
  }
}
