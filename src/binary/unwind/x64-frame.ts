import { REGISTERS, type UnwindRule, unwindRule } from '../elf/unwind-rule.js';
import { type Instruction, RBP, RSP } from './x64-instruction.js';

/** A function's frame before one of its instructions. Each field is a distance below the CFA, or 0 if there is none. */
export interface FrameShape {
  /** The height of the stack pointer. It is 0 once that has moved by an amount known only at run time. */
  height: number;
  /** The height of what rbp points to, in a function that needs a frame pointer. */
  base: number;
  /** The height at which the caller's rbp is saved. */
  savedRbp: number;
}

export const AT_ENTRY: FrameShape = { height: 8, base: 0, savedRbp: 0 };

// Opcodes.
const [PUSH, POP, LEAVE, ENTER, LEA] = [0x50, 0x58, 0xc9, 0xc8, 0x8d];
const [MOVE_TO_RM, MOVE_TO_REG] = [0x89, 0x8b];
const OTHER_PUSHES = [0x68, 0x6a, 0x9c];
const OTHER_POPS = [0x8f, 0x9d];
const WITH_CONSTANT = [0x81, 0x83];
const [ADD, SUBTRACT, COMPARE] = [0, 5, 7];
/** `add`, `or`, `and`, `sub`, `xor`, `xchg` and `mov`, by the operand that they write. */
const WRITE_RM = [0x01, 0x09, 0x21, 0x29, 0x31, 0x87, MOVE_TO_RM];
const WRITE_REG = [0x03, 0x0b, 0x23, 0x2b, 0x33, 0x87, MOVE_TO_REG, LEA];

export function isSameFrame(one: FrameShape, other: FrameShape): boolean {
  return one.height === other.height && one.base === other.base && one.savedRbp === other.savedRbp;
}

/** The amount added to `from`, if the instruction sets `to` from it alone. */
function copied(
  { opcode, reg, rm, isMemory, displacement }: Instruction,
  from: number,
  to: number,
): number | undefined {
  if (opcode === LEA && reg === to && rm === from) return displacement;
  const isMove =
    (opcode === MOVE_TO_RM && reg === from && rm === to) || (opcode === MOVE_TO_REG && rm === from && reg === to);
  return isMove && !isMemory ? 0 : undefined;
}

/** How far the instruction moves the stack pointer down; NaN if that is not a constant. */
export function pushedBy(instruction: Instruction): number {
  const { opcode, reg, rm, isMemory, immediate } = instruction;
  const family = opcode & ~7;
  if (family === PUSH || OTHER_PUSHES.includes(opcode) || (opcode === 0xff && reg === 6)) return 8;
  if (family === POP && reg === RSP) return Number.NaN;
  if (family === POP || OTHER_POPS.includes(opcode)) return -8;
  const isRmRsp = rm === RSP && !isMemory;
  if (WITH_CONSTANT.includes(opcode) && isRmRsp && reg !== COMPARE) {
    return reg === SUBTRACT ? immediate : reg === ADD ? -immediate : Number.NaN;
  }
  const added = copied(instruction, RSP, RSP);
  if (added !== undefined) return -added;
  const writesRsp = (WRITE_RM.includes(opcode) && isRmRsp) || (WRITE_REG.includes(opcode) && reg === RSP);
  return writesRsp || opcode === LEAVE || opcode === ENTER ? Number.NaN : 0;
}

/** The frame after the instruction, or nothing if it can no longer be found. */
export function frameAfter(frame: FrameShape, instruction: Instruction, needsBase: boolean): FrameShape | undefined {
  const { height, base, savedRbp } = frame;
  const { opcode, reg } = instruction;
  const isOnRbp = reg === RBP && (opcode & ~15) === PUSH;
  if (base) {
    if (opcode === LEAVE || (isOnRbp && opcode >= POP))
      return base === savedRbp ? { ...AT_ENTRY, height: base - 8 } : undefined;
    return frame;
  }
  if (needsBase && savedRbp === height && copied(instruction, RSP, RBP) === 0)
    return { height: 0, base: height, savedRbp };
  const pushed = pushedBy(instruction);
  if (pushed === 0) return frame;
  if (!(height + pushed >= AT_ENTRY.height)) return undefined;
  const isSave = isOnRbp && opcode < POP && !savedRbp;
  // Once the stack pointer is above the slot, rbp has been restored from it.
  return {
    height: height + pushed,
    base,
    savedRbp: isSave ? height + pushed : savedRbp > height + pushed ? 0 : savedRbp,
  };
}

export function ruleFor({ height, base, savedRbp }: FrameShape): UnwindRule {
  const { sp, fp } = REGISTERS.x64;
  const saved = savedRbp ? ({ fpSaved: 'atCfa', fpOffset: -savedRbp } as const) : {};
  return unwindRule('step', { cfaRegister: base ? fp : sp, cfaOffset: base || height, raOffset: -8, ...saved });
}
