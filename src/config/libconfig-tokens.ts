import { UsageError } from '../base/errors.js';

export interface Place {
  file: string;
  line: number;
}

/** An integer is a bigint only when a number cannot hold it exactly. */
export type Scalar = boolean | number | bigint | string;

export type Token = { place: Place } & (
  | { type: 'name' | 'mark' | 'include'; text: string }
  | { type: 'string'; text: string }
  | { type: 'boolean' | 'integer' | 'float'; text: string; value: Scalar }
  | { type: 'end'; text: '' }
);

export function errorAt({ file, line }: Place, message: string): UsageError {
  return new UsageError(`${file}:${line}: ${message}`);
}

const BLANK = /\s+|(?:#|\/\/)[^\n]*/y;
const NAME = /[A-Za-z*][-A-Za-z0-9_*]*/y;
const INCLUDE = /@include[ \t]*(?=")/y;
const FLOAT = /[-+]?(?:(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+)/iy;
const INTEGER = /(?:0[xX][\da-fA-F]+|0[bB][01]+|0[oOqQ][0-7]+|[-+]?\d+)L{0,2}/y;
const NUMBER_TAIL = /[\w.]+/y;
const MARKS = '=:;,{}()[]';
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
/** 64 binary digits with a prefix and a suffix, and room for padding zeros. */
const MAX_INTEGER_LENGTH = 128;

/** An unknown escape keeps its backslash, as in libconfig, so that a regular expression can say `\d`. */
function unescaped(body: string): string {
  return body.replace(/(?:\\[xX][\da-fA-F]{2})+|\\([abfnrtv\\"])/g, (bytes, letter?: string) =>
    letter ? (ESCAPES[letter] ?? letter) : Buffer.from(bytes.replace(/\\x/gi, ''), 'hex').toString(),
  );
}

function integerOf(text: string, place: Place): number | bigint {
  const digits = text.replace(/L+$/, '').replace(/^0q/i, '0o');
  const value = digits.length > MAX_INTEGER_LENGTH ? 2n ** 64n : BigInt(digits);
  const signed = /^0[xbo]/i.test(digits) && value < 2n ** 64n ? BigInt.asIntN(64, value) : value;
  if (signed !== BigInt.asIntN(64, signed)) throw errorAt(place, 'this number does not fit in 64 bits');
  return Number.isSafeInteger(Number(signed)) ? Number(signed) : signed;
}

function strayCharacter(character: string): string {
  if (/['\u2018\u2019\u201c-\u201e]/.test(character))
    return `unexpected ${character}; put strings in straight double quotes (")`;
  const code = character.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0');
  return `unexpected character ${character} (U+${code}); text needs double quotes, and a comment starts with #`;
}

/** Splits one file's text into tokens, the last of type `end`. */
export function tokenize(source: string, file: string): Token[] {
  const text = source.replace(/\r\n?/g, '\n');
  const tokens: Token[] = [];
  let at = 0;
  let place: Place = { file, line: 1 };

  function advanceTo(end: number): void {
    let { line } = place;
    for (; at < end; at++) if (text[at] === '\n') line++;
    if (line !== place.line) place = { file, line };
  }

  function take(pattern: RegExp): string | undefined {
    pattern.lastIndex = at;
    const found = pattern.exec(text)?.[0];
    if (found) advanceTo(at + found.length);
    return found;
  }

  function takeString(): string {
    let end = at + 1;
    while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
    if (end >= text.length) throw errorAt(place, 'this string has no closing quote');
    const body = text.slice(at + 1, end);
    if (body.includes('\ufffd')) throw errorAt(place, 'this string is not valid UTF-8; save the file as UTF-8');
    advanceTo(end + 1);
    return unescaped(body);
  }

  function takeToken(): Token {
    const start = place;
    if (text[at] === '"') return { type: 'string', text: takeString(), place: start };
    if (take(INCLUDE)) return { type: 'include', text: takeString(), place: start };
    if (MARKS.includes(text[at])) return { type: 'mark', text: text[at++], place };
    const name = take(NAME);
    if (name && /^(true|false)$/i.test(name)) return { type: 'boolean', text: name, value: name.length === 4, place };
    if (name) return { type: 'name', text: name, place };
    const float = take(FLOAT);
    const number = float ?? take(INTEGER);
    if (!number) throw errorAt(place, strayCharacter(text[at]));
    if (take(NUMBER_TAIL)) throw errorAt(place, 'this is not a number; drop the unit, or quote text');
    if (float) return { type: 'float', text: float, value: Number(float), place };
    return { type: 'integer', text: number, value: integerOf(number, place), place };
  }

  while (at < text.length) {
    if (take(BLANK)) continue;
    if (text.startsWith('/*', at)) {
      const end = text.indexOf('*/', at + 2);
      if (end < 0) throw errorAt(place, 'this comment has no closing */');
      advanceTo(end + 2);
    } else {
      tokens.push(takeToken());
    }
  }
  tokens.push({ type: 'end', text: '', place });
  return tokens;
}
