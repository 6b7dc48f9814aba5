// musl, and much that is built for it, has no unwind data at all. This works the rules out from the code, by following
// the stack pointer along every path from a function's entry. A function gets them only if all its paths agree where
// they meet, and every return finds the stack as the call left it.
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import type { ElfFile } from '../elf/elf-file.js';
import { dynamicSymbolTable, forEachSymbol, fullSymbolTable } from '../elf/symbol-tables.js';
import type { RuleVisitor } from '../elf/unwind-rule.js';
import { AT_ENTRY, type FrameShape, frameAfter, isSameFrame, pushedBy, ruleFor } from './x64-frame.js';
import { decode, type Instruction, RIP } from './x64-instruction.js';

const MAX_CODE_BYTES = 4 << 20;
const MAX_FUNCTION_BYTES = 64 << 10;
const MAX_CALL_DEPTH = 64;
const MAX_TABLE_BYTES = 4 * 1024;
/** Instructions followed, for each byte of code. Compilers' output takes under one. */
const MAX_STEPS_PER_BYTE = 4;
const STT_FUNC = 2;

// Opcodes.
const [CALL, LEA] = [0xe8, 0x8d];
const RETURNS = [0xc3, 0xc2];
const JUMPS = [0xe9, 0xeb];
/** `hlt`, `int3` and `ud2`. */
const TRAPS = [0xf4, 0xcc, 0x10b];

const isBranch = ({ opcode }: Instruction): boolean =>
  opcode >> 4 === 7 || opcode >> 4 === 0x18 || opcode >> 2 === 0x38;
const isIndirectJump = ({ opcode, reg }: Instruction): boolean => opcode === 0xff && reg === 4;
const targetOf = ({ end, immediate }: Instruction): number => end + immediate;
const addressTakenBy = ({ opcode, rm, end, displacement }: Instruction): number | undefined =>
  opcode === LEA && rm === RIP ? end + displacement : undefined;

interface Step {
  frame: FrameShape;
  end: number;
}

/** Offsets here are from the start of the code. */
class CodeTracer {
  readonly steps = new Map<number, Step>();
  private readonly entries: number[];
  private readonly mayReturn = new Map<number, boolean>();
  /** Functions that are only jumped to, and so are found along the way. */
  private readonly tailCalled = new Set<number>();
  private stepsLeft: number;

  constructor(
    private readonly elf: ElfFile,
    private readonly address: number,
    private readonly code: Buffer,
  ) {
    this.entries = this.findEntries();
    this.stepsLeft = MAX_STEPS_PER_BYTE * code.length;
  }

  traceAll(isWanted: (offset: number) => boolean): void {
    for (const entry of this.entries) if (isWanted(entry)) this.returnsFrom(entry, 0);
    for (const entry of this.tailCalled) if (isWanted(entry)) this.returnsFrom(entry, 0);
  }

  /** A stripped file's local functions are known by being called, or by having their address taken. */
  private findEntries(): number[] {
    const { elf, code } = this;
    const entries = new Set<number>();
    const starts = new Uint8Array(code.length);
    for (let at = 0; at < code.length; ) {
      const instruction = decode(code, at);
      const entry = instruction && (instruction.opcode === CALL ? targetOf(instruction) : addressTakenBy(instruction));
      if (entry !== undefined) entries.add(entry);
      starts[at] = 1;
      at = instruction?.end ?? at + 1;
    }
    for (const table of [dynamicSymbolTable(elf), fullSymbolTable(elf)]) {
      if (!table) continue;
      forEachSymbol(elf, table, (nameOffset, address, _, info) => {
        // The cold part of a function has a symbol, but is entered with that function's frame.
        if (info % 16 === STT_FUNC && !elf.stringAtOffset(table.namesOffset + nameOffset).includes('.cold')) {
          entries.add(address - this.address);
        }
      });
    }
    return [...entries].filter((entry) => starts[entry]).sort((one, other) => one - other);
  }

  /** What follows a call that never returns is some other code, so callees are traced first. */
  private returnsFrom(entry: number, depth: number): boolean {
    const known = this.mayReturn.get(entry);
    if (known !== undefined || depth > MAX_CALL_DEPTH || !(entry >= 0 && entry < this.code.length))
      return known ?? true;
    this.mayReturn.set(entry, true);
    const mayReturn = this.trace(entry, depth) ?? true;
    this.mayReturn.set(entry, mayReturn);
    return mayReturn;
  }

