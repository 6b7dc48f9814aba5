import type { ElfFile } from '../binary/elf/elf-file.js';

const BYTES_PER_READ = 1 << 20;

/** Up to `length` bytes, from the first place in a section that begins with these. For stripped files. */
export function findInData(elf: ElfFile, start: Buffer, length: number, section = '.rodata'): Buffer | undefined {
  const { address = 0, size = 0 } = elf.section(section) ?? {};
  for (let at = 0; at < size; at += BYTES_PER_READ) {
    const found = elf.bytesAt(address + at, Math.min(size - at, BYTES_PER_READ + start.length)).indexOf(start);
    if (found >= 0) return elf.bytesAt(address + at + found, length);
  }
  return undefined;
}
