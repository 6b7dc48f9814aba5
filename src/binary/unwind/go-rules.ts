import type { ElfFile, Machine } from '../elf/elf-file.js';
import { type GoFunction, GoFunctions } from '../elf/go-functions.js';
import { leafRule, REGISTERS, type RuleVisitor, type UnwindRule, unwindRule } from '../elf/unwind-rule.js';

/** It leaves a goroutine for the scheduler, which is no part of that goroutine's work. */
const SCHEDULER_ENTRY = 'runtime.mcall';
const [STACK_GROWTH, SYSTEM_STACK] = ['runtime.morestack', 'runtime.systemstack'];
const MAX_SWITCH_BYTES = 256;
const SIGNAL_RETURNS = new Set(['runtime.sigreturn', 'runtime.sigreturn__sigaction']);
/** Go's traceback ends here, but ours can go on through the signal frame. */
const SIGNAL_HANDLER = 'runtime.sigtramp';
/** `mov $15, %rax; syscall; int $3`, and its padding. */
const MAX_SIGNAL_RETURN_BYTES = 32;

const ROOT = unwindRule('root');
const SIGNAL = unwindRule('signal');
const UNSUPPORTED = unwindRule('unsupported');
const FRAME_POINTER = unwindRule('framePointer');

/** Frames are laid out as in Go's cmd/compile/abi-internal.md. */
function frameRule(machine: Machine, delta: number, writesSp: boolean): UnwindRule {
  if (delta === 0) return leafRule(machine);
  if (machine === 'x64') {
    return writesSp ? FRAME_POINTER : { ...leafRule(machine, delta), fpSaved: 'atCfa', fpOffset: -16 };
  }
  // The link register is at the bottom of the frame, and the frame pointer points to the word below that.
  const { sp, fp } = REGISTERS.arm64;
  const cfa = writesSp ? { cfaRegister: fp, cfaOffset: delta + 8 } : { cfaRegister: sp, cfaOffset: delta };
  return unwindRule('step', { ...cfa, raOffset: -delta, fpSaved: 'atCfa', fpOffset: -delta - 8 });
}

/**
 * `morestack` clears the frame pointer, so only the runtime's records lead back. Their layout changes between versions,
 * and is read off the instructions of Go's src/runtime/asm_amd64.s and asm_arm64.s that use it.
 */
function stackGrowthRule(machine: Machine, morestack: Buffer, systemstack: Buffer): UnwindRule {
  if (machine === 'x64') {
    // `MOVQ g_m(AX), BX` and `CMPQ AX, m_curg(BX)`; then the goroutine's `sched.pc` and `sched.sp` are set.
    const current = /488b5830(?:..)*?483b83(..)(..)0000/.exec(systemstack.toString('hex'));
    if (!current || !/48894[67]40(..)*?48894[67]38/.test(morestack.toString('hex'))) return UNSUPPORTED;
    return unwindRule('goSwitch', { cfaOffset: Number.parseInt(current[2] + current[1], 16) });
  }
  const offsetIn = (code: Buffer, instruction: number) => {
    for (let at = 0; at + 4 <= code.length; at += 4) {
      if ((code.readUInt32LE(at) & 0xffc003ff) >>> 0 === instruction)
        return ((code.readUInt32LE(at) >> 10) & 0xfff) * 8;
    }
    return 0;
  };
  // `MOVD m_curg(R4), R6`, `MOVD R3, sched.lr(g)` and `MOVD R30, sched.pc(g)`.
  const [cfaOffset, raOffset] = [offsetIn(systemstack, 0xf9400086), offsetIn(morestack, 0xf9000383)];
  return cfaOffset && raOffset && offsetIn(morestack, 0xf900039e) === 64
    ? unwindRule('goSwitch', { cfaOffset, raOffset })
    : UNSUPPORTED;
}

/** Visits the rules of a file's Go code, in order of address. */
export function forEachGoRule(elf: ElfFile, visit: RuleVisitor): void {
  const functions = GoFunctions.of(elf);
  if (!functions) {
    const text = elf.isGo ? elf.section('.text') : undefined;
    if (text) visit(text.address, text.address + text.size, FRAME_POINTER);
    return;
  }
  const pcTables = functions.readPcTables();
  const largestDelta = (func: GoFunction): number => {
    let largest = 0;
    functions.forEachValue(pcTables, func, func.pcsp, (_start, _end, delta) => {
      largest = Math.max(largest, delta);
    });
    return largest;
  };

  const codeOf = ({ start, end }: GoFunction) =>
    elf.bytesAt(start, Math.max(0, Math.min(end - start, MAX_SWITCH_BYTES)));
  let systemstack: Buffer = Buffer.alloc(0);
  for (let index = 0; index < functions.count; index++) {
    const func = functions.at(index);
    const mayBeSpecial = func.isTopFrame || func.writesSp || func.end - func.start <= MAX_SIGNAL_RETURN_BYTES;
    const name = mayBeSpecial ? functions.nameOf(func) : '';
    if (name === SYSTEM_STACK) systemstack = codeOf(func);
    if (name === STACK_GROWTH) {
      visit(func.start, func.end, stackGrowthRule(elf.machine, codeOf(func), systemstack));
    } else if (SIGNAL_RETURNS.has(name)) {
      // A handler returns to its first byte, and return addresses are looked up less one.
      visit(func.start - 1, func.end, SIGNAL);
    } else if ((func.isTopFrame && name !== SIGNAL_HANDLER) || name === SCHEDULER_ENTRY) {
      visit(func.start, func.end, ROOT);
    } else if (func.writesSp && largestDelta(func) === 0) {
      visit(func.start, func.end, elf.machine === 'x64' ? FRAME_POINTER : UNSUPPORTED);
    } else {
      functions.forEachValue(pcTables, func, func.pcsp, (start, end, delta) => {
        if (delta >= 0 && delta < 2 ** 30) visit(start, end, frameRule(elf.machine, delta, func.writesSp));
      });
    }
  }
}
