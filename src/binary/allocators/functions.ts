import type { ElfFile } from '../elf/elf-file.js';
import { findFunctions } from '../elf/symbol-tables.js';

/** What a function's arguments mean. Each has its program in bpf/memleak.bpf.c. */
export type Role =
  | 'free'
  | 'munmap'
  | 'throw'
  | 'malloc'
  | 'calloc'
  | 'realloc'
  | 'reallocarray'
  | 'memalign'
  | 'posix_memalign'
  | 'mmap'
  | 'mremap';

/** The result of these functions does not matter, so only their entry is probed. */
export const ENTRY_ONLY: Role[] = ['free', 'munmap', 'throw'];

/** The names of C, POSIX, jemalloc, Redis's jemalloc, tcmalloc and mimalloc, after their prefix. */
const PREFIXED: [Role, string][] = [
  ['free', 'c?free|s?dallocx|free(_aligned)?_sized|free_(size|aligned|size_aligned|with_usize)'],
  ['malloc', '[mz]alloc(_small|_aligned|_with_usize)?|p?valloc|mallocx'],
  ['calloc', 'calloc(_aligned|_with_usize)?|mallocn'],
  ['realloc', 'rez?alloc(f|_aligned|_with_usize)?|rallocx'],
  ['reallocarray', 'reallocarray|reallocn|recalloc'],
  ['memalign', 'memalign|aligned_alloc'],
  ['posix_memalign', 'posix_memalign'],
];
const KNOWN_PREFIXES = ['je_', '_rjem_', 'tc_', 'mi_'];
/** Programs have their own `zalloc` and `free_size`, which take other arguments. */
const UNPREFIXED = /^(c?free|free.*_sized|([mc]|p?v|re|aligned_)alloc|reallocarray|.*allocx|.*memalign)$/;

const SYSTEM: [Role, RegExp][] = [
  ['mmap', /^mmap(64)?$/],
  ['mremap', /^mremap$/],
  ['munmap', /^munmap$/],
  ['throw', /^(_Unwind_RaiseException|(_|sig)?longjmp|__longjmp_chk)$/],
];
/** An allocator's own `new` and `delete` never reach `malloc` and `free`. libstdc++'s do. */
const OPERATORS: [Role, RegExp][] = [
  ['malloc', /^(_Zn[wa]m(St11align_val_t)?(RKSt9nothrow_t)?|mi_new(_aligned)?(_nothrow)?)$/],
  ['free', /^_Zd[la]Pvm?(St11align_val_t)?(RKSt9nothrow_t)?$/],
];
const CANDIDATE = /alloc|free|align|map|^_Z[nd]|^mi_new|^_Unwind_R|longjmp/;
const MAX_PREFIXES = 8;

export interface AllocatorFunction {
  name: string;
  address: number;
  role: Role;
}

function withRoles(functions: Omit<AllocatorFunction, 'role'>[], patterns: [Role, RegExp][]): AllocatorFunction[] {
  return patterns.flatMap(([role, pattern]) =>
    functions.filter(({ name }) => pattern.test(name)).map((found) => ({ ...found, role })),
  );
}

/** The functions of a file that hand out or take back memory, each address once. */
export function allocatorFunctionsOf(elf: ElfFile): AllocatorFunction[] {
  const functions = findFunctions(elf, CANDIDATE);
  const under = (prefix: string) =>
    withRoles(
      functions,
      PREFIXED.map(([role, names]) => [role, new RegExp(`^${prefix}(${names})$`)]),
    );
  // jemalloc can be built with any prefix, and nothing else has a `mallocx`.
  const chosen = functions.flatMap(({ name }) => /^(\w+)mallocx$/.exec(name)?.[1] ?? []).slice(0, MAX_PREFIXES);
  const families = [...new Set([...KNOWN_PREFIXES, ...chosen])]
    .map(under)
    .filter((family) => family.some(({ role }) => role === 'free') && family.some(({ role }) => role === 'malloc'));
  const heap = [under('').filter(({ name }) => UNPREFIXED.test(name)), ...families].flat();
  const operators = heap.some(({ role }) => role === 'malloc') ? withRoles(functions, OPERATORS) : [];
  const all = [...heap, ...operators, ...withRoles(functions, SYSTEM)];
  return [...new Map(all.reverse().map((found) => [found.address, found])).values()].reverse();
}
