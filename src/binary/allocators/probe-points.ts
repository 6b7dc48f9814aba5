// Where to put uprobes in a file's allocators. None is a return probe: those rewrite return addresses and assume one
// stack for each thread, which kills programs that switch stacks or throw.
import { FormatError } from '../../base/errors.js';
import { EXIT_COOKIE, EXIT_FLAG } from '../../linux/records.js';
import type { ElfFile } from '../elf/elf-file.js';
import { RBP, RSP } from '../unwind/x64-instruction.js';
import { CodeFlow, type Exit } from './code-flow.js';
import { allocatorFunctionsOf, ENTRY_ONLY, type Role } from './functions.js';
import { type LateEntry, lateEntriesOf } from './x64-late-entry.js';
import { type ExitView, viewsBefore, x64EntryPoint } from './x64-points.js';

const MAX_FUNCTIONS = 256;
const MAX_POINTS = 2048;
/** Where `struct pt_regs` has each register, in words, by its number in an instruction. */
const X64_REGISTER_WORDS = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
/** Without its exits, a function that resizes is still one that frees. */
const WITHOUT_EXITS: Partial<Record<Role, Role>> = { realloc: 'free', reallocarray: 'free', mremap: 'munmap' };

export interface ProbePoint {
  /** `tail_exit` is a tail call whose result will be its first argument. `late_entry` stands for `malloc`'s, and may be an exit too. */
  role: Role | 'exit' | 'tail_exit' | 'late_entry';
  fileOffset: number;
  /** A `struct exit_cookie`, or 0. */
  cookie: bigint;
}

export interface AllocatorProbes {
  points: ProbePoint[];
  /** The functions that cannot be probed safely, each with the reason. */
  leftAlone: string[];
}

function cookieOf(view: ExitView | undefined, late?: LateEntry): bigint {
  const { result = { addend: 0 }, entrySp = { register: RSP, addend: late?.depth ?? 0 }, condition } = view ?? {};
  const cookie = Buffer.alloc(EXIT_COOKIE.bytes);
  cookie.writeInt8(result.addend, EXIT_COOKIE.result_addend);
  cookie.writeInt16LE(entrySp.addend, EXIT_COOKIE.sp_addend);
  cookie[EXIT_COOKIE.result_word] = result.register === undefined ? 0xff : X64_REGISTER_WORDS[result.register];
  const conditional = condition === undefined ? 0 : EXIT_FLAG.conditional | condition;
  cookie[EXIT_COOKIE.flags] =
    (view ? EXIT_FLAG.early : EXIT_FLAG.never) | (entrySp.register === RBP ? EXIT_FLAG.from_fp : 0) | conditional;
  if (late) {
    cookie[EXIT_COOKIE.slots] = late.fpSlot | (late.bxSlot << 4);
    cookie.writeUInt16LE((late.distance << 4) | (X64_REGISTER_WORDS[late.sizeRegister] + 1), EXIT_COOKIE.entry);
  }
  return cookie.readBigUInt64LE();
}

function exitsOrReason(flow: CodeFlow, address: number): Exit[] | string {
  try {
    const exits = flow.exitsOf(address);
    return exits.some((exit) => flow.isInsideAnother(exit.address)) ? 'its instructions overlap' : exits;
  } catch (error) {
    if (error instanceof FormatError) return error.message;
    throw error;
  }
}

/** With `hasCookies`, a probe can be told how to find the result, and so need not be on the exit itself. */
export function allocatorProbesOf(elf: ElfFile, hasCookies: boolean): AllocatorProbes {
  const functions = allocatorFunctionsOf(elf);
  if (functions.length > MAX_FUNCTIONS)
    return { points: [], leftAlone: [`all ${functions.length}, as they are so many`] };
  const isX64 = elf.machine === 'x64';
  // A trap inside a restartable sequence may restart it for ever.
  const mayMove = isX64 && !elf.section('__rseq_cs');
  const points = new Map<string, ProbePoint>();
  const add = (role: ProbePoint['role'], address: number, cookie = 0n) => {
    const fileOffset = elf.offsetOfAddress(address);
    if (fileOffset !== undefined) points.set(`${role} ${address} ${cookie}`, { role, fileOffset, cookie });
  };
  const entries = functions.map((found) => ({
    ...found,
    probed: mayMove ? x64EntryPoint(elf, found.address) : found.address,
  }));
  const allocating = entries.filter(({ role }) => !ENTRY_ONLY.includes(role));
  for (const { role, probed } of entries) if (ENTRY_ONLY.includes(role)) add(role, probed);
  if (allocating.length === 0) return { points: [...points.values()], leftAlone: [] };

  const flow = new CodeFlow(elf);
  const leftAlone: string[] = [];
  const followed: [(typeof entries)[number], Exit[]][] = [];
  for (const entry of allocating) {
    const exits = exitsOrReason(flow, entry.address);
    const role = WITHOUT_EXITS[entry.role];
    if (typeof exits !== 'string') followed.push([entry, exits]);
    else {
      leftAlone.push(`${entry.name}, as ${exits}`);
      if (role) add(role, entry.probed);
    }
  }
  const isBeforeEntryProbe = (at: number) => allocating.some(({ address, probed }) => at >= address && at <= probed);
  const allViews = new Map<string, ExitView>();
  for (const [{ role }, exits] of followed) {
    for (const { address, result } of exits) {
      // posix_memalign's result is in memory, where it may be stored last of all.
      const isMovable = mayMove && hasCookies && role !== 'posix_memalign' && result === 'returned';
      const views = isMovable ? viewsBefore(flow, address, isBeforeEntryProbe) : undefined;
      if (views) for (const earlier of views) allViews.set(`${earlier.address} ${cookieOf(earlier)}`, earlier);
      else if (result === 'returned') add('exit', address);
      else if (flow.steps.get(address)?.kind === 'jump') add('tail_exit', address);
    }
  }
  const views = [...allViews.values()];
  const lates = followed.flatMap(([{ role, address, probed }]) => {
    const places = role === 'malloc' && views.length > 0 ? lateEntriesOf(flow, address, views) : undefined;
    if (!places) add(role, probed);
    return places ?? [];
  });
  for (const view of views) {
    const late = lates.find(({ address }) => address === view.address);
    add(late ? 'late_entry' : 'exit', view.address, cookieOf(view, late));
  }
  for (const late of lates)
    if (!views.some(({ address }) => address === late.address))
      add('late_entry', late.address, cookieOf(undefined, late));
  if (points.size > MAX_POINTS) return { points: [], leftAlone: [`all, as they would take ${points.size} probes`] };
  return { points: [...points.values()], leftAlone };
}
