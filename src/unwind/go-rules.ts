import type { ElfFile, Machine } from '../elf/elf-file.js';
import { type GoFunction, GoFunctions } from '../elf/go-functions.js';
import { leafRule, REGISTERS, type RuleVisitor, type UnwindRule, unwindRule } from '../elf/unwind-rule.js';

/** These leave a goroutine for the scheduler's stack and clear the frame pointer, so nothing leads back. */
const SCHEDULER_ENTRIES = new Set(['runtime.mcall', 'runtime.morestack']);
const SIGNAL_RETURNS = new Set(['runtime.sigreturn', 'runtime.sigreturn__sigaction']);
/** Go's traceback ends here, but ours can go on through the signal frame. */
const SIGNAL_HANDLER = 'runtime.sigtramp';
/** `mov $15, %rax; syscall; int $3`, and its padding. */
const MAX_SIGNAL_RETURN_BYTES = 32;

const ROOT = unwindRule('root');
const SIGNAL = unwindRule('signal');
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

  for (let index = 0; index < functions.count; index++) {
    const func = functions.at(index);
    const mayBeSpecial = func.isTopFrame || func.writesSp || func.end - func.start <= MAX_SIGNAL_RETURN_BYTES;
    const name = mayBeSpecial ? functions.nameOf(func) : '';
    if (SIGNAL_RETURNS.has(name)) {
      // A handler returns to its first byte, and return addresses are looked up less one.
      visit(func.start - 1, func.end, SIGNAL);
    } else if ((func.isTopFrame && name !== SIGNAL_HANDLER) || SCHEDULER_ENTRIES.has(name)) {
      visit(func.start, func.end, ROOT);
    } else if (func.writesSp && largestDelta(func) === 0) {
      visit(func.start, func.end, elf.machine === 'x64' ? FRAME_POINTER : unwindRule('unsupported'));
    } else {
      functions.forEachValue(pcTables, func, func.pcsp, (start, end, delta) => {
        if (delta >= 0 && delta < 2 ** 30) visit(start, end, frameRule(elf.machine, delta, func.writesSp));
      });
    }
  }
}
