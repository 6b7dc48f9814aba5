import { readU64 } from '../base/byte-cursor.js';
import type { ElfFile } from './elf-file.js';

// From <elf.h>.
const RELOCATION_BYTES = 24;
const DT_PLTRELSZ = 2;
const DT_RELA = 7;
const DT_RELASZ = 8;
const DT_JMPREL = 23;

const MAX_TABLE_BYTES = 64 << 20;
const BYTES_PER_READ = RELOCATION_BYTES * 2048;

export interface Relocation {
  symbolIndex: number;
  addend: number;
}

function search(elf: ElfFile, addressTag: number, sizeTag: number, target: number): Relocation | undefined {
  const [address] = elf.dynamicValues(addressTag);
  const size = Math.min(elf.dynamicValues(sizeTag)[0] ?? 0, MAX_TABLE_BYTES);
  for (let start = 0; start < size; start += BYTES_PER_READ) {
    const block = elf.bytesAt(address + start, Math.min(BYTES_PER_READ, size - start));
    for (let at = 0; at + RELOCATION_BYTES <= block.length; at += RELOCATION_BYTES) {
      if (readU64(block, at) !== target) continue;
      return { symbolIndex: block.readUInt32LE(at + 12), addend: readU64(block, at + 16) };
    }
  }
  return undefined;
}

/** What the loader writes at this address. */
export function relocationAt(elf: ElfFile, address: number): Relocation | undefined {
  return search(elf, DT_JMPREL, DT_PLTRELSZ, address) ?? search(elf, DT_RELA, DT_RELASZ, address);
}

/** The pointer stored at an address, or 0. lld leaves a relocated pointer's place in the file empty. */
export function pointerAt(elf: ElfFile, address: number): number {
  const bytes = elf.bytesAt(address, 8);
  return bytes.length < 8 ? 0 : readU64(bytes, 0) || (relocationAt(elf, address)?.addend ?? 0);
}
