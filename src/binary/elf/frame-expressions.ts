import { ByteCursor } from '../../base/byte-cursor.js';

// DWARF 5, section 7.7.1.
const DW_OP_DEREF = 0x06;
const DW_OP_AND = 0x1a;
const DW_OP_MUL = 0x1e;
const DW_OP_PLUS = 0x22;
const DW_OP_PLUS_UCONST = 0x23;
const DW_OP_SHL = 0x24;
const DW_OP_GE = 0x2a;
const DW_OP_LIT0 = 0x30;
const DW_OP_BREG0 = 0x70;
const X64_RIP = 16;

/** `register + offset + 8 * indexRegister`, then perhaps the word there plus `addend`. */
export interface AddressExpression {
  register: number;
  offset: number;
  indexRegister: number;
  deref: boolean;
  addend: number;
  /** In a lazy PLT entry, the sum is 8 higher once `pc & 15` reaches this. Elsewhere it is 0. */
  pltThreshold: number;
}

function accept(cursor: ByteCursor, ...bytes: number[]): boolean {
  const { position } = cursor;
  if (position + bytes.length > cursor.end) return false;
  if (!bytes.every((byte, index) => cursor.bytes[position + index] === byte)) return false;
  cursor.skip(bytes.length);
  return true;
}

function acceptRegister(cursor: ByteCursor): number {
  const register = cursor.atEnd ? -1 : cursor.bytes[cursor.position] - DW_OP_BREG0;
  if (register < 0 || register > 31) return -1;
  cursor.skip(1);
  return register;
}

/** Consumes a length and an expression. Only the shapes that compilers, linkers and OpenSSL emit have a result. */
export function readExpression(instructions: ByteCursor): AddressExpression | undefined {
  const cursor = new ByteCursor(instructions.bytes, instructions.skip(instructions.uleb()), instructions.position);
  const register = acceptRegister(cursor);
  if (register < 0) return undefined;
  const result = { register, offset: cursor.sleb(), indexRegister: -1, deref: false, addend: 0, pltThreshold: 0 };

  if (accept(cursor, DW_OP_BREG0 + X64_RIP, 0, DW_OP_LIT0 + 15, DW_OP_AND) && !cursor.atEnd) {
    result.pltThreshold = cursor.u8() - DW_OP_LIT0;
    const isPlt = accept(cursor, DW_OP_GE, DW_OP_LIT0 + 3, DW_OP_SHL, DW_OP_PLUS) && cursor.atEnd;
    return isPlt && result.pltThreshold > 0 && result.pltThreshold < 16 ? result : undefined;
  }
  result.indexRegister = acceptRegister(cursor);
  if (result.indexRegister >= 0 && !accept(cursor, 0, DW_OP_LIT0 + 8, DW_OP_MUL, DW_OP_PLUS)) return undefined;
  result.deref = accept(cursor, DW_OP_DEREF);
  if (result.deref && accept(cursor, DW_OP_PLUS_UCONST)) result.addend = cursor.uleb();
  return cursor.atEnd ? result : undefined;
}
