// What the commonest x86-64 instructions do to the general registers. Any other may do anything.
import type { Instruction } from '../unwind/x64-instruction.js';

export const [RAX, RDX, RBX, RSI, RDI] = [0, 2, 3, 6, 7];
const LEA = 0x8d;
const COMPARE = 7;
/** `nop`, `test`, `push`, prefetches, `endbr64`, `vzeroupper`, and moves and `xor` into vector registers or memory. */
const WRITES_NONE = [
  ...[0x84, 0x85, 0xa8, 0xa9, 0x50, 0x51, 0x52, 0x53, 0x54, 0x55, 0x56, 0x57, 0x10d, 0x118, 0x11e, 0x11f, 0x1177],
  ...[0x110, 0x111, 0x116, 0x128, 0x129, 0x157, 0x16c, 0x16e, 0x16f, 0x17f, 0x1d6, 0x1ef].flatMap((sse) => [
    sse,
    0x1000 + sse,
  ]),
];
/** `mov`, `lea`, `movsx`, `movzx`, `imul`, `bsf` and `bsr`. */
const WRITES_REG = [0x8b, LEA, 0x63, 0x1b6, 0x1b7, 0x1be, 0x1bf, 0x69, 0x6b, 0x1af, 0x1bc, 0x1bd];
/** `mov` and the shifts, of words and of bytes. */
const WRITES_RM = [0x89, 0xc7, 0xc1, 0xd1, 0xd3];
const WRITES_BYTE_RM = [0x88, 0xc6, 0xc0, 0xd0, 0xd2];

/** The registers that it writes, apart from the stack pointer by a push or a pop. Nothing if that is not known. */
export function writtenBy({ opcode, reg, rm, isMemory }: Instruction): number[] | undefined {
  const operand = isMemory ? [] : [rm];
  // Without a REX prefix, bytes 4 to 7 are the second bytes of registers 0 to 3.
  const byteOperand = isMemory ? [] : [rm, rm - 4];
  if (WRITES_NONE.includes(opcode) || (opcode === 0x90 && reg === 0)) return [];
  // `add` to `cmp`, in rows of eight opcodes.
  if (opcode < 0x40)
    return opcode >> 3 === COMPARE ? [] : [byteOperand, operand, [reg, reg - 4], [reg], [0], [0]][opcode & 7];
  if (opcode === 0x80 || opcode === 0x81 || opcode === 0x83)
    return reg === COMPARE ? [] : opcode & 1 ? operand : byteOperand;
  // `test`, `not` and `neg`; then `inc` and `dec`.
  if (opcode === 0xf6 || opcode === 0xf7) return reg === 0 ? [] : reg < 4 ? byteOperand : undefined;
  if (opcode === 0xfe || opcode === 0xff) return reg < 2 ? byteOperand : undefined;
  // `pop`, `mov` of a constant, and `cmov`.
  if (WRITES_REG.includes(opcode) || opcode >> 3 === 0x58 >> 3 || opcode >> 3 === 0xb8 >> 3 || opcode >> 4 === 0x14)
    return [reg];
  if (WRITES_RM.includes(opcode)) return operand;
  // `xchg` and `cmpxchg`
  if (opcode === 0x87 || opcode === 0x1b1) return [...operand, opcode === 0x87 ? reg : RAX];
  // `setcc`
  return WRITES_BYTE_RM.includes(opcode) || opcode >> 4 === 0x19 ? byteOperand : undefined;
}

/** A register plus a constant. Without a register, it is the constant alone. */
export interface Sum {
  register?: number;
  addend: number;
}

/** What the instruction puts in the one register that it writes, where that is such a sum. */
export function sumWrittenBy({
  opcode,
  reg,
  rm,
  isMemory,
  isWide,
  displacement,
  immediate,
}: Instruction): Sum | undefined {
  if (opcode === 0x31 && !isMemory && reg === rm) return { addend: 0 };
  if (!isWide) return undefined;
  if (opcode === LEA) return rm >= 0 ? { register: rm, addend: displacement } : undefined;
  if (isMemory) return undefined;
  if (opcode === 0x89 || opcode === 0x8b) return { register: opcode === 0x89 ? reg : rm, addend: 0 };
  const isConstantSum = (opcode === 0x81 || opcode === 0x83) && (reg === 0 || reg === 5);
  return isConstantSum ? { register: rm, addend: reg === 0 ? immediate : -immediate } : undefined;
}
