import { ByteCursor } from '../../base/byte-cursor.js';
import { FormatError } from '../../base/errors.js';
import { type AddressExpression, readExpression } from './frame-expressions.js';
import type { Cie, Fde, FrameSection } from './frame-section.js';
import { REGISTERS, type RuleVisitor, type UnwindRule, unwindRule } from './unwind-rule.js';

/** Call frame instructions, from DWARF 5, section 7.24. The last three hold an operand in their low six bits. */
const DW_CFA = {
  nop: 0x00,
  setLoc: 0x01,
  advanceLoc1: 0x02,
  advanceLoc2: 0x03,
  advanceLoc4: 0x04,
  offsetExtended: 0x05,
  restoreExtended: 0x06,
  undefined: 0x07,
  sameValue: 0x08,
  register: 0x09,
  rememberState: 0x0a,
  restoreState: 0x0b,
  defCfa: 0x0c,
  defCfaRegister: 0x0d,
  defCfaOffset: 0x0e,
  defCfaExpression: 0x0f,
  expression: 0x10,
  offsetExtendedSf: 0x11,
  defCfaSf: 0x12,
  defCfaOffsetSf: 0x13,
  valOffset: 0x14,
  valOffsetSf: 0x15,
  valExpression: 0x16,
  negateRaStateWithPc: 0x2c,
  negateRaState: 0x2d,
  gnuArgsSize: 0x2e,
  gnuNegativeOffsetExtended: 0x2f,
  advanceLoc: 0x40,
  offset: 0x80,
  restore: 0xc0,
} as const;

const MAX_REMEMBERED_STATES = 64;
/** Where x86-64's `ucontext_t` keeps rsp, which is how a sigreturn trampoline's CFA is told from others. */
const X64_UCONTEXT_SP = 160;

/** Where a register of the caller is. `value` is an offset, or a register's number. */
interface Saved {
  readonly place: 'same' | 'undefined' | 'atCfa' | 'atFp' | 'inRegister' | 'isCfa' | 'elsewhere';
  readonly value: number;
}
const SAME: Saved = { place: 'same', value: 0 };

interface State {
  cfaRegister: number;
  cfaOffset: number;
  /** Replaces the two above. `null` is an expression of no known shape. */
  cfaExpression: AddressExpression | null | undefined;
  ra: Saved;
  fp: Saved;
  bx: Saved;
  sp: Saved;
}
const BLANK: State = {
  cfaRegister: -1,
  cfaOffset: 0,
  cfaExpression: undefined,
  ra: SAME,
  fp: SAME,
  bx: SAME,
  sp: SAME,
};

const ROOT = unwindRule('root');
const SIGNAL = unwindRule('signal');
const UNSUPPORTED = unwindRule('unsupported');
const isInt32 = (value: number): boolean => (value | 0) === value;

/** Runs call frame instructions, following only the registers that a walk needs. */
export class FrameEvaluator {
  private readonly registers: (typeof REGISTERS)[keyof typeof REGISTERS];
  private readonly initialStates = new Map<Cie, State>();
  private readonly remembered: State[] = [];
  private readonly step = unwindRule('step');
  private initial = BLANK;
  private state = BLANK;

  constructor(
    private readonly section: FrameSection,
    private readonly machine: keyof typeof REGISTERS,
  ) {
    this.registers = REGISTERS[machine];
  }

  /** Visits the rules of one function, in order of address. */
  evaluate({ cie, start, end, instructions }: Fde, visit: RuleVisitor): void {
    this.initial = this.initialStates.get(cie) ?? this.runCie(cie, instructions.bytes);
    this.state = { ...this.initial };
    this.remembered.length = 0;
    for (let address = start; address < end; ) {
      const next = Math.min(this.runToNextRow(instructions, cie, address), end);
      if (next < address) throw new FormatError('unwind instructions go backwards');
      if (next > address) visit(address, next, this.rule(cie));
      address = next;
    }
  }

  private runCie(cie: Cie, bytes: Buffer): State {
    this.initial = BLANK;
    this.state = { ...BLANK };
    this.remembered.length = 0;
    this.runToNextRow(new ByteCursor(bytes, cie.instructionsStart, cie.instructionsEnd), cie, 0);
    this.initialStates.set(cie, this.state);
    return this.state;
  }

  /** Returns the address up to which the resulting state holds. */
  private runToNextRow(cursor: ByteCursor, cie: Cie, address: number): number {
    while (!cursor.atEnd) {
      const byte = cursor.u8();
      const operand = byte & 0x3f;
      const opcode = byte & 0xc0 || byte;
      switch (opcode) {
        case DW_CFA.advanceLoc:
          return address + operand * cie.codeAlignment;
        case DW_CFA.advanceLoc1:
          return address + cursor.u8() * cie.codeAlignment;
        case DW_CFA.advanceLoc2:
          return address + cursor.u16() * cie.codeAlignment;
        case DW_CFA.advanceLoc4:
          return address + cursor.u32() * cie.codeAlignment;
        case DW_CFA.setLoc:
          return this.section.pointer(cursor, cie);
        case DW_CFA.offset:
          this.save(cie, operand, 'atCfa', cursor.uleb() * cie.dataAlignment);
          break;
        case DW_CFA.restore:
          this.restore(cie, operand);
          break;
        default:
          if (!this.defineCfa(opcode, cursor, cie)) this.runOther(opcode, cursor, cie);
      }
    }
    return Number.POSITIVE_INFINITY;
  }

