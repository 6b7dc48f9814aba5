import { type ElfSymbol, findSymbols } from '../../binary/elf/symbol-tables.js';
import { ofCall } from '../../profile/code-map.js';
import { type Attachment, type Runtime, type RuntimeTarget, UnsupportedRuntime } from '../runtime.js';
import { jvmCodeReader } from './jvm-code.js';
import { DESCRIBES_ALL_CODE, type Layout, layoutOf, UnknownLayout } from './layout.js';
import { VIRTUAL_THREAD_SYMBOLS } from './virtual-threads.js';
import { readVmStructs, VM_STRUCTS_SYMBOLS, type VmStructs } from './vm-structs.js';
import { encodeWalkerFields, hasStarted, walkerFields } from './walker-layout.js';

const SYMBOLS = [...VM_STRUCTS_SYMBOLS, ...VIRTUAL_THREAD_SYMBOLS, DESCRIBES_ALL_CODE];

export type JvmLibrary = Map<string, ElfSymbol>;

/** Gives what the JVM says of itself, and where its other variables are. Early in its start, this gives nothing. */
export function structsOf(symbols: JvmLibrary, { memory, loadBias }: RuntimeTarget): VmStructs | undefined {
  const structs = readVmStructs(memory, (name) => {
    const symbol = symbols.get(name);
    if (!symbol) throw new UnknownLayout(`it does not export ${name}`);
    return loadBias + symbol.address;
  });
  for (const [name, { address }] of symbols) structs?.set(name, loadBias + address);
  return structs;
}

function attach(symbols: JvmLibrary, target: RuntimeTarget): Attachment<Layout> | undefined {
  const { memory } = target;
  try {
    const structs = structsOf(symbols, target);
    if (!structs || !hasStarted(structs, memory)) return undefined;
    const layout = layoutOf(structs, memory);
    return { layout: encodeWalkerFields(walkerFields(structs, layout, memory)), state: layout };
  } catch (error) {
    if (!(error instanceof UnknownLayout)) throw error;
    throw new UnsupportedRuntime(
      `cannot read this JVM, as ${error.message}; for Java frames, start it with -XX:+PreserveFramePointer ` +
        'and write its perf map with `jcmd PID Compiler.perfmap`',
    );
  }
}

/** OpenJDK's virtual machine, whatever program has loaded it. */
export const HOTSPOT: Runtime<JvmLibrary, Layout> = {
  id: 1,
  pools: {
    frame: '[JVM heap and pools]',
    advice: 'a heap dump, by `jcmd PID GC.heap_dump`, shows which objects are kept',
  },
  recognize: (elf, fileName) => (fileName.startsWith('libjvm.so') ? findSymbols(elf, SYMBOLS) : undefined),
  attach,
  codeReader: jvmCodeReader,
  keyOf: ({ where }) => where,
  positionOf: ({ offset, detail }) => (detail ? ofCall(offset - 1) : offset - 1),
};
