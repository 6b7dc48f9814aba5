// V8's tables from an offset in code to a place in a script.
import { FormatError } from '../../base/errors.js';

/** `Wide` and `ExtraWide`, and the same two with a breakpoint, are prefixes that scale the next bytecode's operands. */
const PREFIX_SCALES = [1, 2, 1, 2];
const MAX_NUMBER_BYTES = 7;

/** This stands for `SourcePosition` in src/codegen/source-position.h. Each is -1 if there is none. */
export interface SourcePosition {
  offset: number;
  inlining: number;
}

export function sourcePositionOf(raw: number): SourcePosition {
  const offset = raw % 2 === 1 ? 0 : (raw % 2 ** 31) / 2;
  return { offset: offset - 1, inlining: (Math.floor(raw / 2 ** 31) % 2 ** 16) - 1 };
}

function numbersIn(bytes: Buffer): number[] {
  const numbers: number[] = [];
  for (let at = 0, value = 0, scale = 1; at < bytes.length; at++) {
    if (scale >= 128 ** MAX_NUMBER_BYTES) throw new FormatError('a table of positions has too long a number');
    value += (bytes[at] & 127) * scale;
    scale *= 128;
    if (bytes[at] > 127) continue;
    numbers.push(value);
    value = 0;
    scale = 1;
  }
  return numbers;
}

const signed = (zigzag: number): number => (zigzag % 2 === 1 ? -(zigzag + 1) / 2 : zigzag / 2);

/** Each holds from its offset to the next one's. By src/codegen/source-position-table.cc. */
export function positionsIn(table: Buffer, hasFlags: boolean): { from: number; position: SourcePosition }[] {
  const numbers = numbersIn(table);
  const positions: ReturnType<typeof positionsIn> = [];
  for (let at = 0, from = -1, raw = 0; at + 1 < numbers.length; at += 2) {
    from += Math.floor(numbers[at] / (hasFlags ? 4 : 2));
    raw += signed(numbers[at + 1]);
    positions.push({ from, position: sourcePositionOf(raw) });
  }
  return positions;
}

/**
 * Gives where each bytecode's instructions begin in baseline code, by its offset, as
 * src/baseline/bytecode-offset-iterator.h does.
 */
export function instructionStarts(table: Buffer, bytecode: Buffer, sizes: Uint8Array): Map<number, number> {
  const starts = new Map<number, number>();
  let [start, offset] = [0, 0];
  for (const length of sizes.length > 0 ? numbersIn(table) : []) {
    if (offset >= bytecode.length) break;
    start += length;
    starts.set(offset, start);
    const scale = PREFIX_SCALES[bytecode[offset]] ?? 0;
    if (scale > 0) offset++;
    offset += sizes[(scale * sizes.length) / 3 + bytecode[offset]] || bytecode.length;
  }
  return starts;
}
