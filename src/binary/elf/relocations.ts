import { readU64 } from '../../base/byte-cursor.js';
import type { ElfFile } from './elf-file.js';

// These are from <elf.h>.
const RELOCATION_BYTES = 24;
const DT_PLTRELSZ = 2;
const DT_RELA = 7;
const DT_RELASZ = 8;
const DT_JMPREL = 23;

const MAX_TABLE_BYTES = 64 << 20;
const BYTES_PER_READ = RELOCATION_BYTES * 2048;

const TABLES = [
  [DT_JMPREL, DT_PLTRELSZ],
  [DT_RELA, DT_RELASZ],
];

export interface Relocation {
  symbolIndex: number;
  addend: number;
}

/** What the loader writes at those of these addresses where it writes anything. */
export function relocationsAt(elf: ElfFile, addresses: ReadonlySet<number>): Map<number, Relocation> {
  const found = new Map<number, Relocation>();
  for (const [addressTag, sizeTag] of TABLES) {
    const [table] = elf.dynamicValues(addressTag);
    const size = Math.min(elf.dynamicValues(sizeTag)[0] ?? 0, MAX_TABLE_BYTES);
    for (let start = 0; start < size && found.size < addresses.size; start += BYTES_PER_READ) {
      const block = elf.bytesAt(table + start, Math.min(BYTES_PER_READ, size - start));
      for (let at = 0; at + RELOCATION_BYTES <= block.length; at += RELOCATION_BYTES) {
        const address = readU64(block, at);
        if (!addresses.has(address) || found.has(address)) continue;
        found.set(address, { symbolIndex: block.readUInt32LE(at + 12), addend: readU64(block, at + 16) });
      }
    }
  }
  return found;
}

/** The pointer stored at an address, or 0. lld leaves a relocated pointer's place in the file empty. */
export function pointerAt(elf: ElfFile, address: number): number {
  const bytes = elf.bytesAt(address, 8);
  return bytes.length < 8 ? 0 : readU64(bytes, 0) || (relocationsAt(elf, new Set([address])).get(address)?.addend ?? 0);
}
