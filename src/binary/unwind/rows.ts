import { FormatError } from '../../base/errors.js';
import { HashIndex, hashOfKey, hashOfPair } from '../../base/hash-tables.js';
import { grown, lastAtOrBelow } from '../../base/typed-arrays.js';
import { type UnwindRule, unwindRule } from '../elf/unwind-rule.js';

const NONE = 0;
const FUNCTION_ALIGNMENT = 16;
const MAX_RULES = 65_536;
const MAX_ROWS = 16_000_000;

function isSame(a: UnwindRule, b: UnwindRule): boolean {
  return (
    a.cfaOffset === b.cfaOffset &&
    a.kind === b.kind &&
    a.cfaRegister === b.cfaRegister &&
    a.cfaIndexRegister === b.cfaIndexRegister &&
    a.cfaDeref === b.cfaDeref &&
    a.cfaAddend === b.cfaAddend &&
    a.raRegister === b.raRegister &&
    a.raOffset === b.raOffset &&
    a.fpSaved === b.fpSaved &&
    a.fpOffset === b.fpOffset &&
    a.bxOffset === b.bxOffset
  );
}

function hashOfRule(rule: UnwindRule): number {
  const registers = ((rule.kind.length * 64 + rule.cfaRegister) * 64 + rule.raRegister) * 64 + rule.cfaIndexRegister;
  return hashOfPair(hashOfKey(registers, rule.cfaOffset, rule.fpOffset, rule.bxOffset, rule.raOffset), rule.cfaAddend);
}

/** The distinct rules of one file. The first is `none`. */
export class RuleSet {
  readonly rules: UnwindRule[] = [];
  /** Its ids are one more than the rules' indexes. */
  private readonly index = new HashIndex((id) => hashOfRule(this.rules[id - 1]));

  constructor() {
    this.indexOf(unwindRule('none'));
  }

  indexOf(rule: UnwindRule): number {
    const { index, rules } = this;
    let slot = index.first(hashOfRule(rule));
    for (; index.slots[slot] !== 0; slot = index.next(slot))
      if (isSame(rules[index.slots[slot] - 1], rule)) return index.slots[slot] - 1;
    if (rules.length === MAX_RULES) throw new FormatError(`unwind rules are over the limit of ${MAX_RULES}`);
    return index.put(slot, rules.push({ ...rule })) - 1;
  }
}

/** Rows ascending by file offset, each valid up to the next. Neighbours differ, and the last row is `none`. */
export class Rows {
  count = 0;
  offsets = new Uint32Array(16);
  ruleIndexes = new Uint16Array(16);

  /** Ranges come in order of their start. Where one overlaps an earlier one, the earlier holds. */
  add(start: number, end: number, ruleIndex: number): void {
    const from = this.count === 0 ? start : Math.max(start, this.offsets[this.count - 1]);
    if (!(from >= 0 && from < end && end < 2 ** 32)) return;
    if (this.count > 0 && this.offsets[this.count - 1] === from) this.count--;
    this.push(from, ruleIndex);
    this.push(end, NONE);
  }

  covers(offset: number): boolean {
    return (this.ruleIndexes[lastAtOrBelow(this.offsets.subarray(0, this.count), offset)] ?? NONE) !== NONE;
  }

  bytesCovered(): number {
    let bytes = 0;
    for (let row = 0; row + 1 < this.count; row++) {
      if (this.ruleIndexes[row] !== NONE) bytes += this.offsets[row + 1] - this.offsets[row];
    }
    return bytes;
  }

  /** These rows, with their gaps filled from others. */
  over(lower: Rows): Rows {
    if (lower.count === 0) return this;
    if (this.count === 0) return lower;
    const merged = new Rows();
    merged.offsets = new Uint32Array(this.count + lower.count);
    merged.ruleIndexes = new Uint16Array(this.count + lower.count);
    let upperRule = NONE;
    let lowerRule = NONE;
    for (let up = 0, low = 0; up < this.count || low < lower.count; ) {
      const isUpper = low === lower.count || (up < this.count && this.offsets[up] <= lower.offsets[low]);
      const offset = isUpper ? this.offsets[up] : lower.offsets[low];
      if (isUpper) upperRule = this.ruleIndexes[up++];
      if (low < lower.count && lower.offsets[low] === offset) lowerRule = lower.ruleIndexes[low++];
      merged.push(offset, upperRule === NONE ? lowerRule : upperRule);
    }
    return merged;
  }

  /** Drops the padding that aligns a function, where the same rule holds on both sides. That is a third of all rows. */
  joinAcrossPadding(): void {
    const { offsets, ruleIndexes } = this;
    let kept = 0;
    for (let row = 0; row < this.count; row++) {
      const isPadding =
        ruleIndexes[row] === NONE &&
        row + 1 < this.count &&
        offsets[row + 1] % FUNCTION_ALIGNMENT === 0 &&
        offsets[row + 1] - offsets[row] < FUNCTION_ALIGNMENT;
      if (isPadding && ruleIndexes[row + 1] === ruleIndexes[kept - 1]) row++;
      else {
        offsets[kept] = offsets[row];
        ruleIndexes[kept++] = ruleIndexes[row];
      }
    }
    this.count = kept;
  }

  private push(offset: number, ruleIndex: number): void {
    if (ruleIndex === (this.count === 0 ? NONE : this.ruleIndexes[this.count - 1])) return;
    if (this.count === MAX_ROWS) throw new FormatError(`unwind rows are over the limit of ${MAX_ROWS}`);
    if (this.count === this.offsets.length) {
      this.offsets = grown(this.offsets);
      this.ruleIndexes = grown(this.ruleIndexes);
    }
    this.offsets[this.count] = offset;
    this.ruleIndexes[this.count++] = ruleIndex;
  }
}
