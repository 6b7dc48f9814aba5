import { closeSync, openSync, readSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { codeOf, messageOf, UsageError } from '../base/errors.js';
import { errorAt, type Place, type Scalar, type Token, tokenize } from './libconfig-tokens.js';

/** A file may be this large, together with everything that it includes. */
const MAX_BYTES = 1 << 20;
const MAX_INCLUDES = 256;
/** This is libconfig's own limit. */
const MAX_INCLUDE_DEPTH = 10;
const MAX_NESTING = 64;

const TOKEN_NAMES = {
  end: 'the end of the file',
  string: 'a string',
  name: 'a word without quotes',
  include: '@include',
  boolean: 'true or false',
  integer: 'a number',
  float: 'a number',
};

export interface Group {
  place: Place;
  members: Map<string, Setting>;
}
export type Setting = Group | { place: Place; items: Setting[] } | { place: Place; value: Scalar };
export type PlainValue = Scalar | PlainValue[] | { [name: string]: PlainValue };

/** Reads pipes as well as files, and never more than the limit, whatever the path names. */
function readText(file: string): string {
  const buffer = Buffer.allocUnsafe(MAX_BYTES + 1);
  const fd = openSync(file, 'r');
  let length = 0;
  try {
    for (let count = 1; count > 0 && length < buffer.length; length += count) {
      count = readSync(fd, buffer, length, buffer.length - length, null);
    }
  } finally {
    closeSync(fd);
  }
  if (length > MAX_BYTES) throw new Error('it is larger than 1 MiB');
  return legacyHookDecode(buffer.subarray(0, length));
}

function whyUnreadable(error: unknown): string {
  const known: Record<string, string> = {
    ENOENT: 'there is no such file',
    EISDIR: 'it is a folder',
    EACCES: 'permission denied',
  };
  return known[codeOf(error) ?? ''] ?? messageOf(error);
}

/** An include stands for the text of its file, wherever it appears. */
function tokensWithIncludes(text: string, file: string): Token[] {
  const tokens: Token[] = [];
  let includes = 0;
  let length = text.length;

  function expand(source: string, name: string, chain: string[]): void {
    for (const token of tokenize(source, name)) {
      if (token.type !== 'include') {
        if (token.type !== 'end' || chain.length === 1) tokens.push(token);
        continue;
      }
      const path = resolve(dirname(name), token.text);
      const refuse = (why: string) => errorAt(token.place, `cannot include ${path}: ${why}`);
      if (chain.includes(path)) throw refuse('it includes itself');
      if (chain.length > MAX_INCLUDE_DEPTH) throw refuse(`includes nest more than ${MAX_INCLUDE_DEPTH} deep`);
      if (++includes > MAX_INCLUDES) throw refuse(`there are more than ${MAX_INCLUDES} includes`);
      let included: string;
      try {
        included = readText(path);
      } catch (error) {
        throw refuse(whyUnreadable(error));
      }
      length += included.length;
      if (length > MAX_BYTES) throw refuse('the files together are larger than 1 MiB');
      expand(included, path, [...chain, path]);
    }
  }

  expand(text, file, [resolve(file)]);
  return tokens;
}

class Parser {
  private at = 0;

  constructor(private readonly tokens: Token[]) {}

  /** The settings up to the brace that matches `opening`, or to the end of the text. */
  group(depth: number, opening?: Token): Group {
    const group: Group = { place: (opening ?? this.next).place, members: new Map() };
    while (opening ? !this.closes(opening, '}') : this.next.type !== 'end') {
      const { type, text: name, place } = this.next;
      if (type !== 'name') throw this.unexpected('the name of a setting');
      const earlier = group.members.get(name)?.place;
      if (earlier) throw errorAt(place, `${name} is already set at ${earlier.file}:${earlier.line}`);
      this.at++;
      // A word that follows a value on its line may be the rest of a secret.
      const before = this.tokens[this.at - 2];
      const shown = before && before.type !== 'mark' && before.place.line === place.line ? 'a word' : name;
      if (!this.accept('=') && !this.accept(':')) throw this.unexpected(`= or : after ${shown}`);
      group.members.set(name, { ...this.value(depth, name), place });
      if (!this.accept(';')) this.accept(',');
    }
    return group;
  }

  private get next(): Token {
    return this.tokens[this.at];
  }

  private value(depth: number, name: string): Setting {
    const token = this.next;
    if (depth > MAX_NESTING) throw errorAt(token.place, `${name} nests more than ${MAX_NESTING} deep`);
    if (this.accept('{')) return this.group(depth + 1, token);
    if (this.accept('(')) return this.sequence(token, ')', () => this.value(depth + 1, name));
    if (!this.accept('[')) return this.scalar(name);
    const { type } = this.next;
    return this.sequence(token, ']', () => {
      if (this.next.type === type && type !== 'mark') return this.scalar(name);
      throw errorAt(this.next.place, `${name}: [ ] holds plain values of one type; use ( ) for anything else`);
    });
  }

  private sequence(opening: Token, closing: string, item: () => Setting): Setting {
    const items: Setting[] = [];
    while (!this.closes(opening, closing)) {
      items.push(item());
      if (this.closes(opening, closing)) break;
      if (!this.accept(',')) throw this.unexpected(`a comma or ${closing}`);
    }
    return { place: opening.place, items };
  }

  private scalar(name: string): Setting {
    const token = this.next;
    if ('value' in token) {
      this.at++;
      return { place: token.place, value: token.value };
    }
    if (token.type !== 'string') throw this.unexpected(`a value for ${name} (a number, true, false or "text")`);
    let value = '';
    while (this.next.type === 'string') value += this.tokens[this.at++].text;
    return { place: token.place, value };
  }

  private accept(mark: string): boolean {
    if (this.next.type !== 'mark' || this.next.text !== mark) return false;
    this.at++;
    return true;
  }

  private closes(opening: Token, closing: string): boolean {
    if (this.next.type === 'end') throw errorAt(opening.place, `this ${opening.text} has no closing ${closing}`);
    return this.accept(closing);
  }

  private unexpected(wanted: string): UsageError {
    const { type, text, place } = this.next;
    // Any value may be a secret, with or without its quotes, so only punctuation is quoted back.
    const found = type === 'mark' ? text : TOKEN_NAMES[type];
    return errorAt(place, `expected ${wanted}, but found ${found}`);
  }
}

/** Parses libconfig text. `file` names it in errors, and its folder is where includes are looked for. */
export function parseLibconfig(text: string, file: string): Group {
  return new Parser(tokensWithIncludes(text, file)).group(0);
}

export function readLibconfig(file: string): Group {
  let text: string;
  try {
    text = readText(file);
  } catch (error) {
    throw new UsageError(`cannot read the settings in ${file}: ${whyUnreadable(error)}`);
  }
  return parseLibconfig(text, file);
}

export function plainValue(setting: Setting): PlainValue {
  if ('value' in setting) return setting.value;
  if ('items' in setting) return setting.items.map(plainValue);
  return Object.fromEntries([...setting.members].map(([name, member]) => [name, plainValue(member)]));
}
