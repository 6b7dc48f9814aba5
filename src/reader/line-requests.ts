import type { Chain } from '../analysis/renamed.js';
import { FormatError } from '../base/errors.js';
import { ElfFile } from '../binary/elf/elf-file.js';
import { readLines } from '../binary/symbols/file-lines.js';
import { FileSymbols } from '../binary/symbols/file-symbols.js';
import { completedCode, type LinesFound, MAX_RANGE_BYTES, type NamedRange } from '../binary/symbols/native-code.js';
import { readableNames } from '../binary/symbols/readable-name.js';
import { digestSymbols } from '../binary/symbols/symbol-digest.js';
import { OpenFile } from '../linux/target-files.js';
import { batchOf, type CodeBatch, forEachFrameAt, oneFrame } from '../profile/code-map.js';
import type { FunctionRow } from '../profile/frames.js';
import { type DebugSearch, type FileThatRan, openTargetFile, placesOf, withFileThatRan } from './opening.js';

/** Compressed debug information may inflate to this much. The service's memory is capped, and a command's is not. */
const MAX_INFLATED_BYTES = { service: 192 << 20, command: 2 ** 31 };

interface Chains {
  chains: (Chain | undefined)[];
  /** Why they have names alone. */
  problem?: string;
}

/** Gives the frames at ascending addresses, from a program or its debug file. An address in no named function gets nothing. */
function chainsAt(file: OpenFile, search: DebugSearch, roots: number[], addresses: number[]): Chains {
  const elf = new ElfFile(file);
  // A debug file's segments have their addresses, but no bytes.
  const code = elf.codeSegments.map((segment) => ({ ...segment, fileSize: segment.memorySize }));
  const symbols = new FileSymbols(digestSymbols(elf, undefined, code));
  const runs = addresses.map((address) => {
    const segment = code.find((it) => address >= it.address && address < it.address + it.fileSize);
    return segment ? symbols.runAt(address - segment.address + segment.offset) : -1;
  });
  const named = [...new Set(runs)].flatMap((run) => {
    const found = symbols.nameOf(run);
    return found && !('address' in found) ? { run, found, range: symbols.rangeOf(run) } : [];
  });
  const names = readableNames(named.map(({ found }) => ('plain' in found ? '' : found.symbol)));
  const codes = new Map<number, LinesFound[number]>();
  let problem: string | undefined;
  try {
    for (let left = named.filter(({ range }) => range.end - range.start <= MAX_RANGE_BYTES); left.length > 0; ) {
      const ranges = left.map(({ range }) => range);
      const found = readLines(file, placesOf(search, roots), ranges, MAX_INFLATED_BYTES.command);
      for (const [index, { run }] of left.entries()) codes.set(run, found ? found[index] : null);
      left = left.filter(({ run }) => codes.get(run) === undefined);
    }
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
    problem = error.message;
  }
  const functions = new Map(
    named.map(({ run, found, range }, index) => {
      const row: FunctionRow = {
        kind: 'native',
        name: 'plain' in found ? found.plain : names[index] + (found.isStub ? '@plt' : ''),
      };
      const code = codes.get(run);
      return [run, { row, range, code: code && completedCode(code, row) }];
    }),
  );
  const chains = addresses.map((address, index) => {
    const found = functions.get(runs[index]);
    if (!found?.code) return found && [{ row: found.row, line: 0 }];
    const chain: Chain = [];
    forEachFrameAt(found.code, address - found.range.start, (row, line) => chain.push({ row, line }));
    return chain;
  });
  return { chains, problem };
}

export const LINE_REQUESTS = {
  /**
   * Gives nothing if the file has no lines at all. A function that has none gets its name alone, and one that is left for
   * later no map.
   */
  lines: (
    wanted: FileThatRan & DebugSearch & { functions: NamedRange[] },
    [handle, ...roots]: number[],
  ): CodeBatch | undefined =>
    withFileThatRan(wanted, handle, (file) => {
      const ranges = wanted.functions.map(({ range }) => range);
      const found =
        file instanceof OpenFile && readLines(file, placesOf(wanted, roots), ranges, MAX_INFLATED_BYTES.service);
      const completed = (code: LinesFound[number], { row }: NamedRange) =>
        code === null ? oneFrame(row) : code && completedCode(code, row);
      return found ? batchOf(found.map((code, index) => completed(code, wanted.functions[index]))) : undefined;
    }),

  /** Names the frames that were stored without their names or their lines. */
  chains(wanted: DebugSearch & { addresses: number[] }, [handle, ...roots]: number[]): Chains {
    const file = openTargetFile(handle, {});
    try {
      return chainsAt(file, wanted, roots, wanted.addresses);
    } finally {
      file.close();
    }
  },
};
