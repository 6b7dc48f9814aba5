/** Control characters, lone surrogates, line separators, and the two code points that XML forbids. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u2028\u2029\ufffe\uffff]/gu;

/** Makes a name from a profiled program safe for one line of a terminal, a log or XML text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, '?');
}
