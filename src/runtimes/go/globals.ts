// A stripped program has no names for its variables, but the functions that use them still have theirs.
import type { Machine } from '../../binary/elf/elf-file.js';
import { decode, RIP } from '../../binary/unwind/x64-instruction.js';

function* x64Globals(code: Buffer, address: number): Generator<number> {
  for (let next = decode(code, 0); next; next = decode(code, next.end)) {
    if (next.isMemory && next.rm === RIP) yield address + next.end + next.displacement;
  }
}

/** Go's assembler follows each `ADRP` at once with the `ADD`, load or store that has the rest of the address. */
function* arm64Globals(code: Buffer, address: number): Generator<number> {
  for (let at = 0; at + 8 <= code.length; at += 4) {
    const [first, second] = [code.readInt32LE(at), code.readInt32LE(at + 4)];
    if ((first & 0x9f000000) >>> 0 !== 0x90000000 || ((second >> 5) & 31) !== (first & 31)) continue;
    const pages = ((first << 8) >> 13) * 4 + ((first >> 29) & 3);
    const [page, low] = [(Math.floor((address + at) / 4096) + pages) * 4096, (second >> 10) & 0xfff];
    if (second >>> 22 === 0x244) yield page + low;
    else if ((second & 0x3f000000) === 0x39000000) yield page + (low << (second >>> 30));
  }
}

/** Gives the addresses of the variables that some code uses, each once. */
export function globalsIn(machine: Machine, code: Buffer, address: number): number[] {
  return [...new Set((machine === 'x64' ? x64Globals : arm64Globals)(code, address))];
}
