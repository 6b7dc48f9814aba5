import { readU64 } from '../../base/byte-cursor.js';
import type { ElfFile } from '../../elf/elf-file.js';
import { type ElfSymbol, findSymbols } from '../../elf/symbol-tables.js';
import type { Runtime, RuntimeBinary, RuntimeTarget } from '../runtime.js';
import { coldPartOf } from './evaluation-loop.js';
import { layoutOf, unsupported } from './layout.js';
import { PythonProcess } from './python-process.js';

const LOOP = '_PyEval_EvalFrameDefault';
/** A function, since a program that only links to Python may hold copies of its data. */
const DEFINED_BY_PYTHON = 'Py_GetVersion';
/** Before `Py_Version` (3.11), a function that each version added tells them apart. */
const ADDED_IN = { Py_NewRef: 10, PyCMethod_New: 9 };
/** That option makes every object's header longer. */
const ONLY_WITH_TRACE_REFS = '_Py_ForgetReference';
const FIRST_TO_STATE_OFFSETS = 13;
const SYMBOLS = [LOOP, `${LOOP}.cold`, ONLY_WITH_TRACE_REFS, '_PyRuntime', 'Py_Version', ...Object.keys(ADDED_IN)];

class PythonBinary implements RuntimeBinary {
  private readonly minor?: number;
  /** Only 3.9 needs these. */
  private readonly loop: (ElfSymbol | undefined)[] = [];

  constructor(
    elf: ElfFile,
    private readonly symbols: Map<string, ElfSymbol>,
  ) {
    const [version, hot] = [symbols.get('Py_Version'), symbols.get(LOOP)];
    // PY_VERSION_HEX has the minor version in its third byte.
    this.minor = version
      ? elf.bytesAt(version.address, 4)[2]
      : Object.entries(ADDED_IN).find(([name]) => symbols.has(name))?.[1];
    if (this.minor === 9 && hot) this.loop = [hot, symbols.get(`${LOOP}.cold`) ?? coldPartOf(elf, hot)];
  }

  attach({ memory, loadBias }: RuntimeTarget): PythonProcess | undefined {
    const layout = layoutOf(this.minor, memory, loadBias + (this.symbols.get('_PyRuntime')?.address ?? Number.NaN));
    if (readU64(memory.read(layout.firstInterpreterAddress, 8)) === 0) return undefined;
    if ((this.minor ?? 0) < FIRST_TO_STATE_OFFSETS && this.symbols.has(ONLY_WITH_TRACE_REFS)) {
      throw unsupported('this Python was built with Py_TRACE_REFS');
    }
    const [[loopStart, loopEnd], [coldStart, coldEnd]] = [this.loop[0], this.loop[1]].map((part) =>
      part ? [loadBias + part.address, loadBias + part.address + part.size] : [0, 0],
    );
    return new PythonProcess({ ...layout, loopStart, loopEnd, coldStart, coldEnd }, memory);
  }
}

/** CPython, as a program or as a library, under any name. */
export const PYTHON: Runtime = {
  id: 2,
  recognize(elf) {
    const isPython = findSymbols(elf, [DEFINED_BY_PYTHON], { exportedOnly: !elf.section('.PyRuntime') }).size > 0;
    return isPython ? new PythonBinary(elf, findSymbols(elf, SYMBOLS)) : undefined;
  },
};
