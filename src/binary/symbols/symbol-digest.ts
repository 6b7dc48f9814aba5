// Everything that a file says about the names of its code, in a form that is small and that needs the file no more.

import { bufferSource } from '../../base/byte-source.js';
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { grown } from '../../base/typed-arrays.js';
import { compressed } from '../../linux/compression.js';
import { unxz } from '../../linux/xz.js';
import { ElfFile, type Segment } from '../elf/elf-file.js';
import { entryCodeBytes } from '../elf/entry-code.js';
import { FrameSection } from '../elf/frame-section.js';
import { GoFunctions } from '../elf/go-functions.js';
import { forEachPltEntry } from '../elf/plt.js';
import { dynamicSymbolTable, fullSymbolTable } from '../elf/symbol-tables.js';
import { RUNS_PER_BLOCK, type SymbolDigest, TAG } from './file-symbols.js';
import { FunctionSymbols } from './function-symbols.js';

/** Disjoint, ascending ranges of file offsets, each with a number. */
class Ranges {
  count = 0;
  starts = new Uint32Array(64);
  ends = new Uint32Array(64);
  values = new Uint32Array(64);

  /** What overlaps the ranges so far is left out. */
  add(start: number, end: number, value: number): void {
    const from = this.count > 0 ? Math.max(start, this.ends[this.count - 1]) : start;
    if (from >= end) return;
    if (this.count === this.starts.length) {
      [this.starts, this.ends, this.values] = [grown(this.starts), grown(this.ends), grown(this.values)];
    }
    this.starts[this.count] = from;
    this.ends[this.count] = end;
    this.values[this.count++] = value;
  }

  /** These ranges, and what they leave of the others. */
  over(lower: Ranges): Ranges {
    if (lower.count === 0 || this.count === 0) return this.count === 0 ? lower : this;
    const merged = new Ranges();
    let next = 0;
    for (let index = 0; index < lower.count; index++) {
      for (; next < this.count && this.starts[next] < lower.ends[index]; next++) {
        merged.add(lower.starts[index], this.starts[next], lower.values[index]);
        merged.add(this.starts[next], this.ends[next], this.values[next]);
      }
      merged.add(lower.starts[index], lower.ends[index], lower.values[index]);
    }
    for (; next < this.count; next++) merged.add(this.starts[next], this.ends[next], this.values[next]);
    return merged;
  }
}

const MAX_MINI_DEBUG_BYTES = 32 << 20;
/** All of a file's names together may take this much, before they are compressed. */
const MAX_TEXT_BYTES = 512 << 20;
/** A range's number is its source's, above its own index there. */
const INDEX_BITS = 26;

/** One source of names. `textOf` gives a tag and a name, or nothing for no name. */
interface Source {
  forEach(visit: (start: number, end: number, index: number) => void): void;
  textOf(index: number): string | undefined;
}

const tagged = (tag: string, name: string | undefined) => (name ? tag + name : undefined);

/** MiniDebugInfo: a small ELF file with the symbols that `.dynsym` lacks, as Fedora and its relatives ship. */
function miniDebugInfo(elf: ElfFile): ElfFile | undefined {
  const section = elf.section('.gnu_debugdata');
  if (!section) return undefined;
  return new ElfFile(bufferSource(unxz(elf.contentsOf(section, MAX_MINI_DEBUG_BYTES), MAX_MINI_DEBUG_BYTES)));
}

function tablesOf(elf: ElfFile, debugElf: ElfFile | undefined, code: Segment[]): FunctionSymbols[] {
  const read = (file: ElfFile | undefined, find: typeof fullSymbolTable) =>
    unlessMalformed(() => {
      const table = file && find(file);
      return table && new FunctionSymbols(file, table, code);
    });
  const whole = read(debugElf, fullSymbolTable) ?? read(elf, fullSymbolTable);
  const mini = whole ? undefined : unlessMalformed(() => miniDebugInfo(elf));
  return [whole, read(elf, dynamicSymbolTable), read(mini, fullSymbolTable)].filter((table) => table !== undefined);
}

/** Adapts a visitor of offsets to a source that gives addresses. */
function atAddresses(elf: ElfFile, visit: Parameters<Source['forEach']>[0]): typeof visit {
  return (start, end, index) => {
    const offset = elf.offsetOfAddress(start);
    if (offset !== undefined) visit(offset, offset + end - start, index);
  };
}

function goSource(elf: ElfFile): Source {
  const go = unlessMalformed(() => GoFunctions.of(elf));
  return {
    forEach: (visit) => go?.forEachRange(atAddresses(elf, visit)),
    textOf: (index) => tagged(TAG.plain, go?.nameOf(go.at(index))),
  };
}

