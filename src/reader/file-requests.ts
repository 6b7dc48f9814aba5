import { createHash } from 'node:crypto';
import type { ByteSource } from '../base/byte-source.js';
import { unlessMalformed } from '../base/errors.js';
import { log } from '../base/log.js';
import { type AllocatorProbes, allocatorProbesOf } from '../binary/allocators/probe-points.js';
import { ElfFile, type Segment } from '../binary/elf/elf-file.js';
import { FrameSection } from '../binary/elf/frame-section.js';
import { fullSymbolTable } from '../binary/elf/symbol-tables.js';
import { findDebugFile, hasDwarf } from '../binary/symbols/debug-files.js';
import type { SymbolDigest } from '../binary/symbols/file-symbols.js';
import { readableNames } from '../binary/symbols/readable-name.js';
import { digestSymbols } from '../binary/symbols/symbol-digest.js';
import { buildUnwindTable } from '../binary/unwind/table-builder.js';
import { type EncodedTable, encodeTable } from '../binary/unwind/table-encoding.js';
import { FILESYSTEM, filesystemOf, OpenFile } from '../linux/target-files.js';
import { RUNTIMES } from '../runtimes/registry.js';
import { type DebugSearch, type FileThatRan, placesOf, withFileThatRan } from './opening.js';

/** What names and unwind tables are made from. Debug sections can be gigabytes, and code tells nothing new. */
const NOT_HASHED = /^\.(z?debug_|text$|rodata$|data$)/;
const BYTES_PER_READ = 1 << 20;

export interface FileTraits {
  buildId?: string;
  htlHash: string;
  /**
   * Copies of a file have the same identity. A build id is not enough: it leaves out the symbols, and anyone can claim
   * another's.
   */
  identity: string;
  code: Segment[];
  hasAllSymbols: boolean;
  hasLines: boolean;
  isOnFuse: boolean;
  runtime?: { id: number; binary: unknown };
}

function identityOf(elf: ElfFile, name: string): string {
  const { source, sections, segments } = elf;
  const hash = createHash('sha256').update(JSON.stringify([name, source.size, segments, sections]));
  const parts = sections.filter((section) => !NOT_HASHED.test(section.name) && elf.section(section.name));
  let room = source.size;
  for (const { offset, size } of sections.length > 0 ? parts : [{ offset: 0, size: source.size }]) {
    const end = Math.min(offset + size, offset + room, source.size);
    for (let at = offset; at < end; at += BYTES_PER_READ)
      hash.update(source.read(at, Math.min(BYTES_PER_READ, end - at)));
    room -= Math.max(0, end - offset);
  }
  return hash.digest('base64');
}

/** What OpenTelemetry's profiles know a file by: a hash of its head, its tail and its length. */
export function htlHashOf(source: ByteSource): string {
  const [endBytes, length] = [Math.min(source.size, 4096), Buffer.alloc(8)];
  length.writeBigUInt64BE(BigInt(source.size));
  const hash = createHash('sha256').update(source.read(0, endBytes));
  hash.update(source.read(source.size - endBytes, endBytes)).update(length);
  return hash.digest().toString('hex', 0, 16);
}

const codeFileOf = (source: ByteSource): ElfFile => new ElfFile(source, { accepts32Bit: true });

function traitsOf(source: ByteSource, name: string): FileTraits {
  const elf = codeFileOf(source);
  if (elf.isPackedByUpx)
    log.warn(`${name} is packed by UPX, so its code has no names and its stacks are cut; unpack it with \`upx -d\``);
  const runtimes = (elf.is32Bit ? [] : RUNTIMES).map(({ id, recognize }) => ({
    id,
    binary: unlessMalformed(() => recognize(elf, name)),
  }));
  return {
    buildId: elf.buildId,
    htlHash: htlHashOf(source),
    identity: identityOf(elf, name),
    code: elf.codeSegments,
    hasAllSymbols: fullSymbolTable(elf) !== undefined,
    hasLines: !elf.is32Bit && (elf.isGo || hasDwarf(elf)),
    isOnFuse: source instanceof OpenFile && filesystemOf(source.fd) === FILESYSTEM.fuse,
    runtime: runtimes.find(({ binary }) => binary),
  };
}

function readDebugFile(elf: ElfFile, search: DebugSearch & { wantsTable: boolean }, roots: number[]) {
  return findDebugFile(elf, placesOf(search, roots), fullSymbolTable, (file) => {
    const debugElf = new ElfFile(file);
    const addsRules = search.wantsTable && unlessMalformed(() => FrameSection.debugFrameOf(debugElf));
    const table = addsRules ? unlessMalformed(() => encodeTable(buildUnwindTable(elf, debugElf))) : undefined;
    return { symbols: digestSymbols(elf, debugElf), table };
  });
}

export const FILE_REQUESTS = {
  /** Gives nothing if the file is no program or library at all, but where a JIT compiler keeps its code. */
  traits: (file: FileThatRan & { name: string }, [handle]: number[]): FileTraits | undefined =>
    withFileThatRan(file, handle, (source) => (source.size > 0 ? traitsOf(source, file.name) : undefined)),

  /** Gives all three answers at once, for a file so small that asking costs more than reading. Gives nothing if any fails. */
  whole: (file: FileThatRan & { name: string; wantsTable: boolean }, [handle]: number[]) =>
    withFileThatRan(file, handle, (source) =>
      unlessMalformed(() => {
        const elf = codeFileOf(source);
        const table = file.wantsTable ? encodeTable(buildUnwindTable(elf)) : undefined;
        return { traits: traitsOf(source, file.name), table, symbols: digestSymbols(elf) };
      }),
    ),

  table: (file: FileThatRan, [handle]: number[]): EncodedTable | undefined =>
    withFileThatRan(file, handle, (source) => encodeTable(buildUnwindTable(codeFileOf(source)))),

  symbols: (file: FileThatRan, [handle]: number[]): SymbolDigest =>
    withFileThatRan(file, handle, (source) => digestSymbols(codeFileOf(source))),

  debugFile: (file: FileThatRan & DebugSearch & { wantsTable: boolean }, [handle, ...roots]: number[]) =>
    withFileThatRan(file, handle, (source) => readDebugFile(new ElfFile(source), file, roots)),

  demangle: ({ symbols }: { symbols: string[] }): string[] => readableNames(symbols),

  allocators: (file: FileThatRan & { hasCookies: boolean }, [handle]: number[]): AllocatorProbes =>
    withFileThatRan(file, handle, (source) =>
      source.size > 0 ? allocatorProbesOf(new ElfFile(source), file.hasCookies) : { points: [], leftAlone: [] },
    ),
};
