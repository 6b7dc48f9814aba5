import { type ElfSymbol, findSymbols } from '../../elf/symbol-tables.js';
import { type Runtime, type RuntimeBinary, type RuntimeTarget, UnsupportedRuntime } from '../runtime.js';
import { JvmProcess } from './jvm-process.js';
import { KnownCode } from './known-code.js';
import { layoutOf, UnknownLayout } from './layout.js';
import { readVmStructs, VM_STRUCTS_SYMBOLS } from './vm-structs.js';
import { encodeWalkerFields, hasStarted, walkerFields } from './walker-layout.js';

const knownCode = new KnownCode();

class JvmLibrary implements RuntimeBinary {
  constructor(private readonly symbols: Map<string, ElfSymbol>) {}

  attach({ memory, loadBias }: RuntimeTarget): JvmProcess | undefined {
    try {
      const structs = readVmStructs(memory, (name) => {
        const symbol = this.symbols.get(name);
        if (!symbol) throw new UnknownLayout(`it does not export ${name}`);
        return loadBias + symbol.address;
      });
      if (!structs || !hasStarted(structs, memory)) return undefined;
      const layout = layoutOf(structs, memory);
      return new JvmProcess(encodeWalkerFields(walkerFields(structs, layout, memory)), layout, memory, knownCode);
    } catch (error) {
      if (!(error instanceof UnknownLayout)) throw error;
      throw new UnsupportedRuntime(
        `cannot read this JVM, as ${error.message}; for Java frames, start it with -XX:+PreserveFramePointer ` +
          'and write its perf map with `jcmd PID Compiler.perfmap`',
      );
    }
  }
}

/** OpenJDK's virtual machine, whatever program has loaded it. */
export const HOTSPOT: Runtime = {
  id: 1,
  recognize: (elf, fileName) =>
    fileName.startsWith('libjvm.so') ? new JvmLibrary(findSymbols(elf, VM_STRUCTS_SYMBOLS)) : undefined,
};
