import type { Machine } from './elf-file.js';

/** How to get from a frame to its caller. The CFA is the caller's stack pointer. Registers have DWARF's numbers. */
export interface UnwindRule {
  /**
   * `none`: no unwind data. `root`: there is no caller. `step`: the fields below apply.
   * `plt`: a `step` whose CFA is 8 higher once `pc & 15` reaches `cfaAddend`. `signal`: a sigreturn trampoline.
   * `framePointer`: follow the frame pointer, perhaps to another stack. `unsupported`: data these fields cannot hold.
   * `checkedFramePointer`: the same on one stack, for code that only seems to keep it. `step32`: a `step` in 32-bit code.
   * `fiberExit`: a root that a fiber's first function returns to, though it made no call.
   * `goSwitch`: go on in the current goroutine, which is at `cfaOffset` in Go's record of the thread.
   */
  kind:
    | 'none'
    | 'root'
    | 'step'
    | 'plt'
    | 'signal'
    | 'framePointer'
    | 'unsupported'
    | 'checkedFramePointer'
    | 'step32'
    | 'fiberExit'
    | 'goSwitch';
  cfaRegister: number;
  cfaOffset: number;
  /** A register that is added times 8, or -1. */
  cfaIndexRegister: number;
  /** The CFA is the word at that sum, plus `cfaAddend`. */
  cfaDeref: boolean;
  cfaAddend: number;
  /** The register that holds the return address, or -1 when it is saved at CFA + `raOffset`. */
  raRegister: number;
  raOffset: number;
  /** Where the caller's frame pointer is: at `fpOffset` from the CFA or from this frame's own frame pointer. */
  fpSaved: 'same' | 'atCfa' | 'atFp' | 'lost';
  fpOffset: number;
  /** x86-64: the caller's rbx is at CFA + this, or unchanged if 0. The lazy binder keeps its CFA in rbx. */
  bxOffset: number;
}

/** DWARF register numbers, from each architecture's ABI. `count` is the number of general registers. */
export const REGISTERS = {
  x64: { sp: 7, fp: 6, bx: 3, count: 16 },
  arm64: { sp: 31, fp: 29, bx: -1, count: 32 },
  x86: { sp: 4, fp: 5, bx: -1, count: 8 },
} as const;
const ARM64_LINK_REGISTER = 30;

/** Every field that is not given has its neutral value, so that equal rules have equal fields. */
export function unwindRule(kind: UnwindRule['kind'], fields?: Partial<UnwindRule>): UnwindRule {
  return {
    kind,
    cfaRegister: 0,
    cfaOffset: 0,
    cfaIndexRegister: -1,
    cfaDeref: false,
    cfaAddend: 0,
    raRegister: -1,
    raOffset: 0,
    fpSaved: 'same',
    fpOffset: 0,
    bxOffset: 0,
    ...fields,
  };
}

/** The rule for code that has saved nothing, and has moved the stack pointer down by `pushedBytes` since its call. */
export function leafRule(machine: Machine, pushedBytes = 0): UnwindRule {
  const cfaRegister = REGISTERS[machine].sp;
  return machine === 'x64'
    ? unwindRule('step', { cfaRegister, cfaOffset: pushedBytes + 8, raOffset: -8 })
    : unwindRule('step', { cfaRegister, cfaOffset: pushedBytes, raRegister: ARM64_LINK_REGISTER });
}

/** Takes the rule for the addresses from `start` up to `end`. The rule object may be reused after the call. */
export type RuleVisitor = (start: number, end: number, rule: UnwindRule) => void;
