import { arm64Flow, type Flow } from '../elf/control-flow.js';
import type { ElfFile } from '../elf/elf-file.js';
import { decode, type Instruction, RIP } from '../unwind/x64-instruction.js';

export interface Step extends Flow {
  /** The fixed address of the pointer that a jump goes through. */
  slot?: number;
  /** Only a step on x86-64 has this. */
  instruction?: Instruction;
  /** The low four bits of the opcode, if this is a conditional jump on x86-64. */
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

/** Gives nothing where the file has no code that we can decode. */
export function stepAt(elf: ElfFile, address: number): Step | undefined {
  const isCode = elf.codeSegments.some(
    (segment) => address >= segment.address && address < segment.address + segment.fileSize,
  );
  if (!isCode) return undefined;
  return (elf.machine === 'x64' ? x64Step : arm64Flow)(elf.bytesAt(address, MAX_X64_BYTES), address);
}
