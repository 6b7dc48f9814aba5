import type { ElfFile } from '../elf/elf-file.js';
import { decode, type Instruction, RIP } from '../unwind/x64-instruction.js';

/** Where an instruction leads. A call is `next`; `computed` is a jump through a register or a table. */
export interface Step {
  kind: 'next' | 'branch' | 'jump' | 'computed' | 'return' | 'trap';
  end: number;
  target?: number;
  /** For a jump through a pointer at a fixed address. */
  slot?: number;
  /** On x86-64. */
  instruction?: Instruction;
  /** For a conditional jump on x86-64: the low four bits of its opcode. */
  condition?: number;
}

const MAX_X64_BYTES = 15;

function x64Step(code: Buffer, address: number): Step | undefined {
  const instruction = decode(code, 0);
  if (!instruction) return undefined;
  const { opcode, reg, rm, immediate, displacement } = instruction;
  const step = { instruction, end: address + instruction.end };
  const target = step.end + immediate;
  if (opcode === 0xc3 || opcode === 0xc2) return { ...step, kind: 'return' };
  if (opcode === 0xe9 || opcode === 0xeb) return { ...step, kind: 'jump', target };
  if (opcode >> 4 === 0x7 || opcode >> 4 === 0x18) return { ...step, kind: 'branch', target, condition: opcode & 15 };
  // `loop` and `jrcxz`
  if (opcode >> 2 === 0xe0 >> 2) return { ...step, kind: 'branch', target };
  if (opcode === 0xff && reg % 8 === 4) {
    return rm === RIP ? { ...step, kind: 'jump', slot: step.end + displacement } : { ...step, kind: 'computed' };
  }
  // `int3`, `hlt` and `ud2`
  return { ...step, kind: [0xcc, 0xf4, 0x10b].includes(opcode) ? 'trap' : 'next' };
}

/** The encodings are those of the Arm Architecture Reference Manual, C4.1. */
export function arm64Step(code: Buffer, address: number): Step | undefined {
  if (code.length < 4 || address % 4 !== 0) return undefined;
  const word = code.readInt32LE(0);
  const is = (mask: number, value: number) => (word & mask) === (value | 0);
  const relative = (lowestBit: number, bits: number) =>
    address + 4 * ((word << (32 - lowestBit - bits)) >> (32 - bits));
  const end = address + 4;
  if (is(0xffff_f000, 0xd65f_0000)) return { end, kind: 'return' };
  if (is(0xfeff_f000, 0xd61f_0000)) return { end, kind: 'computed' };
  if (is(0xfc00_0000, 0x1400_0000)) return { end, kind: 'jump', target: relative(0, 26) };
  // `b.cond` and `cbz`, then `tbz`
  if (is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000))
    return { end, kind: 'branch', target: relative(5, 19) };
  if (is(0x7e00_0000, 0x3600_0000)) return { end, kind: 'branch', target: relative(5, 14) };
  // `brk` and `udf`
  return { end, kind: is(0xffe0_001f, 0xd420_0000) || is(0xffff_0000, 0) ? 'trap' : 'next' };
}

/** Nothing where the file has no code that we can decode. */
export function stepAt(elf: ElfFile, address: number): Step | undefined {
  const isCode = elf.codeSegments.some(
    (segment) => address >= segment.address && address < segment.address + segment.fileSize,
  );
  if (!isCode) return undefined;
  return (elf.machine === 'x64' ? x64Step : arm64Step)(elf.bytesAt(address, MAX_X64_BYTES), address);
}
