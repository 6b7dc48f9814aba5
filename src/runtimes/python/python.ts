import { PagedSource } from '../../base/byte-source.js';
import type { ElfFile } from '../../binary/elf/elf-file.js';
import { type ElfSymbol, findSymbols } from '../../binary/elf/symbol-tables.js';
import { type Loop, loopFields, loopIn } from '../loop.js';
import { type Attachment, isInterleavingGap, type Runtime, type RuntimeTarget, wordsOf } from '../runtime.js';
import { hasStarted, type Layout, layoutOf, unsupported } from './layout.js';
import { readPythonCode } from './python-code.js';

const LOOP = '_PyEval_EvalFrameDefault';
/** A function, since a program that only links to Python may hold copies of its data. */
const DEFINED_BY_PYTHON = 'Py_GetVersion';
/** Before `Py_Version` (3.11), a function that each version added tells them apart. */
const ADDED_IN = { Py_NewRef: 10, PyCMethod_New: 9 };
/** That option makes every object's header longer. */
const ONLY_WITH_TRACE_REFS = '_Py_ForgetReference';
const FIRST_TO_STATE_OFFSETS = 13;
const SYMBOLS = [LOOP, ONLY_WITH_TRACE_REFS, '_PyRuntime', 'Py_Version', ...Object.keys(ADDED_IN)];

export interface PythonBinary {
  symbols: Map<string, ElfSymbol>;
  minor?: number;
  /** Where the interpreter's loop is. Only 3.9 needs the sizes of its parts. */
  loop: Loop;
}

function recognize(elf: ElfFile): PythonBinary | undefined {
  if (findSymbols(elf, [DEFINED_BY_PYTHON], { exportedOnly: !elf.section('.PyRuntime') }).size === 0) return undefined;
  const symbols = findSymbols(elf, SYMBOLS);
  const [version, hot] = [symbols.get('Py_Version'), symbols.get(LOOP)];
  // PY_VERSION_HEX has the minor version in its third byte.
  const minor = version
    ? elf.bytesAt(version.address, 4)[2]
    : Object.entries(ADDED_IN).find(([name]) => symbols.has(name))?.[1];
  if (minor !== 9 || !hot) return { symbols, minor, loop: { hot: hot && { ...hot, size: 0 } } };
  return { symbols, minor, loop: loopIn(elf, LOOP, hot) };
}

function attach(
  { symbols, minor, loop }: PythonBinary,
  { memory, loadBias }: RuntimeTarget,
): Attachment<Layout> | undefined {
  const layout = layoutOf(minor, memory, loadBias + (symbols.get('_PyRuntime')?.address ?? Number.NaN));
  if (!hasStarted(layout, memory)) return undefined;
  if ((minor ?? 0) < FIRST_TO_STATE_OFFSETS && symbols.has(ONLY_WITH_TRACE_REFS)) {
    throw unsupported('this Python was built with Py_TRACE_REFS');
  }
  const state = { ...layout, ...loopFields(loop, loadBias) };
  return { layout: wordsOf(state), state };
}

/** CPython, as a program or as a library, under any name. */
export const PYTHON: Runtime<PythonBinary, Layout> = {
  id: 2,
  pools: {
    frame: '[Python object pools]',
    advice: 'run it with PYTHONMALLOC=malloc to see which functions keep objects',
  },
  recognize,
  attach,
  codeReader: (layout, memory) => readPythonCode.bind(undefined, layout, new PagedSource(memory)),
  isGap: isInterleavingGap,
  // A frame is known by the hashes of its names, so it keeps them after its code object is gone.
  keyOf: ({ offset }) => offset,
  positionOf: ({ detail }) => detail - 1,
};