  private defineCfa(opcode: number, cursor: ByteCursor, cie: Cie): boolean {
    const { state } = this;
    if (opcode === DW_CFA.defCfaExpression) {
      state.cfaExpression = readExpression(cursor) ?? null;
      return true;
    }
    if (opcode === DW_CFA.defCfa || opcode === DW_CFA.defCfaSf || opcode === DW_CFA.defCfaRegister) {
      state.cfaRegister = cursor.uleb();
      state.cfaExpression = undefined;
    }
    if (opcode === DW_CFA.defCfa || opcode === DW_CFA.defCfaOffset) state.cfaOffset = cursor.uleb();
    else if (opcode === DW_CFA.defCfaSf || opcode === DW_CFA.defCfaOffsetSf) {
      state.cfaOffset = cursor.sleb() * cie.dataAlignment;
    } else return opcode === DW_CFA.defCfaRegister;
    return true;
  }

  private runOther(opcode: number, cursor: ByteCursor, cie: Cie): void {
    switch (opcode) {
      case DW_CFA.nop:
      case DW_CFA.negateRaState:
      case DW_CFA.negateRaStateWithPc:
        break;
      case DW_CFA.gnuArgsSize:
        cursor.uleb();
        break;
      case DW_CFA.rememberState:
        if (this.remembered.push({ ...this.state }) > MAX_REMEMBERED_STATES) {
          throw new FormatError(`unwind states nest deeper than ${MAX_REMEMBERED_STATES}`);
        }
        break;
      case DW_CFA.restoreState:
        this.state = this.remembered.pop() ?? { ...BLANK };
        break;
      case DW_CFA.offsetExtended:
        this.save(cie, cursor.uleb(), 'atCfa', cursor.uleb() * cie.dataAlignment);
        break;
      case DW_CFA.offsetExtendedSf:
        this.save(cie, cursor.uleb(), 'atCfa', cursor.sleb() * cie.dataAlignment);
        break;
      case DW_CFA.gnuNegativeOffsetExtended:
        this.save(cie, cursor.uleb(), 'atCfa', -cursor.uleb() * cie.dataAlignment);
        break;
      case DW_CFA.restoreExtended:
        this.restore(cie, cursor.uleb());
        break;
      case DW_CFA.undefined:
        this.save(cie, cursor.uleb(), 'undefined', 0);
        break;
      case DW_CFA.sameValue:
        this.save(cie, cursor.uleb(), 'same', 0);
        break;
      case DW_CFA.register:
        this.save(cie, cursor.uleb(), 'inRegister', cursor.uleb());
        break;
      case DW_CFA.valOffset:
      case DW_CFA.valOffsetSf:
        this.save(cie, cursor.uleb(), cursor.uleb() === 0 ? 'isCfa' : 'elsewhere', 0);
        break;
      case DW_CFA.expression:
      case DW_CFA.valExpression: {
        const register = cursor.uleb();
        const at = readExpression(cursor);
        const isAtFp =
          opcode === DW_CFA.expression && at?.register === this.registers.fp && !at.deref && at.indexRegister < 0;
        this.save(cie, register, isAtFp ? 'atFp' : 'elsewhere', isAtFp ? at.offset : 0);
        break;
      }
      default:
        throw new FormatError(`unknown unwind instruction ${opcode}`);
    }
  }

  private columnOf(cie: Cie, register: number): 'ra' | 'fp' | 'bx' | 'sp' | undefined {
    if (register === cie.returnColumn) return 'ra';
    if (register === this.registers.fp) return 'fp';
    if (register === this.registers.bx) return 'bx';
    return register === this.registers.sp ? 'sp' : undefined;
  }

  private save(cie: Cie, register: number, place: Saved['place'], value: number): void {
    const column = this.columnOf(cie, register);
    if (column) this.state[column] = isInt32(value) ? { place, value: value | 0 } : { place: 'elsewhere', value: 0 };
  }

  private restore(cie: Cie, register: number): void {
    const column = this.columnOf(cie, register);
    if (column) this.state[column] = this.initial[column];
  }

  private rule(cie: Cie): UnwindRule {
    const { cfaExpression: expression, ra, fp, bx, sp } = this.state;
    if (cie.isSignalFrame && (this.machine === 'arm64' || expression?.offset === X64_UCONTEXT_SP)) return SIGNAL;
    if (ra.place === 'undefined') return ROOT;
    if (expression === null || (sp.place !== 'same' && sp.place !== 'isCfa')) return UNSUPPORTED;

    const { step, registers } = this;
    step.kind = expression?.pltThreshold ? 'plt' : 'step';
    step.cfaRegister = expression ? expression.register : this.state.cfaRegister;
    step.cfaOffset = expression ? expression.offset : this.state.cfaOffset;
    step.cfaIndexRegister = expression ? expression.indexRegister : -1;
    step.cfaDeref = expression ? expression.deref : false;
    step.cfaAddend = expression ? expression.pltThreshold || expression.addend : 0;
    step.raRegister = ra.place === 'atCfa' ? -1 : ra.place === 'same' ? cie.returnColumn : ra.value;
    step.raOffset = ra.place === 'atCfa' ? ra.value : 0;
    step.fpSaved = fp.place === 'same' || fp.place === 'atCfa' || fp.place === 'atFp' ? fp.place : 'lost';
    step.fpOffset = step.fpSaved === 'lost' ? 0 : fp.value;
    step.bxOffset = bx.place === 'atCfa' ? bx.value : 0;

    const fits =
      (ra.place === 'atCfa' || ra.place === 'same' || ra.place === 'inRegister') &&
      step.cfaRegister >= 0 &&
      step.cfaRegister < registers.count &&
      step.cfaIndexRegister < registers.count &&
      step.raRegister < registers.count &&
      isInt32(step.cfaOffset) &&
      isInt32(step.cfaAddend);
    return fits ? step : UNSUPPORTED;
  }
}
