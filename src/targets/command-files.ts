import { spawnSync } from 'node:child_process';
import { accessSync, constants, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { unlessMalformed } from '../base/errors.js';
import { ElfFile } from '../binary/elf/elf-file.js';
import { NO_RIGHTS, type Rights } from '../linux/rights.js';
import { OpenFile } from '../linux/target-files.js';

const MAX_FILES = 256;
const MAX_SHEBANG_BYTES = 256;
/** Where the loader looks last, and alone where it has no cache. */
const SYSTEM_FOLDERS = ['/usr/lib/x86_64-linux-gnu', '/usr/lib/aarch64-linux-gnu', '/usr/lib64', '/usr/lib'].flatMap(
  (folder) => [folder, folder.replace('/usr', '')],
);

const MAX_ASKING_MS = 5000;
/** Commands whose work is done by a far larger program, with the question that finds it and what follows the answer. */
const COMPILERS: [RegExp, (driver: string) => string[], string][] = [
  [/^(cargo|rustc)$/, () => ['rustc', '--print=sysroot'], '/bin/rustc'],
  [/^gcc(-\d+)?$/, (driver) => [driver, '-print-prog-name=cc1'], ''],
  [/^g\+\+(-\d+)?$/, (driver) => [driver, '-print-prog-name=cc1plus'], ''],
];

/** Commands that only set something up, and then run the program that one of their arguments names. */
const WRAPPERS =
  /^(chrt|env|ionice|nice|nohup|numactl|prlimit|runuser|setarch|setpriv|setsid|stdbuf|sudo|taskset|time|timeout|unshare)$/;

/** The wrappers that may run it as another user. */
const CHANGES_USER = /^(runuser|setpriv|sudo|unshare)$/;

export interface ExpectedProgram {
  path: string;
  /** It is absent for one that will run as we do. */
  rights?: Rights;
}

function isRunnable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The file that a shell would run for this word. */
export function findProgram(word: string): string | undefined {
  const folders = (process.env.PATH ?? '/usr/bin:/bin').split(':');
  return (word.includes('/') ? [word] : folders.map((folder) => join(folder || '.', word))).find(isRunnable);
}

/** The compiler that a command will run. On many cores, much of a build would be over before its tables were ready. */
function compilersBehind(program: string): string[] {
  return COMPILERS.filter(([name]) => name.test(basename(program))).flatMap(([, question, ending]) => {
    const [command, ...words] = question(program);
    const { stdout } = spawnSync(command, words, {
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'ignore'],
      timeout: MAX_ASKING_MS,
    });
    return [(stdout ?? '').trim() + ending].filter(isRunnable);
  });
}

/** The programs that a command will most likely run: its own first. None if there is no such command. */
export function programsOf([word, ...rest]: string[], rights?: Rights): ExpectedProgram[] {
  const program = findProgram(word);
  if (!program) return [];
  const wrapped = WRAPPERS.test(basename(program)) ? rest.findIndex((argument) => findProgram(argument)) : -1;
  if (wrapped < 0) return [program, ...(rights ? [] : compilersBehind(program))].map((path) => ({ path, rights }));
  const inner = programsOf(rest.slice(wrapped), CHANGES_USER.test(basename(program)) ? NO_RIGHTS : rights);
  return [{ path: program, rights }, ...inner];
}

/** The loader's cache ends in a table of strings, among them each library's path. */
function cachedLibraries(): string[] {
  try {
    return readFileSync('/etc/ld.so.cache', 'utf8')
      .split('\0')
      .filter((text) => text.startsWith('/'));
  } catch {
    return [];
  }
}

function withFile<T>(path: string, read: (file: OpenFile) => T): T | undefined {
  const file = OpenFile.open(path);
  try {
    return file && unlessMalformed(() => read(file));
  } finally {
    file?.close();
  }
}

/** The programs that a script's first line names: its interpreter, and what `env` would run. */
function interpretersOf(file: OpenFile): string[] | undefined {
  const line = /^#!(.*)/.exec(file.read(0, Math.min(file.size, MAX_SHEBANG_BYTES)).toString());
  if (!line) return undefined;
  const words = line[1].trim().split(/\s+/);
  return words.slice(0, words[0].endsWith('/env') ? undefined : 1).flatMap((word) => findProgram(word) ?? []);
}

/**
 * The files that a program will most likely map when it starts: itself, its loader and its libraries.
 * A miss costs little, since a file is also picked up when a sample first meets it.
 */
export function startupFilesOf(program: string, environment: NodeJS.ProcessEnv = process.env): string[] {
  const cached = cachedLibraries();
  const listIn = (variable: string) => (environment[variable] ?? '').split(/[: ]/).filter(Boolean);
  const isNative = (path: string) => withFile(path, (file) => new ElfFile(file).machine === process.arch);
  const findLibrary = (name: string, folders: string[]): string | string[] => {
    const inFolders = [...listIn('LD_LIBRARY_PATH'), ...folders].map((folder) => join(folder, name));
    const candidates = name.includes('/')
      ? [name]
      : [...inFolders, ...cached.filter((path) => path.endsWith(`/${name}`))];
    return [...candidates, ...SYSTEM_FOLDERS.map((folder) => join(folder, name))].find(isNative) ?? [];
  };
  const neededBy = (path: string, file: OpenFile): string[] => {
    const elf = new ElfFile(file);
    const folders = elf.runPaths().map((folder) => folder.replace(/\$ORIGIN|\$\{ORIGIN\}/, dirname(path)));
    const names = [elf.interpreter ?? [], elf.neededLibraries()].flat();
    // Java's launcher loads the JVM by hand, from beside its own library.
    if (path.endsWith('/libjli.so'))
      names.push(...['.', '..'].map((up) => join(dirname(path), up, 'server/libjvm.so')));
    return names.flatMap((name) => findLibrary(name, folders));
  };

  const first = [program, ...listIn('LD_PRELOAD').flatMap((name) => findLibrary(name, []))];
  const paths = new Set(first.map((path) => realpathSync(path)));
  for (const path of paths) {
    for (const next of withFile(path, (file) => interpretersOf(file) ?? neededBy(path, file)) ?? []) {
      if (paths.size < MAX_FILES) paths.add(realpathSync(next));
    }
  }
  return [...paths];
}
