// Decodes as much of an x86-64 instruction as following the stack pointer takes. The tables are the opcode maps of
// Intel's Software Developer's Manual, volume 2, appendix A, with one letter for each opcode:
//   . nothing follows   m ModRM   b 8 bits   w 16 bits   z 16 or 32 bits   d 32 bits   a an address
//   B ModRM and 8 bits   Z ModRM and 16 or 32 bits   v 16, 32 or 64 bits   e `enter`   t `test` group   - invalid
const ONE_BYTE = [
  'mmmmbz--mmmmbz--mmmmbz--mmmmbz--mmmmbz--mmmmbz--mmmmbz--mmmmbz--',
  '----------------................---m----zZbB....bbbbbbbbbbbbbbbb',
  'BZ-Bmmmmmmmmmmmm..........-.....aaaa....bz......bbbbbbbbvvvvvvvv',
  'BBw.--BZe.w..b-.mmmm---.mmmmmmmmbbbbbbbbdd-b....-.--..tt......mm',
].join('');
const TWO_BYTES = [
  'mmmm-.....-.-m.Bmmmmmmmmmmmmmmmmmmmm----mmmmmmmm......-.--------',
  'mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mm--mmmm',
  'ddddddddddddddddmmmmmmmmmmmmmmmm...mBm--...mBmmmmmmmmmmmmmBmmmmm',
  'mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm',
].join('');
const PREFIXES = new Set([0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3]);
/** The bytes between a VEX or EVEX prefix's first and the opcode. */
const VECTOR_PREFIX_BYTES: Record<number, number | undefined> = { 197: 1, 196: 2, 98: 3 };
const MAX_BYTES = 15;
const IMMEDIATE_BYTES: Record<string, number | undefined> = { b: 1, B: 1, w: 2, d: 4, a: 8, e: 3 };

/** These are registers' numbers as instructions encode them, which is not DWARF's order. */
export const RSP = 4;
export const RBP = 5;
export const RIP = -1;
/** A memory operand with an index, or with no base. */
const COMPUTED = -2;

export interface Instruction {
  /** The offset of the next one. */
  end: number;
  /** Plus 0x100 times its opcode map; vector instructions are all above 0xfff. */
  opcode: number;
  /** ModRM's `reg` field, or the register that is part of the opcode. */
  reg: number;
  /** The other operand's register, or a memory operand's base. */
  rm: number;
  isMemory: boolean;
  /** Its operands have 64 bits. */
  isWide: boolean;
  displacement: number;
  immediate: number;
}

function signedAt(code: Buffer, at: number, bytes: number): number {
  return (bytes === 1 || bytes === 2 || bytes === 4) && at + bytes <= code.length ? code.readIntLE(at, bytes) : 0;
}

export function decode(code: Buffer, start: number): Instruction | undefined {
  let at = start;
  let wordBytes = 4;
  for (; PREFIXES.has(code[at]) && at < start + MAX_BYTES; at++) if (code[at] === 0x66) wordBytes = 2;
  const rex = code[at] >> 4 === 4 ? code[at++] : 0;
  if (rex & 8) wordBytes = 4;

  let map = 0;
  const vectorBytes = VECTOR_PREFIX_BYTES[code[at]];
  if (vectorBytes) {
    map = vectorBytes === 1 ? 1 : code[at + 1] & 7;
    at += 1 + vectorBytes;
  } else if (code[at] === 0x0f) {
    map = code[at + 1] === 0x38 ? 2 : code[at + 1] === 0x3a ? 3 : 1;
    at += map === 1 ? 1 : 2;
  }
  const byte = code[at++];
  const form = map === 0 ? ONE_BYTE[byte] : map === 1 ? TWO_BYTES[byte] : map === 3 ? 'B' : 'm';
  if (!form || form === '-') return undefined;

  const opcode = (vectorBytes ? 0x1000 : 0) + map * 0x100 + byte;
  const instruction = {
    end: 0,
    opcode,
    reg: (byte & 7) + (rex & 1) * 8,
    rm: COMPUTED,
    isMemory: false,
    isWide: (rex & 8) !== 0,
    displacement: 0,
    immediate: 0,
  };
  if ('mBZt'.includes(form)) at = readModRm(code, at, rex, instruction);
  let immediateBytes = IMMEDIATE_BYTES[form] ?? 0;
  if (form === 'z' || form === 'Z' || form === 'v') immediateBytes = form === 'v' && rex & 8 ? 8 : wordBytes;
  if (form === 't' && instruction.reg % 8 < 2) immediateBytes = byte & 1 ? wordBytes : 1;
  instruction.immediate = signedAt(code, at, immediateBytes);
  instruction.end = at + immediateBytes;
  return instruction.end <= Math.min(code.length, start + MAX_BYTES) ? instruction : undefined;
}

/** Returns the offset after the operands. */
function readModRm(code: Buffer, start: number, rex: number, into: Instruction): number {
  const [mode, low] = [code[start] >> 6, code[start] & 7];
  const hasSib = mode !== 3 && low === 4;
  const base = hasSib ? code[start + 1] & 7 : low;
  const hasNoBase = mode === 0 && base === 5;
  const hasIndex = hasSib && (((code[start + 1] >> 3) & 7) !== 4 || (rex & 2) !== 0);
  const at = start + (hasSib ? 2 : 1);
  const displacementBytes = mode === 1 ? 1 : mode === 2 || hasNoBase ? 4 : 0;
  into.reg = ((code[start] >> 3) & 7) + (rex & 4) * 2;
  into.rm = hasNoBase && !hasSib ? RIP : hasNoBase || hasIndex ? COMPUTED : base + (rex & 1) * 8;
  into.isMemory = mode !== 3;
  into.displacement = signedAt(code, at, displacementBytes);
  return at + displacementBytes;
}
