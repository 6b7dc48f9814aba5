// A guess at which code is the application's own, and at how much each other frame tells.
import { grown } from '../base/typed-arrays.js';
import type { FrameTable } from '../profile/frame-table.js';
import { type FrameKind, type FunctionRow, spell, startOfUnnamed, UNKNOWN } from '../profile/frames.js';
import { PYTHON_STANDARD } from './python-library.js';

/** A stack is best summed up by the innermost of its frames that rank highest. */
export const RANK = {
  marker: 0,
  kernel: 1,
  runtime: 2,
  system: 3,
  standard: 4,
  dependency: 5,
  likelyOwn: 6,
  own: 7,
} as const;

const INTERPRETER =
  /^(lib)?(python[\d.]*[dt]?|pypy[\d.]*|java|jvm|jli|node(js)?|ruby[\d.-]*|php(-fpm|-cgi)?[\d.]*|dotnet|coreclr|clrjit|perl[\d.]*)(\.so.*|@\w+)?$/;
const SHARED_LIBRARY = /\.(so(\.[\w.-]+)?|node)(@\w+)?$|^\[vdso\]$/;
const SYSTEM_FOLDER =
  /^\/(usr\/)?lib(64)?\/|\/(lib-dynload|jvm|jdk[^/]*|jre|conda[^/]*|mamba[^/]*|envs\/[^/]+\/lib|\.rustup|nix\/store)\//;
const PACKAGE_FOLDER =
  /\/(site-packages|dist-packages|node_modules|vendor|gems|third[_-]?party|_deps|\.cargo\/(registry|git)|pkg\/mod)\/|@v\d+\.\d+/;
const WELL_KNOWN_LIBRARY =
  /^(ld-|\[vdso\]|lib(c|m|dl|rt|z|pthread|gcc_s|gomp|stdc\+\+|c\+\+(abi)?|std|ssl|crypto|lzma|bz2|zstd|uv|sqlite3|\w\wmalloc\w*)[.-])/;
/** Of the standard libraries of C, C++ and Rust, compiled into a program. */
const STANDARD_SOURCE =
  /^\/(usr\/(lib\/gcc|include)|rustc)\/|\/include\/c\+\+\/|^library\/(core|std|alloc)\/|\/rustlib\/|\/sysdeps\//;
const STANDARD_NAME =
  /^(_start$|__|_(dl|IO|int|Unwind|rjem|cgo)_|x_cgo_|crosscall|(operator (new|delete))|<*[&*]?(mut )?(std|core|alloc|hashbrown|__gnu_cxx)::|<.* as (std|core|alloc)::[^>]*>::(call|next|fold))|@plt$/;
