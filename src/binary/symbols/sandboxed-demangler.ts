import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createContext, Script } from 'node:vm';

// The package is the rustc-demangle and cpp_demangle crates as WebAssembly. Its own loader needs a bundler.
const MODULE_FILE = 'gecko-profiler-demangle/index_bg.wasm';
const TIMEOUT_MS = 100;
/** A name also times out when the machine is busy, so it is tried again until it has had this much of a CPU. */
const MAX_CPU_MICROSECONDS = 200_000;
const MAX_TRIES = 32;
const MAX_MEMORY_BYTES = 8 << 20;
const MAX_RESULT_BYTES = 64 << 10;

interface Exports {
  memory: { buffer: ArrayBuffer };
  demangle_any(pointer: number, length: number): [pointer: number, length: number];
  __wbindgen_malloc(length: number, alignment: number): number;
  __wbindgen_free(pointer: number, length: number, alignment: number): void;
}

/** Node's types leave WebAssembly to those of the DOM. */
declare const WebAssembly: {
  Module: new (bytes: Buffer) => object;
  Instance: new (module: object, imports: object) => { exports: Exports };
};

let code: Buffer | undefined;
let compiled: object | undefined;
let instance: Exports | undefined;
let timed: { script: Script; context: { run?: () => string | undefined } } | undefined;

/** Reads the sandbox's code. A process calls this before it loses the right to read our own files. */
export function loadSandbox(): Buffer {
  code ??= readFileSync(createRequire(import.meta.url).resolve(MODULE_FILE));
  return code;
}

function instantiate(): Exports {
  compiled ??= new WebAssembly.Module(loadSandbox());
  return new WebAssembly.Instance(compiled, { './index_bg.js': { __wbindgen_init_externref_table() {} } }).exports;
}

function call(wasm: Exports, name: string): string | undefined {
  const length = Buffer.byteLength(name);
  const pointer = wasm.__wbindgen_malloc(length, 1);
  Buffer.from(wasm.memory.buffer, pointer, length).write(name);
  const [result, resultLength] = wasm.demangle_any(pointer, length);
  const text =
    resultLength > MAX_RESULT_BYTES ? name : Buffer.from(wasm.memory.buffer, result, resultLength).toString();
  wasm.__wbindgen_free(result, resultLength, 1);
  // A name that it cannot read comes back, perhaps without its underscore.
  return text === name || `_${text}` === name ? undefined : text;
}

/** Throws when it runs out of time or memory, and then leaves no instance behind. */
function callWithinLimits(name: string): string | undefined {
  const wasm = instance ?? instantiate();
  instance = undefined;
  timed ??= { script: new Script('run()'), context: createContext({}) };
  timed.context.run = () => call(wasm, name);
  try {
    const text: string | undefined = timed.script.runInContext(timed.context, { timeout: TIMEOUT_MS });
    if (wasm.memory.buffer.byteLength > MAX_MEMORY_BYTES) throw new RangeError('the name needs too much memory');
    instance = wasm;
    return text;
  } finally {
    timed.context.run = undefined;
  }
}

/** Demangles Rust or C++ where it can be stopped, and where its memory can be thrown away. */
export function demangleInSandbox(name: string): string | undefined {
  instance ??= instantiate();
  const before = process.cpuUsage();
  for (let tries = 0; tries < MAX_TRIES && process.cpuUsage(before).user < MAX_CPU_MICROSECONDS; tries++) {
    try {
      return callWithinLimits(name);
    } catch (error) {
      if (Reflect.get(Object(error), 'code') !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') break;
    }
  }
  return undefined;
}
