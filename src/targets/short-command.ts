// A command line cut down to what tells it from the others of a build. Any argument may be a secret, so one is kept
// only where its program is known, and is known to take a source file, a crate or a package there.

import { basename, dirname } from 'node:path';
import { shortPath } from '../profile/frames.js';
import { scriptNameOf } from './script-name.js';

const [MAX_WORDS, MAX_LENGTH] = [3, 100];
const SOURCE =
  /^[^-=\s][^=\s:]*\.(c|cc|cpp|cxx|C|m|mm|cu|f|f90|S|rs|go|java|kt|scala|cs|swift|zig|ts|[cm]?js|py|rb|php|pl|sh|proto|jar)$/;
const COMPILER =
  /^([\w.-]+-)?(gcc|g\+\+|cc|c\+\+|cc1|cc1plus|cc1obj|f951|gfortran|clang|clang\+\+|nvcc|rustc|javac|kotlinc|scalac|swiftc|zig|csc|protoc|compile)(-[\d.]+)?$/;
/** A compiler's options that take no value. The word after any other option may be its value. */
const LONE_OPTION =
  /^-([cSEgsvw]|[OWfmg]\S+|[DIUL]\S+|quiet|pipe|pthread|pedantic|pack|complete|shared|static|MM?D|\S*=.*)$/;
const BUILD_TOOL = /^(cargo|go|npm|pnpm|yarn|bazel|dotnet|mvn|gradle|make|ninja)$/;
const BUILD_STEP = /^(all|bench|build|check|ci|clean|clippy|compile|doc|generate|install|package|run|test|vet)$/;

function subjectsOf(program: string, words: string[]): string[] {
  const name = basename(program);
  const after = (option: string) => (words.includes(option) ? words[words.indexOf(option) + 1] : undefined);
  if (BUILD_TOOL.test(name) && BUILD_STEP.test(words[0] ?? '')) return [words[0]];
  if (!COMPILER.test(name)) {
    const script = scriptNameOf([program, ...words]) ?? '';
    return SOURCE.test(script) || script === after('-m') ? [script] : [];
  }
  const isOptionValue = (at: number) => words[at - 1]?.startsWith('-') && !LONE_OPTION.test(words[at - 1]);
  const sources = words.filter((word, at) => SOURCE.test(word) && !isOptionValue(at));
  const unit = name === 'rustc' ? after('--crate-name') : name === 'compile' ? after('-p') : undefined;
  // Every crate's build script has one name.
  if (unit?.startsWith('build_script_') && sources.length > 0) return [unit, basename(dirname(sources[0]))];
  return unit ? [unit] : sources.map(shortPath);
}

/**
 * Shortens a command line to such as `rustc serde`, `cc1 src/cart.c` or `ld`. It is empty where the program has rewritten
 * its command line.
 */
export function shortCommand([program = '', ...words]: string[]): string {
  if (/\s/.test(program)) return '';
  const subjects = subjectsOf(program, words.filter(Boolean));
  const more = subjects.length > MAX_WORDS ? ['…'] : [];
  return [basename(program), ...subjects.slice(0, MAX_WORDS), ...more].join(' ').slice(0, MAX_LENGTH).trim();
}
