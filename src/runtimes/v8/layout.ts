// Where V8 keeps things. Its `v8dbg_` symbols say most of it, and what they leave out is here by version.
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { findSymbols, findSymbolsByPrefix } from '../../binary/elf/symbol-tables.js';
import { builtinsOf } from '../../binary/elf/v8-builtins.js';
import { UnsupportedRuntime } from '../runtime.js';
import { findInData } from '../target-data.js';
import { MAGLEV_FORMATS } from './maglev.js';

/** These are the symbols of `v8::internal::Version::major_` and `minor_`. */
const VERSION_SYMBOLS = ['major', 'minor'].map((part) => `_ZN2v88internal7Version6${part}_E`);
const PREFIX = 'v8dbg_';
/** The V8 versions of Node 18 and 26, as 100 times the major version plus the minor. A later one is read by its symbols. */
const [OLDEST, NEWEST_TESTED] = [1002, 1406];
const FULL_POINTER_SMI_SHIFT = 31;
const ARRAY_DATA = 16;

/** `Bytecodes::kBytecodeSizes`, whose three rows are for operands of 1, 2 and 4 bytes. These bytes begin them. */
const SIZES_SYMBOL = '_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE';
const SIZE_ROWS = ['0101010101020304050506', '0101010101030507090709'].map((hex) => Buffer.from(hex, 'hex'));
const MAX_SIZES_BYTES = 3 * 256;

export interface V8Binary {
  version: number;
  isArm64: boolean;
  /** The key is a symbol's name without the prefix, and for a field without its type. */
  constants: Record<string, number>;
  builtins?: { start: number; end: number; areNamed: boolean };
  bytecodeSizes: Uint8Array;
}

export type Layout = ReturnType<typeof layoutOf>;

function bytecodeSizesOf(elf: ElfFile): Uint8Array {
  const symbol = findSymbols(elf, [SIZES_SYMBOL]).get(SIZES_SYMBOL);
  const rows = symbol ? elf.bytesAt(symbol.address, MAX_SIZES_BYTES) : findInData(elf, SIZE_ROWS[0], MAX_SIZES_BYTES);
  return Uint8Array.from(rows?.subarray(0, 3 * Math.max(0, rows.indexOf(SIZE_ROWS[1]))) ?? []);
}

export function recognizeV8(elf: ElfFile): V8Binary | undefined {
  const symbols = findSymbols(elf, VERSION_SYMBOLS, { exportedOnly: true });
  if (symbols.size < VERSION_SYMBOLS.length) return undefined;
  // A zero is in .bss, which has no bytes in the file.
  const numberAt = (address = 0) => Buffer.concat([elf.bytesAt(address, 4)], 4).readInt32LE();
  const [major, minor] = VERSION_SYMBOLS.map((name) => numberAt(symbols.get(name)?.address));
  const constants = findSymbolsByPrefix(elf, PREFIX).map(({ name, address }) => [
    name.slice(PREFIX.length).replace(/^(class_\w+?__\w+?|type_\w+?)__.*/, '$1'),
    numberAt(address),
  ]);
  return {
    version: 100 * major + minor,
    isArm64: elf.machine === 'arm64',
    constants: Object.fromEntries(constants),
    builtins: builtinsOf(elf),
    bytecodeSizes: bytecodeSizesOf(elf),
  };
}

/** Gives the fields of src/objects/code.h, since some versions' symbols leave some of them out. */
function codeFieldsOf(version: number, of: (name: string) => number) {
  const stated = () => ({ codeSize: of('class_Code__instruction_size'), codeFlags: of('class_Code__flags') });
  const start = () => of('class_Code__instruction_start');
  if (version < 1100) return { inlineHeader: start(), codeStart: 0, ...stated(), codeDeoptimization: 16 };
  if (version < 1104) return { inlineHeader: 0, codeStart: 40, codeSize: 56, codeFlags: 48, codeDeoptimization: 16 };
  if (version < 1200) return { inlineHeader: 0, codeStart: 32, codeSize: 44, codeFlags: 40, codeDeoptimization: 8 };
  return { inlineHeader: 0, codeStart: start(), ...stated(), codeDeoptimization: 8 };
}

/** `walker` is `struct v8_layout` in bpf/runtimes/v8/objects.h. */
export function layoutOf({ version, isArm64, constants, builtins, bytecodeSizes }: V8Binary) {
  const refuse = (why: string): never => {
    throw new UnsupportedRuntime(
      `V8 ${Math.floor(version / 100)}.${version % 100} ${why}, so JavaScript functions have no names unless it is run with --perf-basic-prof`,
    );
  };
  const of = (...names: string[]) =>
    names.map((name) => constants[name]).find(Number.isInteger) ?? refuse(`does not export ${PREFIX}${names[0]}`);
  if (version < OLDEST) refuse('is older than that of Node 18');
  if (of('SmiShiftSize') !== FULL_POINTER_SMI_SHIFT) refuse('was built with pointer compression');
  const { start, end, areNamed } = builtins ?? refuse('has its built-in functions in no place that is known');
  // V8 10.2 does not export these indexes.
  const deoptimization = (name: string, index: number) =>
    ARRAY_DATA + 8 * (constants[`DeoptimizationData${name}Index`] ?? index);
  const wasmFrames = Object.entries(constants).filter(
    ([name, type]) => /^frametype_.*Wasm/.test(name) && type >= 0 && type < 53,
  );
  const code = codeFieldsOf(version, of);
  const walker = {
    builtinsStart: start,
    builtinsEnd: end,
    namesBuiltins: Number(areNamed),
    functionShared: of('class_JSFunction__shared'),
    sharedScript: of('class_SharedFunctionInfo__script', 'class_SharedFunctionInfo__script_or_debug_info'),
    sharedLiteralId: of('class_SharedFunctionInfo__flags') + 4,
    scriptType: of('type_Script'),
    debugInfoType: of('type_DebugInfo'),
    codeType: of('type_Code'),
    bytecodeType: of('type_BytecodeArray'),
    bytecodeHeader: of('class_BytecodeArray__data'),
    ...code,
    deoptimizationId: deoptimization('OptimizationId', 5),
    deoptimizationShared: deoptimization('WrappedSharedFunctionInfo', 6),
    wrapsShared: Number(version >= 1205),
    baselineKind: of('CodeKindBaseline'),
    regexpKind: version >= 1402 ? 4 : 3,
    wasmFrames: wasmFrames.reduce((mask, [, type]) => mask + 2 ** type, 0),
    headerSkew: version >= 1100 && version < 1104 ? 16 : 0,
  };
  return {
    walker,
    sharedType: of('type_SharedFunctionInfo'),
    scopeInfoType: of('type_ScopeInfo'),
    sharedScopeInfo: of('class_SharedFunctionInfo__name_or_scope_info'),
    scopeFirstVariable: of('scopeinfo_idx_first_vars'),
    scriptSourceUrl: version < 1103 ? 104 : 112,
    bytecodePositions: version < 1200 ? 32 : 24,
    codePositions: code.codeDeoptimization + 8,
    deoptimizationLiterals: deoptimization('LiteralArray', 2),
    deoptimizationInlining: deoptimization('InliningPositions', 7),
    deoptimizationTranslations: deoptimization('FrameTranslation', 0),
    isArm64,
    /** Each of its functions is then checked against its script's text. */
    isUntested: version > NEWEST_TESTED,
    maglev: MAGLEV_FORMATS[version],
    /** From V8 14, an entry of a table of positions has two flags below its offset, instead of one in its sign. */
    hasPositionFlags: version >= 1400,
    bytecodeSizes,
  };
}
