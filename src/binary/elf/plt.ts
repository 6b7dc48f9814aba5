import type { ElfFile } from './elf-file.js';
import { relocationsAt } from './relocations.js';
import { dynamicSymbolName, dynamicSymbolTable } from './symbol-tables.js';

export const PLT_SECTIONS = ['.plt', '.plt.got', '.plt.sec', '.iplt'];

const MAX_PLT_BYTES = 4 << 20;

/** `[endbr64;] [bnd] jmp *slot(%rip)` */
function x64Slot(code: Buffer, start: number): number | undefined {
  const jump = /^(f30f1efa)?(f2)?ff25.{8}/.exec(code.toString('hex'));
  const length = jump ? jump[0].length / 2 : 0;
  return jump ? start + length + code.readInt32LE(length - 4) : undefined;
}

/** `adrp x16, page; ldr x17, [x16, #offset]` */
function arm64Slot(code: Buffer, start: number): number | undefined {
  if (code.length < 8) return undefined;
  const [adrp, ldr] = [code.readUInt32LE(0), code.readUInt32LE(4)];
  if ((adrp & 0x9f00001f) >>> 0 !== 0x90000010 || (ldr & 0xffc003ff) >>> 0 !== 0xf9400211) return undefined;
  const pages = ((adrp << 8) >> 13) * 4 + ((adrp >>> 29) & 3);
  return start - (start % 4096) + pages * 4096 + ((ldr >>> 10) & 0xfff) * 8;
}

/** Each entry of the PLTs, with the address of the pointer that it jumps through. */
export function pltEntriesOf(elf: ElfFile): { start: number; end: number; slot: number }[] {
  const sections = PLT_SECTIONS.flatMap((name) => elf.section(name) ?? []).sort((a, b) => a.address - b.address);
  return sections.flatMap(({ address, size }) => {
    const code = elf.bytesAt(address, Math.min(size, MAX_PLT_BYTES));
    // Entries have 16 bytes, or on x86-64 8 that end in a two-byte nop.
    const entryBytes = /^ff25.{8}6690/.test(code.toString('hex', 0, 8)) ? 8 : 16;
    return Array.from({ length: Math.ceil(code.length / entryBytes) }, (_, index) => index * entryBytes).flatMap(
      (at) => {
        const slot = (elf.machine === 'x64' ? x64Slot : arm64Slot)(code.subarray(at, at + entryBytes), address + at);
        return slot === undefined ? [] : { start: address + at, end: address + at + entryBytes, slot };
      },
    );
  });
}

/**
 * Visits the PLT entries in order, each with the symbol that it jumps to. A file's call of one of its own indirect functions, as
 * the C library's of `strlen`, has only that function's address, which `symbolAt` is to name.
 */
export function forEachPltEntry(
  elf: ElfFile,
  symbolAt: (address: number) => string | undefined,
  visit: (start: number, end: number, symbol: string) => void,
): void {
  const entries = pltEntriesOf(elf);
  const relocations = relocationsAt(elf, new Set(entries.map(({ slot }) => slot)));
  const table = dynamicSymbolTable(elf);
  for (const { start, end, slot } of entries) {
    const { symbolIndex = 0, addend = 0 } = relocations.get(slot) ?? {};
    const name = symbolIndex === 0 && addend > 0 ? symbolAt(addend) : dynamicSymbolName(elf, symbolIndex, table);
    if (name !== undefined) visit(start, end, name);
  }
}
