// Which code is the application's own, and how much each other frame tells. A frame is judged by the file that its code
// came from and by its source's path. Its name counts only where it has neither.
import { grown } from '../base/typed-arrays.js';
import type { FrameTable } from '../profile/frame-table.js';
import { type FrameKind, type FunctionRow, spell, UNKNOWN } from '../profile/frames.js';
import { type Program, programsIn, THREAD_ENTRY } from './programs.js';
import { activityOf, fileLabelOf, GO_RUNTIME, isRuntimeWork, OTHER_RUNTIME, runtimeOf } from './runtime-work.js';
import { C_STANDARD, GO_STANDARD, PYTHON_STANDARD } from './standard-libraries.js';

/** A stack is best summed up by the innermost of its frames that rank highest. */
export const RANK = {
  marker: 0,
  /** It is where the kernel begins, in a file that does not mark the kernel's frames. */
  kernelEntry: 1,
  kernel: 2,
  threadEntry: 3,
  unnamed: 4,
  /** The C library, and what is like it in other languages. */
  system: 5,
  library: 6,
  runtime: 7,
  /** A runtime's function that shows what it is doing, such as compiling. */
  activity: 8,
  /** A function of the language that is written in C, and so has no source file. */
  builtIn: 9,
  standard: 10,
  dependency: 11,
  likelyOwn: 12,
  own: 13,
} as const;

const SHARED_LIBRARY = /\.(so(\.[\w.-]+)?|node)(@\w+)?$|^\[vdso\]$/;
const SYSTEM_FOLDER =
  /^\/(usr\/)?lib(64)?\/|\/(lib-dynload|jvm|jdk[^/]*|jre|conda[^/]*|mamba[^/]*|envs\/[^/]+\/lib|\.rustup|nix\/store)\//;
const PACKAGE_FOLDER =
  /\/(site-packages|dist-packages|node_modules|vendor|gems|third[_-]?party|_deps|\.?cargo\/(registry|git)|pkg\/mod)\/|@v\d+\.\d+/;
const C_LIBRARY = /^(ld-|\[vdso\]|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|std|\w\wmalloc\w*)[.-])/;
const WELL_KNOWN_LIBRARY = /^lib(z|gomp|ssl|crypto|lzma|bz2|zstd|uv|sqlite3)[.-]/;
/** These source paths are the standard libraries of C, C++ and Rust, where they are compiled into a program. */
const STANDARD_SOURCE =
  /^\/(usr\/(lib\/gcc|include)|rustc|rust\/deps)\/|\/include\/c\+\+\/|(^|\/)library\/(core|std|alloc)\/|\/rustlib\/|\/sysdeps\//;
/** The languages keep these names for their own implementations. */
const RESERVED_NAME =
  /^(__|_(dl|IO|int|Unwind|rjem|cgo)_|x_cgo_|crosscall|(operator (new|delete))|<*[&*]?(mut )?std::)|@plt$/;
