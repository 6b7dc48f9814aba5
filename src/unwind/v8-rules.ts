import type { ElfFile } from '../elf/elf-file.js';
import { findSymbols } from '../elf/symbol-tables.js';
import { type RuleVisitor, unwindRule } from '../elf/unwind-rule.js';

/** `v8::V8::GetVersion()` */
const EXPORTED_BY_V8 = '_ZN2v82V810GetVersionEv';
const BUILTINS = 'v8_Default_embedded_blob_code_';
const BUILTINS_SIZE = 'v8_Default_embedded_blob_code_size_';

/** V8's built-in functions are generated code that was linked in: they have no unwind data, and keep frame pointers. */
export function forEachV8Rule(elf: ElfFile, visit: RuleVisitor): void {
  if (findSymbols(elf, [EXPORTED_BY_V8], { exportedOnly: true }).size === 0) return;
  const symbols = findSymbols(elf, [BUILTINS, BUILTINS_SIZE]);
  const [code, size] = [symbols.get(BUILTINS), symbols.get(BUILTINS_SIZE)];
  const sizeBytes = size && elf.bytesAt(size.address, 4);
  if (code && sizeBytes?.length === 4)
    visit(code.address, code.address + sizeBytes.readUInt32LE(), unwindRule('framePointer'));
}
