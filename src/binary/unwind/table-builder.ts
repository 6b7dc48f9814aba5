import { unlessMalformed } from '../../base/errors.js';
import type { ElfFile } from '../elf/elf-file.js';
import { FrameEvaluator } from '../elf/frame-evaluator.js';
import { FrameSection } from '../elf/frame-section.js';
import { findSymbols } from '../elf/symbol-tables.js';
import { REGISTERS, type RuleVisitor, type UnwindRule, unwindRule } from '../elf/unwind-rule.js';
import { builtinsOf } from '../elf/v8-builtins.js';
import { keepsFramePointers } from './frame-pointer-rules.js';
import { forEachGoRule } from './go-rules.js';
import { Rows, RuleSet } from './rows.js';
import { forEachLandmarkRule, forEachStubRule } from './stub-rules.js';
import { forEachVdsoRule } from './vdso-rules.js';
import { forEachCodeRule } from './x64-code-rules.js';

export type { UnwindRule };

/** A file whose unwind data covers this share of its code lacks none. The rest may be padding between functions. */
const MIN_STATED_SHARE = 0.85;

const EXPORTED_BY_GREENLET = 'PyInit__greenlet';
/** The walker has x86-64's numbers for eax, ecx, edx, ebx, esp, ebp, esi and edi. */
const WIDER_REGISTERS = [0, 2, 1, 3, 7, 6, 4, 5];
const FRAME_POINTER_32 = unwindRule('step32', {
  cfaRegister: REGISTERS.x64.fp,
  cfaOffset: 8,
  raOffset: -4,
  fpSaved: 'atCfa',
  fpOffset: -8,
});

/** Rows ascending by file offset, each valid up to the next. Gaps and the end have a `none` row, which is rule 0. */
export interface UnwindTable {
  offsets: Uint32Array;
  ruleIndexes: Uint16Array;
  rules: UnwindRule[];
  /** It runs a runtime's fibers on a stack that others share, so its frame above all of the runtime's is a root. */
  startsFibers?: boolean;
}

function widened(rule: UnwindRule): UnwindRule {
  if (rule.kind === 'root') return rule;
  const isPlain = rule.kind === 'step' && rule.raRegister < 0 && rule.cfaIndexRegister < 0 && rule.cfaAddend === 0;
  return isPlain
    ? { ...rule, kind: 'step32', cfaRegister: WIDER_REGISTERS[rule.cfaRegister] }
    : unwindRule('unsupported');
}

function frameRows(elf: ElfFile, section: FrameSection | undefined, rules: RuleSet): Rows {
  const rows = new Rows();
  if (!section) return rows;
  const evaluator = new FrameEvaluator(section, elf.is32Bit ? 'x86' : elf.machine);
  const { starts, positions } = section.index(elf);
  let bias = 0;
  const visit: RuleVisitor = (start, end, rule) =>
    rows.add(start - bias, end - bias, rules.indexOf(elf.is32Bit ? widened(rule) : rule));
  for (let index = 0; index < starts.length; index++) {
    const fde = section.fdeAt(positions[index]);
    bias = fde.start - starts[index];
    evaluator.evaluate(fde, visit);
  }
  return rows;
}

function addRange(elf: ElfFile, rows: Rows, start: number, end: number, ruleIndex: number): Rows {
  const offset = elf.offsetOfAddress(start);
  if (offset !== undefined) rows.add(offset, offset + end - start, ruleIndex);
  return rows;
}

/** Collects the rows of a source that gives a few ranges in any order. */
function scatteredRows(elf: ElfFile, source: (elf: ElfFile, visit: RuleVisitor) => void, rules: RuleSet): Rows {
  let rows = new Rows();
  unlessMalformed(() =>
    source(elf, (start, end, rule) => {
      rows = rows.over(addRange(elf, new Rows(), start, end, rules.indexOf(rule)));
    }),
  );
  return rows;
}

/** Reading the code is worth its time only in a file that lacks unwind data for much of it. */
function codeRows(elf: ElfFile, stated: Rows, rules: RuleSet): Rows {
  const rows = new Rows();
  const codeBytes = elf.section('.text')?.size ?? elf.codeSegments[0]?.fileSize ?? 0;
  if (stated.bytesCovered() >= MIN_STATED_SHARE * codeBytes) return rows;
  const isWanted = (address: number) => !stated.covers(elf.offsetOfAddress(address) ?? 0);
  unlessMalformed(() =>
    forEachCodeRule(elf, isWanted, (start, end, rule) => addRange(elf, rows, start, end, rules.indexOf(rule))),
  );
  return keepsFramePointers(elf, isWanted) ? rows.over(textRows(elf, unwindRule('checkedFramePointer'), rules)) : rows;
}

function v8Rows(elf: ElfFile, rules: RuleSet): Rows {
  const [rows, builtins] = [new Rows(), unlessMalformed(() => builtinsOf(elf))];
  if (builtins) rows.add(builtins.start, builtins.end, rules.indexOf(unwindRule('framePointer')));
  return rows;
}

function textRows(elf: ElfFile, rule: UnwindRule, rules: RuleSet): Rows {
  const { address = 0, size = 0 } = elf.section('.text') ?? {};
  return addRange(elf, new Rows(), address, address + size, rules.indexOf(rule));
}

function tableOf(rows: Rows, { rules }: RuleSet): UnwindTable {
  rows.joinAcrossPadding();
  return { offsets: rows.offsets.slice(0, rows.count), ruleIndexes: rows.ruleIndexes.slice(0, rows.count), rules };
}

/**
 * Everything that a file, and its separate debug file if there is one, says about unwinding its code.
 * A corrupt `.eh_frame` or Go table is a `FormatError`.
 */
export function buildUnwindTable(elf: ElfFile, debugElf?: ElfFile): UnwindTable {
  const rules = new RuleSet();
  if (elf.is32Bit)
    return tableOf(
      frameRows(elf, FrameSection.ehFrameOf(elf), rules).over(textRows(elf, FRAME_POINTER_32, rules)),
      rules,
    );
  const goRows = new Rows();
  forEachGoRule(elf, (start, end, rule) => addRange(elf, goRows, start, end, rules.indexOf(rule)));
  const debugRows = (file?: ElfFile) =>
    (file && !elf.isGo && unlessMalformed(() => frameRows(elf, FrameSection.debugFrameOf(file), rules))) || new Rows();

  const fallback = goRows
    .over(debugRows(elf))
    .over(debugRows(debugElf))
    .over(scatteredRows(elf, forEachVdsoRule, rules));
  const stated = scatteredRows(elf, forEachLandmarkRule, rules)
    .over(frameRows(elf, FrameSection.ehFrameOf(elf), rules))
    .over(fallback.over(scatteredRows(elf, forEachStubRule, rules).over(v8Rows(elf, rules))));
  const startsFibers = unlessMalformed(() => findSymbols(elf, [EXPORTED_BY_GREENLET], { exportedOnly: true }).size > 0);
  return { ...tableOf(stated.over(codeRows(elf, stated, rules)), rules), startsFibers };
}
