// What a profile's frames show of each executable file as a whole, and so of the frames in it that say less.
import type { FrameTable } from '../profile/frame-table.js';
import type { FunctionRow } from '../profile/frames.js';

export interface Program {
  /** It was linked with its C library. */
  hasLibc?: boolean;
  isRust?: boolean;
  isGo?: boolean;
  /** Among the frames that name no executable file, some are an interpreter's. */
  hasInterpreter?: boolean;
  /** The folder of Go's standard library. It is empty if the build has trimmed its paths. */
  goRoot?: string;
  /** The package that holds the program's `main`, if it was built from a registry's copy. */
  mainPackage?: string;
}

/** The C library's functions that every thread begins with. */
export const THREAD_ENTRY =
  /^(_start(_c)?|__libc_start_(call_)?main(_impl)?|libc_start_main_stage2|start_thread|thread_start|_*clone3?)(@.*)?$/;
const RUST_ENTRY = /^std::(rt|sys|sys_common|panicking)::/;
const GO_ENTRY = /^runtime\.(goexit|main|mstart|mcall|systemstack|mallocgc)/;
const GO_RUNTIME_FILE = /^(.*\/|)runtime\/\w+\.(go|s)$/;
const INTERPRETER_ENTRY = /^(_?Py[A-Z_]|rb_|ruby_|zend_|execute_ex|node::)/;
const MAIN_FUNCTION = /^main\.|^\w+::main$/;
const REGISTRY_PACKAGE = /^.*?(@v\d[^/]*|\/registry\/src\/[^/]+\/[^/]+)\//;

function learn(program: Program, { name, file = '' }: FunctionRow): void {
  // A program has a `_start` of its own however it was linked.
  if (THREAD_ENTRY.test(name) && !name.startsWith('_start')) program.hasLibc = true;
  if (RUST_ENTRY.test(name)) program.isRust = true;
  if (GO_ENTRY.test(name)) program.isGo = true;
  if (INTERPRETER_ENTRY.test(name)) program.hasInterpreter = true;
  if (name.startsWith('runtime.')) program.goRoot ??= GO_RUNTIME_FILE.exec(file)?.[1];
  if (MAIN_FUNCTION.test(name)) program.mainPackage ??= REGISTRY_PACKAGE.exec(file)?.[0];
}

/** A table only grows, so each frame is looked at once. */
const known = new WeakMap<FrameTable, { size: number; programs: Map<string, Program> }>();

/** Gives a function that finds the program of one of the table's rows. */
export function programsIn(frames: FrameTable): (row: FunctionRow) => Program | undefined {
  const { size = 1, programs = new Map<string, Program>() } = known.get(frames) ?? {};
  const keyOf = ({ buildId, module = '' }: FunctionRow) => buildId ?? module;
  for (let id = size; id < frames.size; id++) {
    if (frames.functionOf(id) !== id || frames.kindOf(id) !== 'native') continue;
    const row = frames.rowOf(id);
    const program = programs.get(keyOf(row)) ?? {};
    programs.set(keyOf(row), program);
    learn(program, row);
  }
  known.set(frames, { size: frames.size, programs });
  return (row) => programs.get(keyOf(row));
}
