// Nearly all that a probe costs is its trap. The quick way through most `malloc`s calls nothing and keeps the size in a
// register, so one probe on its way out can stand for the entry too. The other ways get theirs at their first call.
import { pushedBy } from '../unwind/x64-frame.js';
import { type Instruction, RBP, RSP } from '../unwind/x64-instruction.js';
import type { CodeFlow } from './code-flow.js';
import type { Step } from './steps.js';
import { RBX, RDI, sumWrittenBy, writtenBy } from './x64-effects.js';
import type { ExitView } from './x64-points.js';

const [CALL, LONG_NOP] = [0xe8, 0x11f];
const KEPT_BY_CALLS = [RBX, RBP, 12, 13, 14, 15].reduce((mask, register) => mask | (1 << register), 0);
/** What a `struct exit_cookie` has room for. */
const MAX_SLOT = 15;
const MAX_DISTANCE = 0xfff;
const MAX_DEPTH = 0x7fff;

/** Where a value from the entry is now: in these registers, as bits, and this many words down the stack, or 0. */
interface Whereabouts {
  registers: number;
  slot: number;
}

interface State {
  /** The depth of the stack in bytes, or NaN if it is not known. */
  depth: number;
  size: Whereabouts;
  fp: Whereabouts;
  bx: Whereabouts;
}

/** A place that stands for the entry, and how to tell there what the entry saw. */
export interface LateEntry {
  address: number;
  /** The distance from the function's start. */
  distance: number;
  depth: number;
  sizeRegister: number;
  /** Where the caller's registers were pushed, or 0 for one that is unchanged. */
  fpSlot: number;
  bxSlot: number;
}

function stateAfter(state: State, instruction: Instruction, kind: Step['kind']): State {
  if (kind !== 'next') return state;
  const isCall = instruction.opcode === CALL;
  const [written, source] = [writtenBy(instruction), sumWrittenBy(instruction)];
  const lost = isCall ? ~KEPT_BY_CALLS : (written?.reduce((mask, register) => mask | (1 << register), 0) ?? -1);
  const depth = isCall ? state.depth : written ? state.depth + pushedBy(instruction) : Number.NaN;
  const moved = ({ registers, slot }: Whereabouts): Whereabouts => {
    const holds = (register?: number) => register !== undefined && (registers & (1 << register)) !== 0;
    const isPushed = instruction.opcode >> 3 === 0x50 >> 3 && holds(instruction.reg);
    return {
      registers: source?.addend === 0 && holds(source.register) ? registers | lost : registers & ~lost,
      slot: 8 * slot <= depth ? slot || (isPushed ? depth / 8 : 0) : 0,
    };
  };
  return { depth, size: moved(state.size), fp: moved(state.fp), bx: moved(state.bx) };
}

/** What holds whichever way was taken. */
function common(a: State, b: State): State {
  const both = (value: 'size' | 'fp' | 'bx') => ({
    registers: a[value].registers & b[value].registers,
    slot: a[value].slot === b[value].slot ? a[value].slot : 0,
  });
  return { depth: a.depth === b.depth ? a.depth : Number.NaN, size: both('size'), fp: both('fp'), bx: both('bx') };
}

function statesIn(flow: CodeFlow, entry: number, successorsOf: (address: number) => number[]): Map<number, State> {
  const inRegister = (register: number) => ({ registers: 1 << register, slot: 0 });
  const states = new Map([[entry, { depth: 0, size: inRegister(RDI), fp: inRegister(RBP), bx: inRegister(RBX) }]]);
  const open = [entry];
  for (let address = open.pop(); address !== undefined; address = open.pop()) {
    const { instruction, kind } = flow.steps.get(address) as Required<Step>;
    const after = stateAfter(states.get(address) as State, instruction, kind);
    for (const next of successorsOf(address)) {
      const known = states.get(next);
      const state = known ? common(known, after) : after;
      if (JSON.stringify(state) === JSON.stringify(known)) continue;
      states.set(next, state);
      open.push(next);
    }
  }
  return states;
}

function lateEntryAt(address: number, entry: number, { depth, size, fp, bx }: State): LateEntry | undefined {
  const slotOf = ({ registers, slot }: Whereabouts, register: number) =>
    registers & (1 << register) ? 0 : slot || Number.NaN;
  const [sizeRegister, fpSlot, bxSlot] = [31 - Math.clz32(size.registers), slotOf(fp, RBP), slotOf(bx, RBX)];
  const fits =
    depth >= 0 && depth <= MAX_DEPTH && Math.max(fpSlot, bxSlot) <= MAX_SLOT && (fpSlot % 1) + (bxSlot % 1) === 0;
  return fits && sizeRegister >= 0 && sizeRegister !== RSP
    ? { address, distance: address - entry, depth, sizeRegister, fpSlot, bxSlot }
    : undefined;
}

/**
 * Places of which every way through a `malloc` passes one before it calls anything or returns a block, given all the
 * file's probes of exits. Nothing if that saves no trap, or if some of the ways are unknown.
 */
export function lateEntriesOf(flow: CodeFlow, entry: number, exits: ExitView[]): LateEntry[] | undefined {
  const { start, end = 0 } = flow.functionAround(entry) ?? {};
  if (start !== entry || end - entry > MAX_DISTANCE || flow.tabled.has(entry)) return undefined;
  const isInside = (address = -1) => address >= entry && address < end;
  const successorsOf = (address: number) => {
    const { end: next, target, instruction } = flow.steps.get(address) as Required<Step>;
    // Padding after a call means that it aborts. If it does return, the call has begun, and no probe begins it again.
    if (instruction.opcode === CALL && flow.steps.get(next)?.instruction?.opcode === LONG_NOP) return [];
    return [next, target].filter((to) => isInside(to) && flow.predecessors.get(to)?.has(address));
  };
  const states = statesIn(flow, entry, successorsOf);
  const isEnteredElsewhere = (address: number) =>
    address !== entry && [...(flow.predecessors.get(address) ?? [])].some((from) => !isInside(from));
  if ([...states.keys()].some(isEnteredElsewhere)) return undefined;

  const places: LateEntry[] = [];
  const reached = new Set([entry]);
  for (const address of reached) {
    const { kind, target, instruction } = flow.steps.get(address) as Required<Step>;
    const views = exits.filter((view) => view.address === address);
    const givesBlock = views.some(({ result }) => result.register !== undefined);
    if (givesBlock || instruction.opcode === CALL || (kind === 'jump' && target !== undefined && !isInside(target))) {
      const place = lateEntryAt(address, entry, states.get(address) as State);
      if (!place || views.length > 1 || flow.isInsideAnother(address)) return undefined;
      places.push(place);
    } else if (kind === 'next' ? !writtenBy(instruction) : !isInside(target)) return undefined;
    else if (views.every(({ condition }) => condition !== undefined))
      for (const next of successorsOf(address)) reached.add(next);
  }
  return places.some(({ address }) => exits.some((view) => view.address === address)) ? places : undefined;
}
