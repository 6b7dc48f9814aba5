// Finds the runtime's own records in a Go program, stripped or not.
import { ByteCursor, readU64 } from '../../base/byte-cursor.js';
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { type GoFunction, GoFunctions } from '../../binary/elf/go-functions.js';
import { pointerAt } from '../../binary/elf/relocations.js';
import { decode } from '../../binary/unwind/x64-instruction.js';
import { UnsupportedRuntime } from '../runtime.js';
import { globalsIn } from './globals.js';

const [FIRST_MINOR, LAST_MINOR] = [21, 26];
const MAX_FUNCTION_BYTES = 8192;
const MAX_REASONS = 64;
const MAX_REASON_BYTES = 48;
/** The version follows this header of `.go.buildinfo`; see Go's src/debug/buildinfo/buildinfo.go. */
const BUILD_INFO_BYTES = 32;
/** The value that `runtime.MemProfileRate` has in the file. */
const DEFAULT_PROFILE_RATE = 512 * 1024;
const FIRST_REASON = 'GC assist marking';
const FUNCTIONS = [
  'goexit',
  'allgadd',
  'goroutineheader',
  'mProf_FlushLocked',
  'profilealloc',
  'nextSample',
  '(*gcControllerState).update',
] as const;
type FunctionName = (typeof FUNCTIONS)[number];

/** Addresses are those in the file. */
export interface GoProgram {
  minor: number;
  /** The range of Go's code, and what to add to an address in it for its offset in the file. */
  code: { start: number; end: number; toOffset: number };
  /** The return address that every goroutine's stack ends with. */
  root: number;
  /** These are `runtime.allgs`, `runtime.mbuckets` and `runtime.MemProfileRate`. */
  goroutines: number;
  buckets: number;
  profileRate: number;
  /** The texts of `waitReasonStrings`. */
  reasons: string[];
  /** The offset in the file for a uprobe that fires once for each span that the allocator takes. */
  spanProbe: number;
}

/** A stack that was read from a Go process. */
export interface GoStack {
  /** These are offsets in the program's file, innermost first, each within a call. */
  offsets: number[];
  isCut: boolean;
}

/** Gives nothing if a return address is outside Go's code. */
export function stackOf({ code, root }: GoProgram, loadBias: number, returns: number[]): GoStack | undefined {
  const calls = returns.map((address) => address - loadBias - 1);
  if (calls.length === 0 || calls.some((address) => address < code.start || address >= code.end)) return undefined;
  return { offsets: calls.map((address) => address + code.toOffset), isCut: calls.at(-1) !== root - 1 };
}

function minorOf(elf: ElfFile): number {
  const section = elf.section('.go.buildinfo');
  const cursor = new ByteCursor(section ? elf.bytesAt(section.address + BUILD_INFO_BYTES, 64) : Buffer.alloc(1));
  cursor.uleb();
  return Number(/^go1\.(\d+)/.exec(cursor.bytes.toString('latin1', cursor.position))?.[1] ?? 0);
}

function reasonsAt(elf: ElfFile, table: number): string[] {
  const textAt = (index: number) => {
    const header = elf.bytesAt(table + 16 * index, 16);
    const length = header.length === 16 ? readU64(header, 8) : 0;
    if (length === 0 || length > MAX_REASON_BYTES) return '';
    return elf.bytesAt(pointerAt(elf, table + 16 * index), length).toString('latin1');
  };
  return textAt(1) === FIRST_REASON ? Array.from({ length: MAX_REASONS }, (_, index) => textAt(index)) : [];
}

/** The kernel single-steps the comparison that a function begins with on x86-64, but emulates the jump after it. */
function probePointOf(elf: ElfFile, { start }: GoFunction): number {
  const code = elf.bytesAt(start, 32);
  const first = elf.machine === 'x64' ? decode(code, 0) : undefined;
  const [COMPARE, JUMPS] = [0x3b, [0x76, 0x186]];
  return first?.opcode === COMPARE && JUMPS.includes(decode(code, first.end)?.opcode ?? 0) ? start + first.end : start;
}

/** Throws `UnsupportedRuntime` for a version or a build whose records cannot be found for certain. */
export function goProgramOf(elf: ElfFile): GoProgram {
  const minor = minorOf(elf);
  const table = minor >= FIRST_MINOR && minor <= LAST_MINOR ? GoFunctions.of(elf) : undefined;
  if (!table) {
    const version = minor ? `Go 1.${minor}` : 'an unknown version of Go';
    throw new UnsupportedRuntime(`it is built by ${version}, and Go 1.${FIRST_MINOR} to 1.${LAST_MINOR} are read`);
  }
  const functions = new Map<string, GoFunction>();
  const wanted = new Set(FUNCTIONS.map((name) => `runtime.${name}`));
  for (let index = 0; index < table.count; index++) {
    const func = table.at(index);
    const name = table.nameOf(func);
    // A wrapper of the same name comes after the function itself.
    if (wanted.delete(name)) functions.set(name, func);
  }
  const only = <T>(what: string, found: (T | undefined)[]): T => {
    if (found.length === 1 && found[0] !== undefined) return found[0];
    throw new UnsupportedRuntime(`runtime.${what} cannot be found in this build by Go 1.${minor}`);
  };
  const functionOf = (name: FunctionName) => only(name, [functions.get(`runtime.${name}`)]);
  const globalsOf = (...names: FunctionName[]) => [
    ...new Set(
      names.flatMap((name) => {
        const { start = 0, end = 0 } = functions.get(`runtime.${name}`) ?? {};
        return globalsIn(elf.machine, elf.bytesAt(start, Math.min(end - start, MAX_FUNCTION_BYTES)), start);
      }),
    ),
  ];
  const hasDefaultRate = (address: number) => {
    const bytes = elf.bytesAt(address, 8);
    return bytes.length === 8 && readU64(bytes) === DEFAULT_PROFILE_RATE;
  };
  // Appending to a slice uses its pointer, its length and its capacity.
  const isSlice = (address: number, _: number, all: number[]) =>
    all.includes(address + 8) && all.includes(address + 16);
  const exit = functionOf('goexit').start;
  const toOffset = only('goexit', [elf.offsetOfAddress(exit)]) - exit;
  const reasons = globalsOf('goroutineheader').map((address) => reasonsAt(elf, address));
  return {
    minor,
    code: { start: table.at(0).start, end: table.at(table.count - 1).end, toOffset },
    root: exit + (elf.machine === 'x64' ? 1 : 4),
    goroutines: only('allgs', globalsOf('allgadd').filter(isSlice)),
    buckets: only('mbuckets', globalsOf('mProf_FlushLocked')),
    profileRate: only('MemProfileRate', globalsOf('profilealloc', 'nextSample').filter(hasDefaultRate)),
    reasons: reasons.find(({ length }) => length > 0) ?? [],
    spanProbe: probePointOf(elf, functionOf('(*gcControllerState).update')) + toOffset,
  };
}