  private instructionsIn(entry: number, limit: number): Map<number, Instruction> {
    const instructions = new Map<number, Instruction>();
    for (let at = entry; at < limit && this.stepsLeft-- > 0; ) {
      const instruction = decode(this.code, at);
      if (!instruction) break;
      instructions.set(at, instruction);
      at = instruction.end;
    }
    return instructions;
  }

  /** The cases of a `switch`: a table of 32-bit offsets from its own address, which the function takes. */
  private casesIn(instructions: Map<number, Instruction>): number[] {
    const tables = [...instructions.values()].flatMap((instruction) => addressTakenBy(instruction) ?? []);
    return [...new Set(tables)].flatMap((table) => {
      const bytes = this.elf.bytesAt(this.address + table, MAX_TABLE_BYTES);
      const cases: number[] = [];
      for (let at = 0; at + 4 <= bytes.length && this.stepsLeft-- > 0; at += 4) {
        if ((at > 0 && tables.includes(table + at)) || !instructions.has(table + bytes.readInt32LE(at))) break;
        cases.push(table + bytes.readInt32LE(at));
      }
      return cases;
    });
  }

  /** Returns whether the function may return, or nothing if its frame cannot be followed. */
  private trace(entry: number, depth: number): boolean | undefined {
    const next = this.entries[lastAtOrBelow(this.entries, entry) + 1] ?? this.code.length;
    const instructions = this.instructionsIn(entry, Math.min(next, entry + MAX_FUNCTION_BYTES));
    const needsBase = [...instructions.values()].some((instruction) => Number.isNaN(pushedBy(instruction)));
    const steps = new Map<number, Step>();
    const pending: [number, FrameShape][] = [[entry, AT_ENTRY]];
    let cases: number[] | undefined;
    let mayReturn = false;
    const jump = (target: number, frame: FrameShape) => {
      if (instructions.has(target)) pending.push([target, frame]);
      else if (isSameFrame(frame, AT_ENTRY)) {
        this.tailCalled.add(target);
        if (this.returnsFrom(target, depth + 1)) mayReturn = true;
      } else mayReturn = true;
    };

    for (const [at, frame] of pending) {
      const [instruction, seen] = [instructions.get(at), steps.get(at)];
      if ((seen && !isSameFrame(seen.frame, frame)) || this.stepsLeft-- <= 0) return undefined;
      if (!instruction) mayReturn ||= at < next || isSameFrame(frame, AT_ENTRY);
      if (!instruction || seen) continue;
      steps.set(at, { frame, end: instruction.end });
      const { opcode } = instruction;
      const after = frameAfter(frame, instruction, needsBase);
      if (!after || (RETURNS.includes(opcode) && !isSameFrame(frame, AT_ENTRY))) return undefined;

      if (RETURNS.includes(opcode)) mayReturn = true;
      else if (isIndirectJump(instruction)) {
        cases ??= this.casesIn(instructions);
        // With no frame it may be a tail call, from a function that has a `switch` elsewhere.
        const isFrameless = isSameFrame(frame, AT_ENTRY);
        mayReturn ||= isFrameless || cases.length === 0;
        if (!isFrameless || ![...instructions.values()].some(pushedBy))
          for (const target of cases) pending.push([target, frame]);
      } else if (JUMPS.includes(opcode)) jump(targetOf(instruction), frame);
      else if (!TRAPS.includes(opcode) && (opcode !== CALL || this.returnsFrom(targetOf(instruction), depth + 1))) {
        if (isBranch(instruction)) jump(targetOf(instruction), frame);
        pending.push([instruction.end, after]);
      }
    }
    for (const [at, step] of steps) this.steps.set(at, step);
    return mayReturn;
  }
}

/** Visits rules in ascending order, for the functions at whose address `isWanted`. */
export function forEachCodeRule(elf: ElfFile, isWanted: (address: number) => boolean, visit: RuleVisitor): void {
  const [segment] = elf.codeSegments;
  if (elf.machine !== 'x64' || !segment || segment.fileSize > MAX_CODE_BYTES) return;
  const { address, fileSize } = segment;
  const tracer = new CodeTracer(elf, address, elf.bytesAt(address, fileSize));
  tracer.traceAll((offset) => isWanted(address + offset));
  for (const [at, { frame, end }] of [...tracer.steps].sort((one, other) => one[0] - other[0])) {
    visit(address + at, address + end, ruleFor(frame));
  }
}
