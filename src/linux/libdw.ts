import koffi from 'koffi';
import { log } from '../base/log.js';

/** A `Dwarf_Die` or a `Dwarf_Attribute` fits in one. */
export const newRecord = (): Buffer => Buffer.allocUnsafe(32);

function load(): ReturnType<typeof koffi.load> | undefined {
  try {
    return koffi.load('libdw.so.1');
  } catch {
    log.warn(
      'libdw.so.1 is missing, so C, C++ and Rust have no inlined functions or lines; install libdw1 or elfutils-libs',
    );
    return undefined;
  }
}

function bind(dw: ReturnType<typeof koffi.load>) {
  const elf = koffi.load('libelf.so.1');
  elf.func('uint32_t elf_version(uint32_t)')(1);
  // These are from <libelf.h> and <elfutils/libdw.h>. What we never look into is a plain number.
  return {
    elfInMemory: elf.func('intptr_t elf_memory(intptr_t image, size_t bytes)'),
    endElf: elf.func('int elf_end(intptr_t elf)'),
    begin: dw.func('intptr_t dwarf_begin_elf(intptr_t elf, int command, intptr_t group)'),
    end: dw.func('int dwarf_end(intptr_t dwarf)'),
    lastError: dw.func('const char *dwarf_errmsg(int)'),
    setAlternate: dw.func('void dwarf_setalt(intptr_t dwarf, intptr_t alternate)'),
    nextUnit: dw.func(
      'int dwarf_get_units(intptr_t dwarf, intptr_t unit, void *next, void *version, void *type, void *die, void *splitDie)',
    ),
    unitInfo: dw.func(
      'int dwarf_cu_info(intptr_t unit, void *version, void *type, void *die, void *splitDie, void *id, void *, void *)',
    ),
    child: dw.func('int dwarf_child(void *die, void *result)'),
    sibling: dw.func('int dwarf_siblingof(void *die, void *result)'),
    tag: dw.func('int dwarf_tag(void *die)'),
    nextRange: dw.func('intptr_t dwarf_ranges(void *die, intptr_t offset, void *base, void *start, void *end)'),
    attribute: dw.func('intptr_t dwarf_attr(void *die, uint32_t name, void *result)'),
    inheritedAttribute: dw.func('intptr_t dwarf_attr_integrate(void *die, uint32_t name, void *result)'),
    number: dw.func('int dwarf_formudata(void *attribute, void *result)'),
    text: dw.func('const char *dwarf_formstring(void *attribute)'),
    textAddress: dw.func('intptr_t dwarf_formstring(void *attribute)'),
  };
}

export type Libdw = ReturnType<typeof bind>;
let bound: Libdw | null | undefined;

/** Gives null where elfutils is not installed. */
export function libdw(): Libdw | null {
  if (bound === undefined) {
    const library = load();
    bound = library ? bind(library) : null;
  }
  return bound;
}
