import type { ElfFile } from '../elf/elf-file.js';
import { findSymbols } from '../elf/symbol-tables.js';
import { leafRule, type RuleVisitor, type UnwindRule } from '../elf/unwind-rule.js';

// Many arm64 kernels build their vDSO without unwind data. It is a few small compiled functions, so following their
// branches gives the frame at each instruction exactly. Encodings are those of the Arm ARM, chapter C4.
const FUNCTIONS = ['clock_gettime', 'gettimeofday', 'clock_getres', 'getrandom'].map((name) => `__kernel_${name}`);
const MAX_VDSO_BYTES = 256 << 10;
const MAX_INSTRUCTIONS = 2048;
const [FP, LR, SP] = [29, 30, 31];

interface Frame {
  bytes: number;
  /** Where the frame record is, from the CFA, or 0 while x29 and x30 hold the caller's values. */
  recordOffset: number;
}
const NO_FRAME: Frame = { bytes: 0, recordOffset: 0 };

const bits = (code: number, low: number, count: number): number => (code >>> low) & ((1 << count) - 1);
const signedBits = (code: number, low: number, count: number): number => (code << (32 - low - count)) >> (32 - count);

function frameAfter(code: number, { bytes, recordOffset }: Frame): Frame {
  if (bits(code, 5, 5) !== SP) return { bytes, recordOffset };
  if (bits(code, 25, 7) === 0b1010100) {
    // stp or ldp. Bit 23 writes the address back, and without bit 24 the offset applies after the access.
    const offset = signedBits(code, 15, 7) * 8;
    const isRecord = bits(code, 0, 5) === FP && bits(code, 10, 5) === LR;
    const record = bits(code, 22, 1) ? 0 : bits(code, 24, 1) * offset - bytes;
    return { bytes: bytes - bits(code, 23, 1) * offset, recordOffset: isRecord ? record : recordOffset };
  }
  const isIndexedStrOrLdr = (code & 0xffa00400) >>> 0 === 0xf8000400;
  if (isIndexedStrOrLdr) return { bytes: bytes - signedBits(code, 12, 9), recordOffset };
  const isAddOrSubOfSp = (code & 0xbfc0001f) >>> 0 === 0x9100001f;
  return { bytes: bytes + (isAddOrSubOfSp ? (bits(code, 30, 1) ? 1 : -1) * bits(code, 10, 12) : 0), recordOffset };
}

/** Where control can go next, in instructions from this one, each with its frame. */
function successors(code: number, frame: Frame): [number, Frame][] {
  const next: [number, Frame] = [1, frameAfter(code, frame)];
  if (bits(code, 26, 6) === 0b000101) return [[signedBits(code, 0, 26), frame]];
  if (bits(code, 26, 6) === 0b100101) return frame.recordOffset ? [next, [signedBits(code, 0, 26), NO_FRAME]] : [];
  if (bits(code, 24, 8) === 0x54 || bits(code, 25, 6) === 0b011010) return [next, [signedBits(code, 5, 19), frame]];
  if (bits(code, 25, 6) === 0b011011) return [next, [signedBits(code, 5, 14), frame]];
  const isReturnOrIndirect = bits(code, 25, 7) === 0b1101011;
  return isReturnOrIndirect ? [] : [next];
}

function ruleOf({ bytes, recordOffset }: Frame): UnwindRule {
  const rule = leafRule('arm64', bytes);
  if (recordOffset === 0) return rule;
  return { ...rule, raRegister: -1, raOffset: recordOffset + 8, fpSaved: 'atCfa', fpOffset: recordOffset };
}

/** Visits a rule for each instruction that can be reached from these functions. */
export function forEachTracedRule(elf: ElfFile, entries: number[], visit: RuleVisitor): void {
  const frames = new Map(entries.map((address) => [address, NO_FRAME]));
  for (const [address, frame] of frames) {
    const code = elf.bytesAt(address, 4);
    if (code.length < 4) continue;
    visit(address, address + 4, ruleOf(frame));
    for (const [distance, after] of successors(code.readUInt32LE(0), frame)) {
      if (frames.size < MAX_INSTRUCTIONS && !frames.has(address + distance * 4))
        frames.set(address + distance * 4, after);
    }
  }
}

export function forEachVdsoRule(elf: ElfFile, visit: RuleVisitor): void {
  if (elf.machine !== 'arm64' || elf.source.size > MAX_VDSO_BYTES) return;
  const entries = [...findSymbols(elf, FUNCTIONS).values()].map(({ address }) => address);
  forEachTracedRule(elf, entries, visit);
}
