// A command line cut down to what tells it from the others of a build. Options and their values go, as they may be secret.
import { basename, dirname } from 'node:path';
import { shortPath } from '../profile/frames.js';

const [MAX_WORDS, MAX_LENGTH] = [3, 100];
const SOURCE = /\.(c|cc|cpp|cxx|C|m|mm|cu|f|f90|S|rs|go|java|kt|scala|cs|swift|zig|ts|[cm]?js|py|rb|php|pl|sh|proto)$/;
/** Their values look like sources, and are not what is compiled. */
const BEFORE_OTHER_FILE = /^-(o|M[FTQ]|dumpbase(-ext)?|include|main-file-name)$/;
const BEFORE_SUBJECT = /^(-[Cm]|-jar)$/;

function subjectsOf(name: string, words: string[]): string[] {
  const after = (option: string) => (words.includes(option) ? words[words.indexOf(option) + 1] : undefined);
  const plain = words.flatMap((word, at) => (/^-|=|:\/\/|\s/.test(word) ? [] : { word, before: words[at - 1] ?? '' }));
  const sources = plain.filter(({ word, before }) => SOURCE.test(word) && !BEFORE_OTHER_FILE.test(before));
  const [crate, output] = [after('--crate-name'), after('-o')];
  // Every crate's build script has one name.
  if (crate?.startsWith('build_script_') && sources.length > 0) return [crate, basename(dirname(sources[0].word))];
  const unit = crate ?? (name === 'compile' ? after('-p') : undefined);
  if (unit) return [unit];
  if (/^(ba|da|z)?sh$/.test(name) && after('-c'))
    return ['-c', basename(/(?<!\S)[^\s=]+(?!\S)/.exec(after('-c') ?? '')?.[0] ?? '')];
  if (sources.length > 0) return sources.map(({ word }) => shortPath(word));
  if (output && !output.includes('=')) return ['-o', basename(output)];
  return plain
    .filter(({ before }) => before[0] !== '-' || BEFORE_SUBJECT.test(before))
    .map(({ word }) => shortPath(word));
}

/** Such as `rustc serde`, `cc1 src/cart.c` or `ld -o shop`. Empty for no words. */
export function shortCommand([program = '', ...words]: string[]): string {
  const subjects = subjectsOf(basename(program), words.filter(Boolean)).filter(Boolean);
  const more = subjects.length > MAX_WORDS ? ['…'] : [];
  return [basename(program), ...subjects.slice(0, MAX_WORDS), ...more].join(' ').slice(0, MAX_LENGTH).trim();
}
