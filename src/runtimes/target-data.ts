import { stringAt } from '../base/byte-cursor.js';
import type { ByteSource } from '../base/byte-source.js';
import type { ElfFile } from '../binary/elf/elf-file.js';

const MAX_TEXT_BYTES = 128;
export const SMALLEST_PAGE_BYTES = 4096;

/** Reads short text that ends with a zero. The next page is read only if the text goes on into it. */
export function textAt(memory: ByteSource, address: number): string {
  const inPage = memory.read(address, Math.min(MAX_TEXT_BYTES, SMALLEST_PAGE_BYTES - (address % SMALLEST_PAGE_BYTES)));
  return stringAt(inPage.includes(0) ? inPage : memory.read(address, MAX_TEXT_BYTES), 0);
}

const BYTES_PER_READ = 1 << 20;

/**
 * Gives up to `length` bytes from the first place in a section that begins with `start`. That works in a stripped file
 * too.
 */
export function findInData(elf: ElfFile, start: Buffer, length: number, section = '.rodata'): Buffer | undefined {
  const { address = 0, size = 0 } = elf.section(section) ?? {};
  for (let at = 0; at < size; at += BYTES_PER_READ) {
    const found = elf.bytesAt(address + at, Math.min(size - at, BYTES_PER_READ + start.length)).indexOf(start);
    if (found >= 0) return elf.bytesAt(address + at + found, length);
  }
  return undefined;
}