const labelIn = (tables: FunctionSymbols[], offset: number): string | undefined =>
  tables.map((table) => table.labelAt(offset)).find(Boolean);

function pltSource(elf: ElfFile, tables: FunctionSymbols[]): Source {
  const names: string[] = [];
  const symbolAt = (address: number) => labelIn(tables, elf.offsetOfAddress(address) ?? -1);
  return {
    forEach(visit) {
      const visitAddresses = atAddresses(elf, visit);
      forEachPltEntry(elf, symbolAt, (start, end, name) => visitAddresses(start, end, names.push(name) - 1));
    },
    textOf: (index) => tagged(TAG.stub, names[index]),
  };
}

/** Functions known only by their bounds. A symbol with no size names one only if it starts there. */
function boundsSources(elf: ElfFile, tables: FunctionSymbols[]): Source[] {
  const textAt = (offset: number) =>
    tagged(TAG.symbol, labelIn(tables, offset)) ?? TAG.unnamed + (elf.addressOfOffset(offset) ?? offset).toString(16);
  const { starts = [], sizes = [] } = unlessMalformed(() => FrameSection.ehFrameOf(elf)?.index(elf)) ?? {};
  const unwound: Source = {
    forEach: (visit) => starts.forEach((start, index) => void visit(start, start + sizes[index], index)),
    textOf: (index) => textAt(starts[index]),
  };
  const entry: Source = {
    forEach: (visit) => atAddresses(elf, visit)(elf.entry, elf.entry + entryCodeBytes(elf), 0),
    textOf: () => textAt(elf.offsetOfAddress(elf.entry) ?? 0),
  };
  return [unwound, entry];
}

/** Lists the sources of names, the most trusted first. */
function sourcesOf(elf: ElfFile, debugElf: ElfFile | undefined, code: Segment[]): Source[] {
  const tables = tablesOf(elf, debugElf, code);
  const sized = (table: FunctionSymbols): Source => ({
    forEach: (visit) => table.forEachRun(visit),
    textOf: (index) => tagged(TAG.symbol, table.nameOf(index)),
  });
  const labels = (table: FunctionSymbols): Source => ({
    forEach: (visit) =>
      table.starts.forEach((start, index) => void (table.hasSize(index) || visit(start, start + 1, index))),
    textOf: (index) => tagged(TAG.symbol, table.nameOf(index)),
  });
  if (elf.is32Bit) return [...tables.map(sized), ...boundsSources(elf, tables), ...tables.map(labels)];
  return [
    goSource(elf),
    ...tables.map(sized),
    pltSource(elf, tables),
    ...boundsSources(elf, tables),
    ...tables.map(labels),
  ];
}

/** A damaged table costs the names in it. Only too much text is a `FormatError`. */
export function digestSymbols(elf: ElfFile, debugElf?: ElfFile, code: Segment[] = elf.codeSegments): SymbolDigest {
  const sources = sourcesOf(elf, debugElf, code);
  const ranges = sources.reduce((above, source, rank) => {
    const own = new Ranges();
    unlessMalformed(() =>
      source.forEach((start, end, index) => void own.add(start, end, rank * 2 ** INDEX_BITS + index)),
    );
    return above.over(own);
  }, new Ranges());

  const starts = new Uint32Array(2 * ranges.count);
  const blocks: Buffer[] = [];
  const blockBytes: number[] = [];
  let texts: string[] = [];
  let [count, textBytes] = [0, 0];
  const add = (start: number, text: string, isLast = false) => {
    starts[count++] = start;
    textBytes += text.length;
    if (textBytes > MAX_TEXT_BYTES) throw new FormatError(`its names pass ${MAX_TEXT_BYTES} bytes`);
    if (texts.push(text) < RUNS_PER_BLOCK && !isLast) return;
    const block = Buffer.from(texts.join('\0'));
    blocks.push(compressed(block));
    blockBytes.push(block.length);
    texts = [];
  };
  for (let index = 0; index < ranges.count; index++) {
    const value = ranges.values[index];
    add(
      ranges.starts[index],
      unlessMalformed(() => sources[value >>> INDEX_BITS].textOf(value % 2 ** INDEX_BITS)) ?? '',
    );
    const isLast = index === ranges.count - 1;
    if (isLast || ranges.starts[index + 1] > ranges.ends[index]) add(ranges.ends[index], '', isLast);
  }
  const blockEnds = Uint32Array.from(blocks, ({ length }) => length);
  for (let index = 1; index < blockEnds.length; index++) blockEnds[index] += blockEnds[index - 1];
  return {
    code,
    starts: starts.slice(0, count),
    blockEnds,
    blockBytes: Uint32Array.from(blockBytes),
    text: Buffer.concat(blocks),
  };
}
