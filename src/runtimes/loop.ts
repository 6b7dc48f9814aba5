// Where an interpreter's loop is, for a walker that finds its calls by their address.
import { lastAtOrBelow } from '../base/typed-arrays.js';
import type { ElfFile } from '../binary/elf/elf-file.js';
import { FrameSection } from '../binary/elf/frame-section.js';
import { type ElfSymbol, findSymbols } from '../binary/elf/symbol-tables.js';

const MAX_LOOP_BYTES = 1 << 20;
/** Chance matches land anywhere, and hardly ever twice in one function. */
const MIN_JUMPS = 8;

/**
 * The part of a function that the compiler moved away as rarely run. A stripped file has no symbol for it, but it is
 * the one other function that the hot part keeps jumping into the middle of. Only GCC for x86-64 splits so by default.
 */
function coldPartOf(elf: ElfFile, hot: ElfSymbol): ElfSymbol | undefined {
  const hotOffset = elf.offsetOfAddress(hot.address);
  const functions = elf.machine === 'x64' && FrameSection.ehFrameOf(elf)?.index(elf);
  if (!functions || hotOffset === undefined) return undefined;
  const code = elf.bytesAt(hot.address, Math.min(hot.size, MAX_LOOP_BYTES));
  const jumps = new Map<number, number>();
  for (let at = 1; at + 5 <= code.length; at++) {
    // `jmp rel32`, or the second byte of `jcc rel32`.
    if (code[at] !== 0xe9 && !(code[at - 1] === 0x0f && code[at] >> 4 === 8)) continue;
    const target = hotOffset + at + 5 + code.readInt32LE(at + 1);
    const index = lastAtOrBelow(functions.starts, target);
    const start = functions.starts[index];
    if (start !== hotOffset && target > start && target < start + functions.sizes[index]) {
      jumps.set(index, (jumps.get(index) ?? 0) + 1);
    }
  }
  const [index, count] = [...jumps].sort((one, other) => other[1] - one[1])[0] ?? [0, 0];
  const address = elf.addressOfOffset(functions.starts[index]);
  return count >= MIN_JUMPS && address !== undefined ? { address, size: functions.sizes[index] } : undefined;
}

export interface Loop {
  hot?: ElfSymbol;
  cold?: ElfSymbol;
}

export function loopIn(elf: ElfFile, name: string, hot: ElfSymbol): Loop {
  return { hot, cold: findSymbols(elf, [`${name}.cold`]).get(`${name}.cold`) ?? coldPartOf(elf, hot) };
}

/** `struct loop_code` in bpf/runtimes/interleave.h. */
export function loopFields({ hot, cold }: Loop, loadBias: number) {
  const [[loopStart, loopEnd], [coldStart, coldEnd]] = [hot, cold].map((part) =>
    part ? [loadBias + part.address, loadBias + part.address + part.size] : [0, 0],
  );
  return { loopStart, loopEnd, coldStart, coldEnd };
}