const RUST_STANDARD = /^(<*[&*]?(mut )?(core|alloc|hashbrown)::|<.* as (std|core|alloc)::[^>]*>::(call|next|fold))/;
const GO_PACKAGE = /^((?:[\w.~-]+\/)*[\w-]+)\.[\w(]/;
const GO_SYSTEM_CALL = /^(syscall|internal\/(runtime\/syscall|poll|syscall))(\/|$)/;
/** An interpreter's C has these names too, but so may any program. */
const MAYBE_INTERPRETER = /^(run_(mod|eval)|(method|slot|cfunction|builtin|gen|list|dict|long|unicode)_\w+$|(vm|uv)_)/;
const KERNEL_ENTRY =
  /^(entry_SYSCALL|do_syscall_64|system_call|asm_(exc_|sysvec_|common_interrupt)|(async_)?page_fault$|apic_timer_interrupt|ret_from_fork|el0(t_64)?_(sync|svc|irq))/;
/** How py-spy and rbspy write a frame. */
const WITH_SOURCE_FILE: [FrameKind, RegExp][] = [
  ['python', /^(.*) \(([^()]*\.py|<[^()]*>)(?::\d+)?\)$/],
  ['ruby', /^(.*) - (.*\.rb|(?<=\[c function\] - )\(?unknown\)?)(?::\d+)?$/],
];

/** Code that a library or a compiler makes up, in the name of whoever uses it. */
const GENERATED_CLASS = /\$\$(Lambda|SpringCGLIB|EnhancerBy|FastClassBy)|\$(Proxy|HibernateProxy|ByteBuddy)\b/;
const GENERATED_FILE =
  /^(<(?!stdin>|frozen |internal:|ipython-input).*>|\(eval.*\)|\[eval\].*|evalmachine\..*)$|eval\(\)'d code$/;
/** The script that a package manager writes into `bin` does nothing but call a package. */
const LAUNCHER = { file: /(^|\/)(s?bin|exe)\/[^/]*(?<!\.py|\.rb)$/, name: /^<(module|main|top \(required\))>$/ };

/** These are tested against a frame's file, or for Java and .NET against its name. */
const IN_LANGUAGE: Partial<Record<FrameKind, { standard?: RegExp; dependency: RegExp }>> = {
  java: {
    standard: /^(javax?|jdk|sun|com\.sun|kotlinx?|scala|groovy|clojure)\./,
    dependency:
      /^(jakarta|reactor|okhttp3|okio|akka|feign|lombok|ch\.qos|org\.(apache|springframework|eclipse|hibernate|jboss|slf4j|junit|postgresql|mongodb|yaml|bouncycastle|xnio)|io\.(netty|grpc|vertx|undertow|quarkus|micronaut|micrometer|reactivex|opentelemetry|lettuce)|com\.(google|fasterxml|zaxxer|mysql|amazonaws)|software\.amazon|redis\.clients)\./,
  },
  dotnet: {
    standard: /^(System|Microsoft|Internal|Interop)\b|^\[|^\(dynamic\)\.(IL_STUB|InvokeStub)/,
    dependency: /^(Newtonsoft|Npgsql|Serilog|Dapper|StackExchange|Grpc|Google|Amazon)\./,
  },
  python: {
    standard: PYTHON_STANDARD,
    dependency: PACKAGE_FOLDER,
  },
  javascript: { standard: /^node:/, dependency: PACKAGE_FOLDER },
  ruby: { standard: /^<internal:|\/lib\/ruby\//, dependency: PACKAGE_FOLDER },
  php: { dependency: /\/vendor\/|^\/usr\/share\/php\// },
};

/** Native code of an interpreter or a virtual machine. */
export function isRuntimeCode(row: FunctionRow, program?: Program): boolean {
  if (row.kind !== 'native' && row.kind !== 'unnamed') return false;
  const mayBe = !row.module && (!program || program.hasInterpreter) && MAYBE_INTERPRETER.test(row.name);
  return row.isRuntime || mayBe || runtimeOf(row) !== undefined;
}

/** The package of Go's standard library that a function is in, if it is in one. */
function goStandardPackageOf({ name, file = '' }: FunctionRow, program?: Program): string | undefined {
  const { goRoot = '', isGo = !program || file.endsWith('.go') } = program ?? {};
  const folder = file.slice(goRoot.length, file.lastIndexOf('/'));
  if (goRoot && file) return file.startsWith(goRoot) ? folder : undefined;
  const path = /^[^/<].*\/.*\.(go|s)$/.test(file) ? folder : GO_PACKAGE.exec(name)?.[1];
  return isGo && path && GO_STANDARD.test(path) ? path : undefined;
}

/** Ranks a function in a program's own executable file, which also holds the libraries that were linked into it. */
function rankInProgram(row: FunctionRow, program?: Program): number {
  const { name, file = '', module } = row;
  const goPackage = goStandardPackageOf(row, program);
  if (goPackage && GO_SYSTEM_CALL.test(goPackage)) return RANK.system;
  if (goPackage && /^(runtime|internal\/runtime\/.*)$/.test(goPackage))
    return activityOf(row) ? RANK.activity : RANK.runtime;
  if (goPackage) return RANK.standard;
  if (file === '<autogenerated>' || /^(type|go):[\w.*]/.test(name)) return RANK.system;
  if (STANDARD_SOURCE.test(file) || RESERVED_NAME.test(name)) return RANK.system;
  if (PACKAGE_FOLDER.test(file))
    return program?.mainPackage && file.startsWith(program.mainPackage) ? RANK.own : RANK.dependency;
  if (file) return RANK.own;
  const { hasLibc = !program || !module, isRust = !program } = program ?? {};
  return (hasLibc && C_STANDARD.test(name)) || (isRust && RUST_STANDARD.test(name)) ? RANK.system : RANK.own;
}

function rankOfNative(row: FunctionRow, program?: Program): number {
  const { kind, name, module } = row;
  const label = fileLabelOf(row);
  if (name === UNKNOWN) return RANK.unnamed;
  if (THREAD_ENTRY.test(name)) return RANK.threadEntry;
  if (isRuntimeWork(name)) return RANK.activity;
  if (!module && KERNEL_ENTRY.test(name)) return RANK.kernelEntry;
  if (!module && !name.startsWith('runtime.') && activityOf(row)) return RANK.activity;
  if (isRuntimeCode(row, program)) return activityOf(row) ? RANK.activity : RANK.runtime;
  if (C_LIBRARY.test(label)) return kind === 'unnamed' ? RANK.unnamed : RANK.system;
  if (SHARED_LIBRARY.test(label) && PACKAGE_FOLDER.test(module ?? ''))
    return kind === 'unnamed' ? RANK.library : RANK.standard;
  if (WELL_KNOWN_LIBRARY.test(label) || (SHARED_LIBRARY.test(label) && SYSTEM_FOLDER.test(module ?? '/lib/')))
    return RANK.library;
  return rankInProgram(row, program);
}

/** Other tools' files mark no language, but each tool has its way of writing a frame. */
function inItsLanguage(row: FunctionRow): FunctionRow {
  if (row.kind !== 'native' || row.module) return row;
  if (row.file) return row.file.endsWith('.py') ? { ...row, kind: 'python' } : row;
  for (const [kind, pattern] of row.name.includes(' ') ? WITH_SOURCE_FILE : []) {
    const [, name, file] = pattern.exec(row.name) ?? [];
    if (name) return { kind, name, file: /^\(?unknown/.test(file) ? '' : file };
  }
  if (!/^([a-z_]\w*[/.])+[A-Z][\w$]*([/.]0x\w+)?\.[\w$<>]+(_\[[i01]\])?$/.test(row.name)) return row;
  const java: FunctionRow = { kind: 'java', name: row.name.replaceAll('/', '.') };
  // Go's names look much the same.
  return rankOf(java) !== RANK.own ? java : row;
}

/** Without its program, a frame that has no source file is judged by its name alone. */
export const rankOf = (row: FunctionRow, program?: Program): number => rankInLanguage(inItsLanguage(row), program);

function rankInLanguage(row: FunctionRow, program?: Program): number {
  const { kind, name, file = '' } = row;
  if (kind === 'owner' || kind === 'marker') return RANK.marker;
  if (kind === 'kernel') return RANK.kernel;
  // A perf map names JavaScript as `name file:line`, and Java as we do.
  if (kind === 'jit' && / node:|^(Builtin|Bytecode|Stub|RegExp|Interpreter)/.test(name)) return RANK.standard;
  if (kind === 'jit' && PACKAGE_FOLDER.test(name)) return RANK.dependency;
  const rules = IN_LANGUAGE[kind === 'jit' ? 'java' : kind];
  if (!rules) return rankOfNative(row, program);
  const subject = kind === 'java' || kind === 'jit' || kind === 'dotnet' ? name : file;
  if (subject === '') return RANK.builtIn;
  if (LAUNCHER.file.test(file) && LAUNCHER.name.test(name)) return RANK.standard;
  if (subject === name && GENERATED_CLASS.test(name)) return RANK.standard;
  if (rules.dependency.test(subject) || GENERATED_FILE.test(file)) return RANK.dependency;
  return rules.standard?.test(subject) ? RANK.standard : RANK.own;
}

/** Folded text has no modules, so it cannot tell an interpreter's C from a program's. A language's frame is surer. */
function rankInStack(row: FunctionRow, program?: Program): number {
  const inLanguage = inItsLanguage(row);
  const rank = rankInLanguage(inLanguage, program);
  return rank === RANK.own && !row.module && inLanguage.kind === 'native' ? RANK.likelyOwn : rank;
}

/** What to call a stack that is charged to a frame of this rank, if that is not the frame's own name. */
export function workOf(row: FunctionRow, rank: number): string | undefined {
  if (rank !== RANK.runtime && rank !== RANK.activity) return undefined;
  if (isRuntimeWork(row.name)) return row.name;
  return activityOf(row) ?? runtimeOf(row) ?? (isRuntimeCode(row) ? OTHER_RUNTIME : GO_RUNTIME);
}

/** The name of the function or the work that a stack is charged to. */
export const chargedName = (frames: FrameTable, id: number, ranks: Uint8Array): string =>
  workOf(frames.rowOf(id), ranks[id]) ?? frames.textOf(id);

/** `*` stands for anything. A pattern may be any part of a function's name, its source file or its executable file. */
function ownMatcher(patterns: string[]): (row: FunctionRow) => boolean {
  const holdsInOrder = (text: string, parts: string[]) =>
    parts.reduce(
      (from, part) => (from < 0 || !text.includes(part, from) ? -1 : text.indexOf(part, from) + part.length),
      0,
    ) >= 0;
  const parted = patterns.map((pattern) => pattern.trim().split('*'));
  return (row) =>
    [spell(row), row.file, row.module].some((text) => text && parted.some((parts) => holdsInOrder(text, parts)));
}

/**
 * Gives the ranks by frame id, and takes over those that are `known`. With patterns, what they match is own, and nothing
 * else is.
 */
export function ranksOf(
  frames: FrameTable,
  ownPatterns: string[] = [],
  known: Uint8Array = new Uint8Array(1),
): Uint8Array {
  const isOwn = ownMatcher(ownPatterns);
  const programOf = programsIn(frames);
  const ranks = grown(known, frames.size);
  for (let id = known.length; id < ranks.length; id++) {
    if (frames.functionOf(id) !== id) {
      ranks[id] = ranks[frames.functionOf(id)];
      continue;
    }
    const row = frames.rowOf(id);
    const rank = rankInStack(row, programOf(row));
    const isOverridden = ownPatterns.length > 0 && rank !== RANK.marker;
    ranks[id] = isOverridden ? (isOwn(row) ? RANK.own : Math.min(rank, RANK.dependency)) : rank;
  }
  return ranks;
}
