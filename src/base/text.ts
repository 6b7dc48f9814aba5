/** Control characters, those that reorder text, lone surrogates, line separators, and the two that XML forbids. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Cs}\u2028\u2029\ufffe\uffff]/gu;

/** Makes a name from a profiled program safe for one line of a terminal, a log or XML text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, '?');
}

/** Gives the fewest characters that must be added, dropped or changed to turn one text into the other. */
export function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (from[i] === to[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[to.length];
}
