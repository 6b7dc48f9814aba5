import { RULE, RULE_FLAG, RULE_KIND } from '../../linux/records.js';
import type { UnwindRule, UnwindTable } from './table-builder.js';

const PAGE_BYTES = 1 << 16;
const RULE_WORDS = RULE.bytes / 4;
const KINDS = {
  ...RULE_KIND,
  framePointer: RULE_KIND.frame_pointer,
  checkedFramePointer: RULE_KIND.checked_frame_pointer,
  step32: RULE_KIND.step_32_bit,
  fiberExit: RULE_KIND.fiber_exit,
  goSwitch: RULE_KIND.go_switch,
};
const FP_FLAGS = { same: 0, atCfa: RULE_FLAG.fp_at_cfa, atFp: RULE_FLAG.fp_at_fp, lost: RULE_FLAG.fp_lost };

/** A table as the walker reads it; `struct code_file` in bpf/records.h describes the layout. */
export interface EncodedTable {
  words: Uint32Array<ArrayBuffer>;
  firstPage: number;
  pages: number;
  rulesWord: number;
}

function encodeRule(rule: UnwindRule, flags: number, view: DataView): void {
  view.setInt32(RULE.cfa_offset, rule.cfaOffset, true);
  view.setInt32(RULE.cfa_addend, rule.cfaAddend, true);
  view.setInt32(RULE.ra_offset, rule.raOffset, true);
  view.setInt32(RULE.fp_offset, rule.fpOffset, true);
  view.setInt16(RULE.bx_offset, rule.bxOffset, true);
  view.setUint8(RULE.kind, KINDS[rule.kind]);
  view.setUint8(RULE.flags, flags | FP_FLAGS[rule.fpSaved] | (rule.cfaDeref ? RULE_FLAG.cfa_deref : 0));
  // A register of -1 becomes NO_REGISTER.
  view.setInt8(RULE.cfa_register, rule.cfaRegister);
  view.setInt8(RULE.cfa_index_register, rule.cfaIndexRegister);
  view.setInt8(RULE.ra_register, rule.raRegister);
}

export function encodeTable({ offsets, ruleIndexes, rules, startsFibers }: UnwindTable): EncodedTable | undefined {
  if (offsets.length === 0) return undefined;
  const firstPage = offsets[0] >>> 16;
  const pages = (offsets[offsets.length - 1] >>> 16) - firstPage + 1;
  const rulesWord = Math.ceil((2 * pages + 1 + offsets.length) / RULE_WORDS) * RULE_WORDS;
  const words = new Uint32Array(rulesWord + rules.length * RULE_WORDS);

  let word = pages + 1;
  for (let page = 0, row = 0; page < pages; page++) {
    const start = (firstPage + page) * PAGE_BYTES;
    words[page] = word;
    if (offsets[row] !== start) words[word++] = row > 0 ? ruleIndexes[row - 1] : 0;
    for (; row < offsets.length && offsets[row] < start + PAGE_BYTES; row++) {
      words[word++] = (offsets[row] << 16) | ruleIndexes[row];
    }
  }
  words[pages] = word;
  for (const [index, rule] of rules.entries()) {
    encodeRule(
      rule,
      startsFibers ? RULE_FLAG.starts_fibers : 0,
      new DataView(words.buffer, rulesWord * 4 + index * RULE.bytes),
    );
  }
  return { words, firstPage, pages, rulesWord };
}
