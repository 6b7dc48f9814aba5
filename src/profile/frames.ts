// What a frame is, and how it is spelled.
import { printable } from '../base/text.js';

export const LOST = '[lost]';
export const TRUNCATED = '[truncated]';
export const RUNQUEUE = '[runqueue]';
export const RUNNING = '[running]';
/** What a thread may wait for, beside a CPU. */
export const WAIT = {
  lock: '[lock]',
  network: '[network]',
  disk: '[disk]',
  sleep: '[sleep]',
  other: '[waiting]',
} as const;
/** Each stack of wall time ends in one of these. */
export const THREAD_STATES: readonly string[] = [RUNNING, RUNQUEUE, ...Object.values(WAIT)];
/** The waker of a wait that its own timer has ended. */
export const TIMER = '[timer]';
export const WOKEN_BY = '[woken by]';
/** Functions may be inlined here, but the compiler has not said which. */
export const MAYBE_INLINED = '[maybe inlined]';
/** These two stand for the objects and the classes that a JVM has kept, whoever made them. */
export const JVM_HEAP = '[JVM heap after collection]';
export const JVM_CLASSES = '[JVM class metadata]';
/** Code in no file and in no perf map. */
export const UNKNOWN = '[unknown]';

/** Each kind's suffix. An owner is a Pod, container, process or thread; `jit` is a name from a perf map. */
export const SUFFIXES = {
  owner: '',
  marker: '',
  native: '',
  unnamed: '',
  kernel: '_[k]',
  java: '_[j]',
  jit: '_[j]',
  python: '_[p]',
  javascript: '_[js]',
  ruby: '_[rb]',
  php: '_[php]',
  dotnet: '_[net]',
} as const;
export type FrameKind = keyof typeof SUFFIXES;
export const FRAME_KINDS = Object.keys(SUFFIXES) as FrameKind[];

/** The functions of these kinds have names that are not unique without their file. */
const SPELLED_WITH_FILE: FrameKind[] = ['python', 'javascript', 'ruby', 'php'];
/** Where a language keeps importable code. What follows is the module's own path. */
const LIBRARY_FOLDER =
  /^.*\/(?:site-packages|dist-packages|lib(?:64)?\/python3[\d.]*t?|node_modules|vendor|gems|lib\/ruby\/[\d.]+)\//;
const MAX_NAME_LENGTH = 1024;

/** What the frames of one function have in common. Each of them adds a line and an address, where those are known. */
export interface FunctionRow {
  kind: FrameKind;
  /** For unnamed code, the file's label and where the function starts. */
  name: string;
  /** The path of the source file. */
  file?: string;
  /** The line on which the function is declared. Go's compiler counts the lines of calls from it. */
  startLine?: number;
  /** The executable file, by its path in the process's root. */
  module?: string;
  buildId?: string;
  isInlined?: boolean;
  /** It is a language runtime's own native code. */
  isRuntime?: boolean;
}

/** What the functions of one file have in common. */
export type OriginRow = Omit<FunctionRow, 'name' | 'startLine'>;

export const isLanguage = (kind: FrameKind): boolean => SUFFIXES[kind] !== '' && kind !== 'kernel';

/** Turns a name from a profiled program into one frame of folded text. */
export function frameName(name: string): string {
  const bounded = name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH - 1)}…` : name;
  return printable(bounded).replaceAll(';', ':');
}

/** A module's path within its library, or else the file and its folder. */
export function shortPath(path: string): string {
  if (path.startsWith('node:')) return path;
  const inLibrary = path.replace(LIBRARY_FOLDER, '');
  return inLibrary === path ? path.split('/').filter(Boolean).slice(-2).join('/') : inLibrary;
}

/** Gives a frame's text. That has a line if one is given and the file is known. */
export function spell({ kind, name, file }: FunctionRow, line = 0): string {
  const showsFile = file && kind !== 'dotnet' && (line > 0 || SPELLED_WITH_FILE.includes(kind));
  return frameName(showsFile ? `${name} (${shortPath(file)}${line > 0 ? `:${line}` : ''})` : name) + SUFFIXES[kind];
}

/** Undoes `spell`, for a function of this kind and file. That fails only if the name had to be changed. */
export function nameIn(text: string, { kind, file }: OriginRow): string {
  const name = text.slice(0, text.length - SUFFIXES[kind].length);
  return file && SPELLED_WITH_FILE.includes(kind) ? name.slice(0, name.lastIndexOf(' (')) : name;
}

const MARKER =
  /^\[(lost|truncated|maybe inlined|running|runqueue|lock|sleep|waiting|woken by|timer|disk|network|interrupt|another process|[\w ]+ pools|new \S+|JVM [\w ]+|await \w+|(chan|select|sync\.|GC |IO wait|semacquire)[\w .()]*)\]$/;
const KIND_BY_SUFFIX = new Map(Object.entries(SUFFIXES).map(([kind, suffix]) => [suffix as string, kind as FrameKind]));

/** Gives as much of a row as a frame's text says. Folded text and version 1 of the store have nothing else. */
export function rowOfText(text: string): FunctionRow {
  const suffix = text.endsWith(']') ? text.slice(text.lastIndexOf('_[')) : '';
  const kind = suffix === '' ? undefined : KIND_BY_SUFFIX.get(suffix);
  if (kind) {
    const name = text.slice(0, -suffix.length);
    const fileAt = SPELLED_WITH_FILE.includes(kind) && name.endsWith(')') ? name.lastIndexOf(' (') : -1;
    return fileAt > 0 ? { kind, name: name.slice(0, fileAt), file: name.slice(fileAt + 2, -1) } : { kind, name };
  }
  if (text === UNKNOWN || startOfUnnamed(text)) return { kind: 'unnamed', name: text };
  if (text[0] !== '[') return { kind: 'native', name: text };
  if (MARKER.test(text)) return { kind: 'marker', name: text };
  return { kind: /^\[(Pod|Con|Thread|Process|Service|\d+)\]/.test(text) ? 'owner' : 'native', name: text };
}

export const unnamedName = (label: string, start: number): string => `${label}+0x${start.toString(16)}`;

/** Undoes `unnamedName`. */
export function startOfUnnamed(name: string): { label: string; address: number } | undefined {
  const at = name.lastIndexOf('+0x');
  const digits = at < 0 ? '' : name.slice(at + 3);
  return /^[0-9a-f]+$/.test(digits) ? { label: name.slice(0, at), address: Number.parseInt(digits, 16) } : undefined;
}

export const serviceFrame = (service: string): string => frameName(`[Service]${service}`);

export function threadFrame(name: string): string {
  return frameName(`[Thread]${name}`);
}

/** The service of our own processes outside a unit or a container, and under the shipped ones. */
export const OWN_SERVICE = 'stackprobe';

/** Who a process is. `service` is what Pyroscope and the viewer group by. */
export interface ProcessLabels {
  pid: number;
  comm: string;
  service: string;
  namespace?: string;
  pod?: string;
  container?: string;
}

/** The frames that every stack of the process starts with. */
export function processFrames({ pod, container, pid, comm }: ProcessLabels): string[] {
  const frames = [pod && `[Pod]${pod}`, container && `[Con]${container}`, `[${pid}]${comm}`];
  return frames.flatMap((frame) => (frame ? [frameName(frame)] : []));
}
