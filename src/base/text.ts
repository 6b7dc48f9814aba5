/** Control characters, those that reorder text, lone surrogates, line separators, and the two that XML forbids. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Cs}\u2028\u2029\ufffe\uffff]/gu;

/** Makes a name from a profiled program safe for one line of a terminal, a log or XML text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, '?');
}
