// The kernel emulates a probed jump or push, but runs any other instruction under a debug trap, which costs eight times
// as much. So probes move to the nearest of those at which the arguments, or the result, can still be told.
import type { ElfFile } from '../elf/elf-file.js';
import { pushedBy } from '../unwind/x64-frame.js';
import { type Instruction, RBP, RSP } from '../unwind/x64-instruction.js';
import type { CodeFlow } from './code-flow.js';
import { type Step, stepAt } from './steps.js';
import { RAX, RBX, RDI, RDX, RSI, type Sum, sumWrittenBy, writtenBy } from './x64-effects.js';

/** The arguments, and what a walk from the entry needs. */
const NEEDED_AT_ENTRY = [RDI, RSI, RDX, RSP, RBP, RBX];
const LEAVE = 0xc9;
const MAX_SKIPPED = 12;
const MAX_VISITS = 512;

/** A place on the way out, and how to tell there what the exit will be. */
export interface ExitView {
  address: number;
  result: Sum;
  /** The stack pointer at the function's entry. */
  entrySp: Required<Sum>;
  /** It is on the way out only if this holds. See `Step.condition`. */
  condition?: number;
}

const isEmulatedJump = ({ kind, target, condition }: Step) =>
  (kind === 'jump' && target !== undefined) || condition !== undefined;

export function x64EntryPoint(elf: ElfFile, entry: number): number {
  for (let address = entry, skipped = 0; skipped < MAX_SKIPPED; skipped++) {
    const step = stepAt(elf, address);
    if (!step?.instruction) break;
    if (isEmulatedJump(step) || step.instruction.opcode >> 3 === 0x50 >> 3) return address;
    const written = writtenBy(step.instruction);
    if (!written || written.some((register) => NEEDED_AT_ENTRY.includes(register)) || pushedBy(step.instruction) !== 0)
      break;
    address = step.end;
  }
  return entry;
}

/** Gives the same value in terms of the registers before the instruction. */
function before(sum: Sum, instruction: Instruction): Sum | undefined {
  const { register, addend } = sum;
  if (instruction.opcode === LEAVE) {
    return register === RSP ? { register: RBP, addend: addend + 8 } : register === RBP ? undefined : sum;
  }
  const written = writtenBy(instruction);
  if (!written) return undefined;
  if (register === undefined) return sum;
  if (!written.includes(register)) return register === RSP ? { register, addend: addend - pushedBy(instruction) } : sum;
  const source = sumWrittenBy(instruction);
  return source && { register: source.register, addend: source.addend + addend };
}

function viewBefore({ result, entrySp }: ExitView, address: number, step: Step): ExitView | undefined {
  const [newResult, sp] = [result, entrySp].map((sum) => step.instruction && before(sum, step.instruction));
  const isUsable = (sp?.register === RSP || sp?.register === RBP) && Math.abs(sp.addend) < 2 ** 15;
  return newResult && isUsable && Math.abs(newResult.addend) < 2 ** 7
    ? { address, result: newResult, entrySp: sp as Required<Sum> }
    : undefined;
}

/**
 * Places of which every way to a `ret` passes one. Nothing if they would include one that is `forbidden`, or if some
 * of those ways are unknown.
 */
export function viewsBefore(
  flow: CodeFlow,
  ret: number,
  isForbidden: (address: number) => boolean,
): ExitView[] | undefined {
  const views: ExitView[] = [];
  const open: ExitView[] = [
    { address: ret, result: { register: RAX, addend: 0 }, entrySp: { register: RSP, addend: 0 } },
  ];
  for (const view of open) {
    if (open.length > MAX_VISITS || flow.tabled.has(view.address) || isForbidden(view.address)) return undefined;
    // Failures are rare, and the test that leads to one is passed by every call.
    const isFailure = view.result.register === undefined;
    if (isFailure) views.push(view);
    for (const address of isFailure ? [] : (flow.predecessors.get(view.address) ?? [])) {
      const step = flow.steps.get(address) as Step;
      const earlier = step.kind === 'next' ? viewBefore(view, address, step) : undefined;
      if (earlier) open.push(earlier);
      else if (!isEmulatedJump(step)) views.push(view);
      else if (step.condition === undefined || step.target === step.end) views.push({ ...view, address });
      else views.push({ ...view, address, condition: step.condition ^ Number(view.address === step.end) });
    }
  }
  return views.some(({ address }) => isForbidden(address) || flow.isInsideAnother(address)) ? undefined : views;
}
