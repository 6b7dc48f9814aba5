import type { ElfFile, Machine, Section } from '../elf/elf-file.js';
import { entryCodeBytes } from '../elf/entry-code.js';
import { PLT_SECTIONS } from '../elf/plt.js';
import { pointerAt } from '../elf/relocations.js';
import { leafRule, type RuleVisitor, type UnwindRule, unwindRule } from '../elf/unwind-rule.js';

// Linkers and C libraries add code that has no unwind data. It gets a rule only where its bytes are the known ones,
// which the patterns here match in hexadecimal.

const X64_PLT_ENTRY_BYTES = 16;
const ARM64_PLT_HEADER_BYTES = 32;

const hexAt = (elf: ElfFile, address: number, length: number): string => elf.bytesAt(address, length).toString('hex');

function x64Plt(elf: ElfFile, { address, size }: Section, visit: RuleVisitor): void {
  const code = hexAt(elf, address, 2 * X64_PLT_ENTRY_BYTES);
  if (/^(f30f1efa)?(f2)?ff25/.test(code)) visit(address, address + size, leafRule('x64'));
  // The lazy form: the header pushes a word, after the entry that jumped to it has pushed one.
  const lazy = /^ff35.{28}(ff25.{8}68|f30f1efa68)/.exec(code);
  if (!lazy) return;
  visit(address, address + 6, leafRule('x64', 8));
  visit(address + 6, address + X64_PLT_ENTRY_BYTES, leafRule('x64', 16));
  const afterPush = lazy[1].length / 2 + 4;
  visit(address + X64_PLT_ENTRY_BYTES, address + size, { ...leafRule('x64'), kind: 'plt', cfaAddend: afterPush });
}

function arm64Plt(elf: ElfFile, { address, size }: Section, visit: RuleVisitor): void {
  // Only the lazy header moves the stack pointer: `[bti c;] stp x16, x30, [sp, #-16]!`.
  const push = /^(5f2403d5)?f07bbfa9/.exec(hexAt(elf, address, 8));
  if (push) visit(address + push[0].length / 2, address + ARM64_PLT_HEADER_BYTES, leafRule('arm64', 16));
  visit(address, address + size, leafRule('arm64'));
}

/** Code that is a leaf but for one stretch. The pattern's three groups are before, within and after that stretch. */
function framed(elf: ElfFile, address: number, pattern: RegExp, visit: RuleVisitor): number {
  const match = pattern.exec(hexAt(elf, address, 96));
  if (!match) return 0;
  const start = address + match[1].length / 2;
  const end = start + match[2].length / 2;
  if (elf.machine === 'x64') {
    const pushesFp = match[1].endsWith('55');
    visit(start, end, { ...leafRule('x64', 8), ...(pushesFp && { fpSaved: 'atCfa', fpOffset: -16 }) });
  } else {
    const bytes = match[1].endsWith('bea9') ? 32 : 16;
    const saved = { raRegister: -1, raOffset: 8 - bytes, fpSaved: 'atCfa', fpOffset: -bytes } as const;
    visit(start, end, { ...leafRule('arm64', bytes), ...saved });
  }
  visit(address, end + match[3].length / 2, leafRule(elf.machine));
  return match[0].length / 2;
}

/** `_init` and `_fini`, from glibc's crti.o and crtn.o. */
const INIT_OR_FINI = {
  x64: /^((?:f30f1efa)?4883ec08)((?:..)*?4883c408)(c3)/,
  arm64: /^((?:.{8})?fd7bbfa9)((?:.{8})*?fd7bc1a8)((?:.{8})?c0035fd6)/,
};
/** GCC's `__do_global_dtors_aux`, which calls `deregister_tm_clones` last. */
const X64_DESTRUCTORS = /^((?:f30f1efa)?803d.{8}0075..55)((?:..)*?e8.{8}c605.{8}015d)(c3(?:..){0,8}?c3)/;
/** GCC's `frame_dummy`, which only jumps to `register_tm_clones`. */
const X64_FRAME_DUMMY = /^(f30f1efa)?(e9..ffffff|eb[89a-f].)/;
/** The two `tm_clones` functions lie just before the destructors, and neither touches the stack. */
const X64_TM_CLONES_BYTES = 0x70;
const X64_TM_CLONES = /^(488d3d|b8).*ffe0.*ffe0/;

