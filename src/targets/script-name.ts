import { basename } from 'node:path';

interface Interpreter {
  program: RegExp;
  /** Options whose value is the next word. */
  withValue?: RegExp;
  /** Options whose value is what runs: the next word, or the pattern's first group. */
  naming?: RegExp;
  /** Options that give the code itself, which has no name. */
  inline?: RegExp;
}

const INTERPRETERS: Interpreter[] = [
  {
    program: /^node(js)?$/,
    withValue: /^(-r|-C|--(require|import|(experimental-)?loader|conditions|env-file|title|inspect-port|watch-path))$/,
    inline: /^(-[ep]+|--(eval|print)(=.*)?)$/s,
  },
  {
    program: /^(python|pypy)[\d.]*t?$/,
    withValue: /^(-[A-Za-z]*[XW]|--check-hash-based-pycs)$/,
    naming: /^-[bBdEiIOPqsSuvx]*m(.*)$/,
    inline: /^-[bBdEiIOPqsSuvx]*c/,
  },
  {
    program: /^java$/,
    withValue: /^(-cp|-classpath|-p|--(class-path|module-path|add-(modules|opens|exports|reads)|source|patch-module))$/,
    naming: /^(?:-jar|-m|--module(?:=(.+))?)$/,
  },
  { program: /^ruby[\d.]*$/, withValue: /^-[CEIr]$/, inline: /^-[alnpw]*e/ },
  { program: /^perl[\d.]*$/, withValue: /^-I$/, inline: /^-[alnpw]*[eE]/ },
  { program: /^php[\d.]*$/, withValue: /^-[cdStz]$/, naming: /^-f$/, inline: /^-[-rBRE]$/ },
  { program: /^dotnet$/, withValue: /^--(runtimeconfig|depsfile|additionalprobingpath|roll-forward|fx-version)$/ },
  { program: /^(ba|da|z|k)?sh$/, withValue: /^[-+][a-z]*[oO]$/, inline: /^-[a-z]*[cs][a-z]*$/ },
];

/** The script, module, class or jar in an interpreter's command line, without its folder. */
export function scriptNameOf([program = '', ...words]: string[]): string | undefined {
  const interpreter = INTERPRETERS.find((each) => each.program.test(basename(program)));
  for (let at = 0; interpreter && at < words.length; at++) {
    const word = words[at];
    const named = interpreter.naming?.exec(word);
    if (named) return basename(named[1] || (words[at + 1] ?? '')) || undefined;
    if (word === '-' || interpreter.inline?.test(word)) return undefined;
    if (interpreter.withValue?.test(word)) at++;
    // Java reads more options from `@file`, and .NET has a verb.
    else if (!/^[-@]|^exec$/.test(word)) return basename(word) || undefined;
  }
  return undefined;
}
