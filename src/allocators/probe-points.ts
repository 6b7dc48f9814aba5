// Where to put uprobes in a file's allocators. None is a return probe: those rewrite return addresses and assume one
// stack for each thread, which kills programs that switch stacks or throw.
import { FormatError } from '../base/errors.js';
import type { ElfFile } from '../elf/elf-file.js';
import { EXIT_COOKIE, EXIT_FLAG } from '../linux/records.js';
import { RBP } from '../unwind/x64-instruction.js';
import { CodeFlow, type Exit } from './code-flow.js';
import { type AllocatorFunction, allocatorFunctionsOf, ENTRY_ONLY, type Role } from './functions.js';
import { type ExitView, viewsBefore, x64EntryPoint } from './x64-points.js';

const MAX_FUNCTIONS = 256;
const MAX_POINTS = 2048;
/** Where `struct pt_regs` has each register, in words, by its number in an instruction. */
const X64_REGISTER_WORDS = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
/** Without its exits, a function that resizes is still one that frees. */
const WITHOUT_EXITS: Partial<Record<Role, Role>> = { realloc: 'free', reallocarray: 'free', mremap: 'munmap' };

export interface ProbePoint {
  /** `tail_exit` is a tail call whose result will be its first argument. */
  role: Role | 'exit' | 'tail_exit';
  fileOffset: number;
  /** A `struct exit_cookie`, or 0. */
  cookie: bigint;
}

export interface AllocatorProbes {
  points: ProbePoint[];
  /** The functions that cannot be probed safely, each with the reason. */
  leftAlone: string[];
}

function cookieOf({ result, entrySp, condition }: ExitView): bigint {
  const cookie = Buffer.alloc(EXIT_COOKIE.bytes);
  cookie.writeInt32LE(result.addend, EXIT_COOKIE.result_addend);
  cookie.writeInt16LE(entrySp.addend, EXIT_COOKIE.sp_addend);
  cookie[EXIT_COOKIE.result_word] = result.register === undefined ? 0xff : X64_REGISTER_WORDS[result.register];
  const conditional = condition === undefined ? 0 : EXIT_FLAG.conditional | condition;
  cookie[EXIT_COOKIE.flags] = EXIT_FLAG.early | (entrySp.register === RBP ? EXIT_FLAG.from_fp : 0) | conditional;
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
  const followed: [AllocatorFunction, Exit[]][] = [];
  for (const entry of allocating) {
    const exits = exitsOrReason(flow, entry.address);
    const role = typeof exits === 'string' ? WITHOUT_EXITS[entry.role] : entry.role;
    if (typeof exits === 'string') leftAlone.push(`${entry.name}, as ${exits}`);
    else followed.push([entry, exits]);
    if (role) add(role, entry.probed);
  }
  const isBeforeEntryProbe = (at: number) => allocating.some(({ address, probed }) => at >= address && at <= probed);
  for (const [{ role }, exits] of followed) {
    for (const { address, result } of exits) {
      // posix_memalign's result is in memory, where it may be stored last of all.
      const isMovable = mayMove && hasCookies && role !== 'posix_memalign' && result === 'returned';
      const views = isMovable ? viewsBefore(flow, address, isBeforeEntryProbe) : undefined;
      if (views) for (const earlier of views) add('exit', earlier.address, cookieOf(earlier));
      else if (result === 'returned') add('exit', address);
      else if (flow.steps.get(address)?.kind === 'jump') add('tail_exit', address);
    }
  }
  if (points.size > MAX_POINTS) return { points: [], leftAlone: [`all, as they would take ${points.size} probes`] };
  return { points: [...points.values()], leftAlone };
}
