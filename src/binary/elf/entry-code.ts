import type { ElfFile } from './elf-file.js';

const MAX_ENTRY_BYTES = 128;

/** The entry of glibc's loader: an optional `endbr64`, then `mov %rsp,%rdi; call`, and on up to `jmp *%r12`. */
const X64_LOADER = /^(f30f1efa)?4889e7e8(..)*?41ffe4/;
/** Any C library's `_start`: `xor %ebp,%ebp`, then the stack is aligned, up to the first call. */
const X64_START = /^(f30f1efa)?(48)?31ed(..)*?4883e4f0(..)*?(e8|ff15).{8}/;
/** `mov x29, #0` or `mov x0, sp` among the first instructions, up to the first `b` or `br`. */
const ARM64_START = /^(.{8}){0,3}?(1d0080d2|e0030091)(.{8})*?(.{6}1[4-7]|.00[0-3]1fd6)/;

/**
 * The length of the start-up code at the entry point, which often has neither unwind data nor a sized symbol.
 * It is 0 for other code: some libraries have an entry point that is merely their first function.
 */
export function entryCodeBytes(elf: ElfFile): number {
  const code = elf.entry === 0 ? '' : elf.bytesAt(elf.entry, MAX_ENTRY_BYTES).toString('hex');
  const match = elf.machine === 'x64' ? (X64_LOADER.exec(code) ?? X64_START.exec(code)) : ARM64_START.exec(code);
  return match ? match[0].length / 2 : 0;
}
