// Follows a function's instructions, through its tail calls, to those by which it leaves.
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import type { ElfFile } from '../elf/elf-file.js';
import { type FdeIndex, FrameSection } from '../elf/frame-section.js';
import { pltEntriesOf } from '../elf/plt.js';
import { relocationsAt } from '../elf/relocations.js';
import { dynamicSymbolName, findFunctions, findSymbols } from '../elf/symbol-tables.js';
import { type Step, stepAt } from './steps.js';

const MAX_STEPS = 100_000;
/** They return their first argument, and are called far too often to be probed. */
const RETURNS_ITS_ARGUMENT = /^(__)?mem(set|cpy|move)(_chk)?$/;

/** A `ret`, or a tail call whose result will be its first argument. */
export interface Exit {
  address: number;
  result: 'returned' | 'argument';
}

export class CodeFlow {
  readonly steps = new Map<number, Step>();
  /** For each address, this holds the instructions that can come right before it. */
  readonly predecessors = new Map<number, Set<number>>();
  /** Code in which a table of jumps may lead anywhere, so that `predecessors` is incomplete. */
  readonly tabled = new Set<number>();
  private readonly functions?: FdeIndex;
  private readonly slots: Map<number, number>;
  private readonly copiers: Set<number>;

  constructor(private readonly elf: ElfFile) {
    this.functions = unlessMalformed(() => FrameSection.ehFrameOf(elf)?.index(elf));
    this.slots = new Map(pltEntriesOf(elf).map(({ start, slot }) => [start, slot]));
    this.copiers = new Set(findFunctions(elf, RETURNS_ITS_ARGUMENT).map(({ address }) => address));
  }

  /** Fails with a `FormatError` if some of the code cannot be decoded. */
  exitsOf(entry: number): Exit[] {
    const exits: Exit[] = [];
    const reached = new Set([entry]);
    for (const address of reached) {
      if (reached.size > MAX_STEPS) throw new FormatError(`it has over ${MAX_STEPS} instructions`);
      const step = this.stepAt(address);
      const goOn = (next: number) => {
        reached.add(next);
        this.predecessors.set(next, (this.predecessors.get(next) ?? new Set()).add(address));
      };
      const target = this.targetOf(step);
      if (step.kind === 'return') exits.push({ address, result: 'returned' });
      else if (target === 'argument') exits.push({ address, result: 'argument' });
      else if (target !== undefined) goOn(target);
      else if (step.kind === 'computed') this.addWholeFunction(address, reached);
      // A call that never returns may be the last instruction of its function.
      if ((step.kind === 'next' || step.kind === 'branch') && step.end !== this.functionAround(address)?.end)
        goOn(step.end);
    }
    return exits;
  }

  /** A breakpoint inside another instruction would change it. */
  isInsideAnother(address: number): boolean {
    return Array.from({ length: 14 }, (_, back) => this.steps.get(address - 1 - back)).some(
      (step) => step && step.end > address,
    );
  }

  private stepAt(address: number): Step {
    const step = this.steps.get(address) ?? stepAt(this.elf, address);
    if (!step) throw new FormatError(`the instruction at 0x${address.toString(16)} is unknown`);
    this.steps.set(address, step);
    return step;
  }

  /** Gives nothing for a jump to another file, which can only lead to an allocator with probes of its own. */
  private targetOf({ target, slot = this.slots.get(target ?? -1) }: Step): number | 'argument' | undefined {
    if (slot === undefined) return this.copiers.has(target ?? -1) ? 'argument' : target;
    const relocation = relocationsAt(this.elf, new Set([slot])).get(slot);
    const name = relocation && dynamicSymbolName(this.elf, relocation.symbolIndex);
    if (name) return RETURNS_ITS_ARGUMENT.test(name) ? 'argument' : findSymbols(this.elf, [name]).get(name)?.address;
    // An entry of a PLT without a symbol is one of the C library's string functions, chosen for the processor.
    return target === undefined ? undefined : 'argument';
  }

  private addWholeFunction(address: number, reached: Set<number>): void {
    const { start = 0, end = 0 } = this.functionAround(address) ?? {};
    for (let at = start; at < end; at = this.stepAt(at).end) {
      reached.add(at);
      this.tabled.add(at);
    }
  }

  functionAround(address: number): { start: number; end: number } | undefined {
    const { starts, sizes } = this.functions ?? {};
    const offset = this.elf.offsetOfAddress(address);
    if (!starts || !sizes || offset === undefined) return undefined;
    const index = lastAtOrBelow(starts, offset);
    const start = address - (offset - starts[index]);
    return index >= 0 && address < start + sizes[index] ? { start, end: start + sizes[index] } : undefined;
  }
}
