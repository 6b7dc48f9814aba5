import type { ElfFile } from '../../binary/elf/elf-file.js';
import { findSymbols } from '../../binary/elf/symbol-tables.js';

/** These functions' parameters have had their types renamed twice since JDK 11. */
const SIGNATURES = [
  ['P8HeapWord', 'P6Thread'],
  ['PP12HeapWordImpl', 'P6Thread'],
  ['PP12HeapWordImpl', 'P10JavaThread'],
];
const SYMBOLS = SIGNATURES.flatMap(([object, thread]) => [
  `_ZN11AllocTracer27send_allocation_in_new_tlabEP5Klass${object}mm${thread}`,
  `_ZN11AllocTracer28send_allocation_outside_tlabEP5Klass${object}m${thread}`,
]);

/**
 * Gives the offsets of the two functions that the JVM calls, with or without JFR, when an object does not fit its TLAB.
 * It gives none unless both are there.
 */
export function tlabProbesOf(elf: ElfFile): number[] {
  const offsets = [...findSymbols(elf, SYMBOLS).values()].flatMap(({ address }) => elf.offsetOfAddress(address) ?? []);
  return offsets.length === 2 ? offsets : [];
}
