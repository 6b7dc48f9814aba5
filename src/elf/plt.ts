import type { ElfFile } from './elf-file.js';
import { relocationAt } from './relocations.js';
import { dynamicSymbolTable, SYMBOL_BYTES } from './symbol-tables.js';

export const PLT_SECTIONS = ['.plt', '.plt.got', '.plt.sec', '.iplt'];

/** `[endbr64;] [bnd] jmp *slot(%rip)`, in entries of 16 bytes, or of 8 that end in a two-byte nop. */
function x64Slot(elf: ElfFile, address: number, sectionStart: number): number | undefined {
  const entryBytes = /^ff25.{8}6690/.test(elf.bytesAt(sectionStart, 8).toString('hex')) ? 8 : 16;
  const start = address - ((address - sectionStart) % entryBytes);
  const code = elf.bytesAt(start, entryBytes);
  const jump = /^(f30f1efa)?(f2)?ff25.{8}/.exec(code.toString('hex'));
  const length = jump ? jump[0].length / 2 : 0;
  return jump ? start + length + code.readInt32LE(length - 4) : undefined;
}

/** `adrp x16, page; ldr x17, [x16, #offset]`, in entries of 16 bytes. */
function arm64Slot(elf: ElfFile, address: number, sectionStart: number): number | undefined {
  const start = address - ((address - sectionStart) % 16);
  const code = elf.bytesAt(start, 8);
  if (code.length < 8) return undefined;
  const [adrp, ldr] = [code.readUInt32LE(0), code.readUInt32LE(4)];
  if ((adrp & 0x9f00001f) >>> 0 !== 0x90000010 || (ldr & 0xffc003ff) >>> 0 !== 0xf9400211) return undefined;
  const pages = ((adrp << 8) >> 13) * 4 + ((adrp >>> 29) & 3);
  return start - (start % 4096) + pages * 4096 + ((ldr >>> 10) & 0xfff) * 8;
}

/** The symbol that the PLT entry at this address jumps to. */
export function pltTarget(elf: ElfFile, address: number): string | undefined {
  const section = elf.sections.find(
    (it) => address >= it.address && address < it.address + it.size && PLT_SECTIONS.includes(it.name),
  );
  if (!section) return undefined;
  const slot = (elf.machine === 'x64' ? x64Slot : arm64Slot)(elf, address, section.address);
  const index = slot === undefined ? undefined : relocationAt(elf, slot)?.symbolIndex;
  const table = dynamicSymbolTable(elf);
  if (!index || !table || index >= table.count) return undefined;
  return elf.stringAtOffset(
    table.namesOffset + elf.source.read(table.offset + index * SYMBOL_BYTES, 4).readUInt32LE(0),
  );
}
