import type { ElfFile } from './elf-file.js';
import { FrameSection } from './frame-section.js';
import { findSymbols } from './symbol-tables.js';

/** This is the symbol of `v8::V8::GetVersion()`. */
const EXPORTED_BY_V8 = '_ZN2v82V810GetVersionEv';
/** The symbols of V8's built-in code. In V8 10.2 the second is only a pointer. */
const BUILTINS = ['v8_Default_embedded_blob_code_data_', 'v8_Default_embedded_blob_code_'];
const BUILTINS_SIZE = 'v8_Default_embedded_blob_code_size_';
const MIN_BUILTINS_BYTES = 512 << 10;

/**
 * The file offsets of V8's built-in functions: generated code that was linked in, and keeps frame pointers. In a stripped
 * file, they are the one long stretch of code that has no unwind data.
 */
export function builtinsOf(elf: ElfFile): { start: number; end: number; areNamed: boolean } | undefined {
  if (findSymbols(elf, [EXPORTED_BY_V8], { exportedOnly: true }).size === 0) return undefined;
  const symbols = findSymbols(elf, [...BUILTINS, BUILTINS_SIZE]);
  const [code, size] = [symbols.get(BUILTINS[0]) ?? symbols.get(BUILTINS[1]), symbols.get(BUILTINS_SIZE)];
  const [start, sizeBytes] = [code && elf.offsetOfAddress(code.address), size && elf.bytesAt(size.address, 4)];
  if (start && sizeBytes?.length === 4) return { start, end: start + sizeBytes.readUInt32LE(), areNamed: true };

  const { starts = [], sizes = [] } = FrameSection.ehFrameOf(elf)?.index(elf) ?? {};
  let widest = 0;
  for (let index = 1; index + 1 < starts.length; index++)
    if (starts[index + 1] - starts[index] > starts[widest + 1] - starts[widest]) widest = index;
  const gap = { start: starts[widest] + sizes[widest], end: starts[widest + 1], areNamed: false };
  return gap.end - gap.start >= MIN_BUILTINS_BYTES ? gap : undefined;
}
