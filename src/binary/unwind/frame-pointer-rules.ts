import type { ElfFile } from '../elf/elf-file.js';

const BLOCKS = 64;
const BLOCK_BYTES = 2048;
const CALL = 0xe8;
const FUNCTION_ALIGNMENT = 16;
const MIN_CALLEES = 32;
/** The others are leaves, and functions that make their frame only on the paths that need one. */
const MIN_FRAMED_SHARE = 0.75;
/** `[endbr64;] push %rbp; mov %rsp,%rbp` */
const FRAME_PROLOGUE = /^(f30f1efa)?554889e5/;

/** Whether the x86-64 functions at these addresses were built with frame pointers, by a sample of those that are called. */
export function keepsFramePointers(elf: ElfFile, isWanted: (address: number) => boolean): boolean {
  const text = elf.section('.text');
  if (!text || elf.machine !== 'x64') return false;
  const callees = new Set<number>();
  for (let block = 0; block < BLOCKS; block++) {
    const start = text.address + Math.floor((block * text.size) / BLOCKS);
    const code = elf.bytesAt(start, BLOCK_BYTES);
    for (let at = code.indexOf(CALL); at >= 0 && at + 5 <= code.length; at = code.indexOf(CALL, at + 1)) {
      const callee = start + at + 5 + code.readInt32LE(at + 1);
      const isInText = callee >= text.address && callee < text.address + text.size;
      if (isInText && callee % FUNCTION_ALIGNMENT === 0 && isWanted(callee)) callees.add(callee);
    }
  }
  const framed = [...callees].filter((callee) => FRAME_PROLOGUE.test(elf.bytesAt(callee, 8).toString('hex')));
  return callees.size >= MIN_CALLEES && framed.length >= MIN_FRAMED_SHARE * callees.size;
}