function x64CrtBegin(elf: ElfFile, visit: RuleVisitor): void {
  const array = elf.section('.fini_array');
  const destructors = array ? pointerAt(elf, array.address) : 0;
  const length = framed(elf, destructors, X64_DESTRUCTORS, visit);
  if (length === 0) return;
  const clones = destructors - X64_TM_CLONES_BYTES;
  if (X64_TM_CLONES.test(hexAt(elf, clones, X64_TM_CLONES_BYTES))) visit(clones, destructors, leafRule('x64'));
  const dummy = destructors + Math.ceil(length / 16) * 16;
  const jump = X64_FRAME_DUMMY.exec(hexAt(elf, dummy, 16));
  if (jump) visit(dummy, dummy + jump[0].length / 2, leafRule('x64'));
}

/** Visits rules for code that usually has no unwind data, in any order. Where two overlap, the first holds. */
export function forEachStubRule(elf: ElfFile, visit: RuleVisitor): void {
  visit(elf.entry, elf.entry + entryCodeBytes(elf), unwindRule('root'));
  for (const name of PLT_SECTIONS) {
    const section = elf.section(name);
    if (section) (elf.machine === 'x64' ? x64Plt : arm64Plt)(elf, section, visit);
  }
  for (const name of ['.init', '.fini']) {
    const section = elf.section(name);
    if (section) framed(elf, section.address, INIT_OR_FINI[elf.machine], visit);
  }
  if (elf.machine === 'x64') x64CrtBegin(elf, visit);
}

const SIGNAL = unwindRule('signal');
const ROOT = unwindRule('root');
const FIBER_EXIT = unwindRule('fiberExit');

interface Landmark {
  code: string;
  /** What must come after it. */
  after?: RegExp;
  before: number;
  rule: UnwindRule;
}

/** Hand-written code whose unwind data is missing or wrong. `before` bytes ahead of it share its rule. */
const LANDMARKS: Record<Machine, Landmark[]> = {
  x64: [
    // glibc's `__start_context`, for `makecontext`: `[endbr64;] mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi`.
    { code: '4889dc488b3c244885ff', before: 1, rule: FIBER_EXIT },
    { code: 'f30f1efa4889dc488b3c24', before: 1, rule: FIBER_EXIT },
    // musl's `__restore_rt`: `mov $15,%rax; syscall`.
    { code: '48c7c00f0000000f05', before: 1, rule: SIGNAL },
    // The child's half of musl's `__clone`: `xor %ebp,%ebp; pop %rdi; call *%r9`, then exit.
    { code: '31ed5f41ffd189c731c0b03c0f05', before: 0, rule: ROOT },
  ],
  arm64: [
    // glibc's `__startcontext`: `nop; mov x0, x19; cbnz x0, setcontext; b exit`.
    { code: '1f2003d5e00313aa', after: /^.0.{4}b5.{6}1[47]/, before: 4, rule: FIBER_EXIT },
    // The vDSO's `__kernel_rt_sigreturn` and musl's `__restore_rt`: `mov x8, #139; svc #0`.
    { code: '681180d2010000d4', before: 4, rule: SIGNAL },
    // The child's half of musl's `__clone`: `ldp x1, x0, [sp], #16; blr x1`, then exit.
    { code: 'e103c1a820003fd6a80b80d2010000d4', before: 0, rule: ROOT },
  ],
};
const MAX_LANDMARK_SEARCH_BYTES = 64 << 20;
const SEARCH_STEP_BYTES = 256 << 10;
const SEARCH_OVERLAP_BYTES = 16;

/** Visits rules that hold over any unwind data. Only a C library has such code, and it needs no other but the loader. */
export function forEachLandmarkRule(elf: ElfFile, visit: RuleVisitor): void {
  const [segment] = elf.codeSegments;
  if (!segment || elf.neededLibraries().some((name) => !name.startsWith('ld-'))) return;
  const missing = new Set(LANDMARKS[elf.machine]);
  for (let done = 0; done < Math.min(segment.fileSize, MAX_LANDMARK_SEARCH_BYTES); done += SEARCH_STEP_BYTES) {
    const block = elf.bytesAt(segment.address + done, SEARCH_STEP_BYTES + SEARCH_OVERLAP_BYTES);
    for (const landmark of missing) {
      const endOf = (start: number) => start + landmark.code.length / 2;
      let at = block.indexOf(landmark.code, 0, 'hex');
      while (at >= 0 && landmark.after?.test(block.toString('hex', endOf(at), endOf(at) + 8)) === false) {
        at = block.indexOf(landmark.code, at + 1, 'hex');
      }
      if (at < 0) continue;
      const address = segment.address + done + at;
      visit(address - landmark.before, address + landmark.code.length / 2, landmark.rule);
      missing.delete(landmark);
    }
  }
}
