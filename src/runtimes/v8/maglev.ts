// Maglev's code has no table of positions before V8 14. But at each call and each check, it says which frames the
// interpreter would take over, and that tells where it is.

import { ByteCursor } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { arm64Flow } from '../../binary/elf/control-flow.js';

/**
 * The formats, by V8's version. `operands` has a digit for each opcode of src/deoptimizer/translation-opcode.h, and
 * `begin` is the first of the two that begin a translation. The others are offsets in the header of
 * src/codegen/maglev-safepoint-table.h.
 */
export const MAGLEV_FORMATS: Record<number, MaglevFormat | undefined> = {
  1204: { operands: '5333213432103311111111111111111101111121', begin: 12, length: 0, entries: 16 },
  1209: { operands: '53332134332100331111111111111111111101111121', begin: 14, length: 0, entries: 16 },
  1306: { operands: '643321343331003311101111111111111111101111121', begin: 14, length: 4, entries: 16 },
};
const INTERPRETED_OPCODES = 2;
const MAX_OPERATIONS = 1 << 20;
/** On x86-64, a conditional jump has an opcode of two bytes. */
const [JUMP, TWO_BYTE_OPCODE] = [0xe9, 0x0f];

export interface MaglevFormat {
  operands: string;
  begin: number;
  length: number;
  entries: number;
}

export interface InterpretedFrame {
  /** The index of its function among the code's literals. */
  literal: number;
  /** The offset in the function's bytecode, or -1 at its entry. */
  offset: number;
}

export interface Place<F> {
  of: F;
  line: number;
}

/** The instruction that ends at `end` leads to this way out of the code, or back to this earlier place. */
export interface Point {
  end: number;
  exit: number;
}

const signed = (operand: number): number => (operand % 2 === 1 ? -(operand - 1) / 2 : operand / 2);

/**
 * The frames of each translation, outermost first, by its offset. One may repeat runs of operations from the same places
 * in an earlier one. By src/objects/deoptimization-data.cc.
 */
export function translationsIn(bytes: Buffer, { operands, begin }: MaglevFormat): Map<number, InterpretedFrame[]> {
  const cursor = new ByteCursor(bytes);
  const all = new Map<number, (InterpretedFrame | undefined)[]>();
  let [current, basis]: (InterpretedFrame | undefined)[][] = [[], []];
  for (let total = 0; !cursor.atEnd; total++) {
    const at = cursor.position;
    const opcode = cursor.u8();
    const count = opcode < operands.length ? operands.charCodeAt(opcode) & 15 : 0;
    const first = count > 0 ? cursor.uleb() : 0;
    const second = count > 1 ? cursor.uleb() : 0;
    for (let skipped = 2; skipped < count; skipped++) cursor.uleb();
    if (opcode === begin || opcode === begin + 1) {
      current = [];
      basis = all.get(at - first) ?? [];
      all.set(at, current);
    } else if (opcode >= operands.length - 1) {
      const end = current.length + (count > 0 ? first : opcode - operands.length);
      total += end - current.length;
      if (end > basis.length) throw new FormatError('a translation repeats more than there is');
      while (current.length < end) current.push(basis[current.length]);
    } else current.push(opcode < INTERPRETED_OPCODES ? { offset: signed(first), literal: signed(second) } : undefined);
    if (total > MAX_OPERATIONS) throw new FormatError(`translations have over ${MAX_OPERATIONS} operations`);
  }
  return new Map([...all].map(([at, operations]) => [at, operations.filter((frame) => frame !== undefined)]));
}

/** Reads the calls from the table of safepoints, which follows the instructions. `read` reads from its start. */
export function callsIn(read: (at: number, length: number) => Buffer, format: MaglevFormat, codeSize: number): Point[] {
  const header = new ByteCursor(read(0, format.entries), format.length);
  const [count, sizes] = [header.u32(), header.u32()];
  const [registerBytes, pcBytes, indexBytes] = [1, 4, 7].map((shift) => (sizes >> shift) & 7);
  if (sizes % 2 === 0) return [];
  if (count > codeSize || pcBytes < 1 || pcBytes > 4) throw new FormatError('a table of safepoints has no header');
  const entryBytes = 2 * pcBytes + indexBytes + 1 + registerBytes;
  const table = read(format.entries, count * entryBytes);
  return Array.from({ length: count }, (_, index) => ({
    end: table.readUIntLE(index * entryBytes, pcBytes),
    exit: table.readUIntLE(index * entryBytes + pcBytes + indexBytes, pcBytes) - 1,
  }));
}

/** Where a jump that ends here would lead. On x86-64, only those with 32 bits of distance count. */
function targetOf(code: Buffer, end: number, isArm64: boolean): number | undefined {
  if (isArm64) return arm64Flow(code.subarray(end - 4), end - 4)?.target;
  const isJump = code[end - 5] === JUMP || (code[end - 6] === TWO_BYTE_OPCODE && code[end - 5] >> 4 === 8);
  return isJump ? end + code.readInt32LE(end - 4) : undefined;
}

/** No table lists checks or the ends of loops. Each is a jump, and other bytes hardly ever look like one to just there. */
export function jumpsIn(code: Buffer, isExit: (offset: number) => boolean, isArm64: boolean): Point[] {
  const points: Point[] = [];
  for (let end = isArm64 ? 4 : 6, { length } = code; end <= length; end += isArm64 ? 4 : 1) {
    if (!isArm64 && code[end - 5] !== JUMP && code[end - 6] !== TWO_BYTE_OPCODE) continue;
    const exit = targetOf(code, end, isArm64) ?? -1;
    if (exit >= 0 && (exit < end || isExit(exit))) points.push({ end, exit });
  }
  return points;
}

/** Down to the first frame that differs. One that differs only in its line is kept, without a line. */
function inCommon<F>(one: Place<F>[], other: Place<F>[]): Place<F>[] {
  const depth = one.findIndex(({ of, line }, index) => other[index]?.of !== of || other[index].line !== line);
  if (depth < 0) return one;
  return one.slice(0, depth).concat(other[depth]?.of === one[depth].of ? { of: one[depth].of, line: 0 } : []);
}

/** Code between two points gets what their frames have in common. The end of a loop has the frames of its start. */
export function stretchesOf<F>(points: Point[], exits: Map<number, Place<F>[]>): { end: number; places: Place<F>[] }[] {
  const [ends, frames]: [number[], Place<F>[][]] = [[0], [[]]];
  for (const { end, exit } of points.toSorted((one, other) => one.end - other.end)) {
    const before = frames[frames.length - 1];
    const start = exit >= 0 && exit < end ? frames[lastAtOrBelow(ends, exit) + 1] : undefined;
    const places = exits.get(exit) ?? (start && inCommon(start, before));
    if (!places || end <= ends[ends.length - 1]) continue;
    ends.push(end - 1, end);
    frames.push(inCommon(places, before), places);
  }
  return ends.map((end, index) => ({ end, places: frames[index] }));
}
