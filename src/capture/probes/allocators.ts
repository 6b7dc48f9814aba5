import { release } from 'node:os';
import type { ElfFile } from '../../elf/elf-file.js';
import { findSymbols } from '../../elf/symbol-tables.js';
import { readProc, statusField } from '../../linux/procfs.js';

/** The entry program for each function, by the meaning of its arguments. */
const C_FUNCTIONS = {
  enter_free: ['free', 'sdallocx', 'dallocx'],
  enter_munmap: ['munmap'],
  enter_malloc: ['malloc', 'valloc', 'pvalloc', 'mallocx'],
  enter_calloc: ['calloc'],
  enter_realloc: ['realloc', 'rallocx'],
  enter_memalign: ['memalign', 'aligned_alloc'],
  enter_posix_memalign: ['posix_memalign'],
  enter_mmap: ['mmap', 'mmap64'],
  enter_mremap: ['mremap'],
};

/** jemalloc and tcmalloc have their own `new` and `delete`, which never reach `malloc`. libstdc++'s do. */
const OPERATORS = {
  enter_free: ['_Zdl', '_Zda'].flatMap((name) =>
    ['Pv', 'Pvm', 'PvSt11align_val_t', 'PvmSt11align_val_t'].map((parameters) => name + parameters),
  ),
  enter_malloc: ['_Znw', '_Zna'].flatMap((name) =>
    ['m', 'mRKSt9nothrow_t', 'mSt11align_val_t'].map((parameters) => name + parameters),
  ),
};
const OWN_OPERATORS_SIGNS = ['mallocx', 'tc_malloc', 'mi_malloc'];

export const ENTRY_PROGRAMS = Object.keys(C_FUNCTIONS);

export interface AllocatorFunction {
  fileOffset: number;
  program: string;
  allocates: boolean;
}

/**
 * The kernel emulates a probed push or jump, but runs any other instruction under a debug trap, which costs several
 * times as much. This matches, in hexadecimal, an `endbr64` and a `test` of two registers that are followed by one of
 * those. They change neither the arguments nor the stack, so the probe can go after them.
 */
const BEFORE_EMULATED = /^(f30f1efa)?(4[89cd]85[c-f].)?(?=(41)?5[0-7]|7.|0f8.|e9|eb)/;

function probeOffsetOf(elf: ElfFile, address: number): number | undefined {
  const skipped = elf.machine === 'x64' && BEFORE_EMULATED.exec(elf.bytesAt(address, 12).toString('hex'));
  return elf.offsetOfAddress(address + (skipped ? skipped[0].length / 2 : 0));
}

/** The allocator's functions in a file, those that free first, so that no free is missed while we attach. */
export function allocatorFunctionsOf(elf: ElfFile): AllocatorFunction[] {
  const names = [Object.values(C_FUNCTIONS), Object.values(OPERATORS), OWN_OPERATORS_SIGNS].flat(2);
  const symbols = findSymbols(elf, names);
  const hasOwnOperators = OWN_OPERATORS_SIGNS.some((name) => symbols.has(name));
  const byOffset = new Map<number, AllocatorFunction>();
  for (const [program, functions] of [C_FUNCTIONS, hasOwnOperators ? OPERATORS : {}].flatMap(Object.entries)) {
    for (const name of functions as string[]) {
      const symbol = symbols.get(name);
      const fileOffset = symbol && probeOffsetOf(elf, symbol.address);
      const allocates = program !== 'enter_free' && program !== 'enter_munmap';
      if (fileOffset !== undefined) byOffset.set(fileOffset, { fileOffset, program, allocates });
    }
  }
  return [...byOffset.values()].sort((one, other) => Number(one.allocates) - Number(other.allocates));
}

/**
 * From Linux 6.11, a return probe on x86-64 makes a system call of its own, which a seccomp filter may answer by
 * killing the process. 6.12.14, 6.13.3 and 6.14 exempt that call. Only dying would tell, so this goes by the version.
 */
export function seccompKillsReturnProbes(kernelRelease: string = release(), arch: string = process.arch): boolean {
  const [major, minor, patch] = kernelRelease.split(/\D+/).map(Number);
  if (arch !== 'x64' || major !== 6) return false;
  return minor === 11 || (minor === 12 && patch < 14) || (minor === 13 && patch < 3);
}

export function isKilledByReturnProbes(pid: number): boolean {
  return seccompKillsReturnProbes() && Number(statusField(readProc(`${pid}/status`), 'Seccomp')[0]) > 0;
}