const GO_STANDARD =
  /^(type:|go:|(runtime|syscall|internal|sync|os|io|net|time|fmt|log|math|sort|slices|maps|iter|bytes|bufio|strings|strconv|unicode|reflect|regexp|errors|context|container|compress|crypto|database|encoding|hash|html|text|mime|path|vendor)[./][\w(*])/;
const GO_SYSTEM_CALL = /^(syscall\.|internal\/(runtime\/syscall|poll)[./])/;
/** For frames that are only text, and so have no file to go by. */
const RUNTIME_NAME =
  /^(_?Py|py(main|run)_|run_(mod|eval)|(method|slot|cfunction|builtin|gen|list|dict|long|unicode)_\w+$|Java(Main|Calls)|JVM_|jni_|Builtins_|(v8|node)::|(rb|vm|zend|php|uv)_|ZEND_|execute_ex)/;
const LIBRARY_NAME =
  /^(main\.cold$|clone3?$|start_thread|syscall$|(m|c|re)alloc$|free$|(mem|str|wcs)[a-z]{2,6}(_\w+)?$|(p?read|p?write|open|close|send|recv|accept|connect|wait|select|p?poll|epoll_\w+|[un]?(ano)?sleep|f(data)?sync|mmap|munmap|qsort|msort_with_tmp|[a-z]{0,3}(printf|scanf)|sin|cos|tan|exp|log|pow)(v|to|from|msg|pid|at|_r|4|64|\.part\.\d)?$|(pthread|clock|futex|sem|lll|SSL|EVP|lzma|ZSTD|sqlite3|BZ2)_|(de|in)flate|longest_match|fill_window|(crc|adler)32)/;

/** By a frame's file, or for Java and .NET by its name. */
const IN_LANGUAGE: Partial<Record<FrameKind, { standard: RegExp; dependency: RegExp }>> = {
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
  javascript: { standard: /^(node:|$)/, dependency: PACKAGE_FOLDER },
  ruby: { standard: /^(<internal:|$)|\/lib\/ruby\//, dependency: PACKAGE_FOLDER },
  php: { standard: /^$/, dependency: /\/vendor\/|^\/usr\/share\/php\// },
};

const labelOf = ({ name, module }: FunctionRow) => (module ?? startOfUnnamed(name)?.label ?? '').replace(/^.*\//, '');

/** Native code of an interpreter or a virtual machine. */
export function isRuntimeCode(row: FunctionRow): boolean {
  if (row.kind !== 'native' && row.kind !== 'unnamed') return false;
  return row.isRuntime || INTERPRETER.test(labelOf(row)) || (!row.module && RUNTIME_NAME.test(row.name));
}

function rankOfNative(row: FunctionRow): number {
  const { kind, name, file = '', module } = row;
  const label = labelOf(row);
  if (name === UNKNOWN || isRuntimeCode(row)) return RANK.runtime;
  const library = kind === 'unnamed' ? RANK.runtime : RANK.system;
  if (PACKAGE_FOLDER.test(module ?? '')) return kind === 'unnamed' ? library : RANK.standard;
  if (WELL_KNOWN_LIBRARY.test(label) || (SHARED_LIBRARY.test(label) && SYSTEM_FOLDER.test(module ?? '/lib/')))
    return library;
  if (PACKAGE_FOLDER.test(file)) return RANK.dependency;
  if (GO_SYSTEM_CALL.test(name)) return RANK.runtime;
  if (STANDARD_SOURCE.test(file) || STANDARD_NAME.test(name) || GO_STANDARD.test(name)) return RANK.system;
  // A static program has its C library in it, without debug information.
  return !file && LIBRARY_NAME.test(name) ? RANK.system : RANK.own;
}

function guess(row: FunctionRow): number {
  const { kind, name, file = '' } = row;
  if (kind === 'owner' || kind === 'marker') return RANK.marker;
  if (kind === 'kernel') return RANK.kernel;
  // A perf map names JavaScript as `name file:line`, and Java as we do.
  if (kind === 'jit' && / node:|^(Builtin|Bytecode|Stub|RegExp|Interpreter)/.test(name)) return RANK.standard;
  if (kind === 'jit' && PACKAGE_FOLDER.test(name)) return RANK.dependency;
  const rules = IN_LANGUAGE[kind === 'jit' ? 'java' : kind];
  if (!rules) return rankOfNative(row);
  const subject = kind === 'java' || kind === 'jit' || kind === 'dotnet' ? name : file;
  return rules.dependency.test(subject) ? RANK.dependency : rules.standard.test(subject) ? RANK.standard : RANK.own;
}

/** The views of one query share their rows. */
const guesses = new WeakMap<FunctionRow, number>();

export function guessedRank(row: FunctionRow): number {
  const rank = guesses.get(row) ?? guess(row);
  guesses.set(row, rank);
  return rank;
}

/** Folded text has no modules, so it cannot tell an interpreter's C from a program's. A language's frame is surer. */
function rankInStack(row: FunctionRow): number {
  const rank = guessedRank(row);
  return rank === RANK.own && row.kind === 'native' && !row.module ? RANK.likelyOwn : rank;
}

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

/** By frame id, going on from those `known`. With patterns, what they match is own, and nothing else is. */
export function ranksOf(
  frames: FrameTable,
  ownPatterns: string[] = [],
  known: Uint8Array = new Uint8Array(1),
): Uint8Array {
  const isOwn = ownMatcher(ownPatterns);
  const ranks = grown(known, frames.size);
  for (let id = known.length; id < ranks.length; id++) {
    const row = frames.rowOf(id);
    const rank = frames.functionOf(id) === id ? rankInStack(row) : ranks[frames.functionOf(id)];
    const isOverridden = ownPatterns.length > 0 && frames.functionOf(id) === id && rank !== RANK.marker;
    ranks[id] = isOverridden ? (isOwn(row) ? RANK.own : Math.min(rank, RANK.dependency)) : rank;
  }
  return ranks;
}
