// V8 keeps a method's class only in its script's text, and only a source map has the names that a minifier replaced.
import jsTokens, { type Token } from 'js-tokens';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import type { SourceMap } from './source-maps.js';

const MAX_CLASS_CHARACTERS = 256 << 10;
/** A method may follow this many classes that are nested in its own, or that are only mentioned. */
const MAX_CANDIDATES = 32;
/** A name is sought this far before its function or its class. */
const MAX_LOOK_BACK = 320;
const KEYWORD = /(?<![\w$.#])class(?=[\s{/])/g;
/** Each of these is tried at the end of the text before a function's start, or before the keyword `class`. */
const OWN_NAME = /(?<=(\bfunction[\s*]+)?(#?[\w$]+)\s*)/dy;
const ASSIGNED_NAME = /(?<=(?<![\w$#]|\?\s*)(#?[\w$]+)\s*[=:]\s*(?:async\s*)?(?:function[\s*]*)?)/dy;
const AT_TOP_LEVEL = /(?<=\n(?:export (?:default )?)?)/y;
const IN_COMMENT = /(?<=(?:\s\/\/|\/\*\*? |\n\s*\* )[^\n/]*)/y;
const NESTING: Record<string, number> = { '{': 1, '(': 1, '[': 1, '}': -1, ')': -1, ']': -1 };
const IGNORED_TOKEN = /^(WhiteSpace|LineTerminatorSequence|\w+Comment)$/;

interface Identifier {
  text: string;
  at: number;
}

function matchAtEnd(pattern: RegExp, text: string): RegExpExecArray | null {
  pattern.lastIndex = text.length;
  return pattern.exec(text);
}

/** The text that follows the keyword, read only as far as it is asked about. A word `class` that begins no class has no members. */
class ClassText {
  own?: Identifier;
  /** The offsets of the identifiers that are directly in its body. */
  private readonly members = new Set<number>();
  private tokens?: Iterator<Token>;
  private depth = 0;
  private part: 'name' | 'base' | 'body' = 'name';

  constructor(
    source: string,
    private next: number,
  ) {
    this.tokens = jsTokens(source.slice(next, next + MAX_CLASS_CHARACTERS))[Symbol.iterator]();
  }

  hasMemberAt(offset: number): boolean {
    while (this.tokens && this.next <= offset) {
      const { done, value } = this.tokens.next();
      if (done || !this.take(value)) this.tokens = undefined;
    }
    return this.members.has(offset);
  }

  /** Returns false at the end of the class. */
  private take({ type, value }: Token): boolean {
    const { next: at, depth, part } = this;
    this.next += value.length;
    if (part !== 'body' && IGNORED_TOKEN.test(type)) return true;
    if (part !== 'body' && depth === 0 && value === '{') this.part = 'body';
    else if (part === 'name' && value === 'extends') this.part = 'base';
    else if (part === 'name' && type === 'IdentifierName' && !this.own) this.own = { text: value, at };
    else if (part === 'name' || (part === 'base' && depth === 0 && value === ';')) return false;
    else if (type === 'Punctuator') this.depth += NESTING[value] ?? 0;
    else if (part === 'body' && depth === 0 && type.includes('Identifier')) this.members.add(at);
    return this.depth >= 0;
  }
}

export class FunctionNames {
  private keywords?: number[];
  private readonly classes = new Map<number, ClassText>();

  constructor(
    readonly source: string,
    private readonly map?: Pick<SourceMap, 'nameAt'>,
  ) {}

  /** Takes V8's name for the function whose parameters begin at this offset, and gives the name that its author wrote. */
  of(name: string, start: number): string {
    const [, accessor = '', key] = /^([gs]et )?(.*)$/s.exec(name) ?? [];
    const own = this.identifierBefore(OWN_NAME, start);
    if (own?.text === 'constructor') return this.classOf(own.at) ?? name;
    const written = [own, this.identifierBefore(ASSIGNED_NAME, start)].find((found) => found?.text === key);
    if (!written) return name;
    const owner = written === own && own.isDeclared ? undefined : this.classOf(written.at);
    return `${owner ? `${owner}.` : ''}${accessor}${this.original(written)}`;
  }

  private identifierBefore(pattern: RegExp, end: number): (Identifier & { isDeclared: boolean }) | undefined {
    const from = Math.max(0, end - MAX_LOOK_BACK);
    const match = matchAtEnd(pattern, this.source.slice(from, end));
    const [at] = match?.indices?.at(-1) ?? [];
    if (!match || at === undefined) return undefined;
    return { text: match[match.length - 1], at: from + at, isDeclared: match.length > 2 && match[1] !== undefined };
  }

  private original({ text, at }: Identifier): string {
    return this.map?.nameAt(at) ?? text;
  }

  /** Gives the name of the class that has a member at this offset. */
  private classOf(member: number): string | undefined {
    const { source, classes } = this;
    this.keywords ??= Array.from(source.matchAll(KEYWORD), ({ index }) => index ?? 0);
    const last = lastAtOrBelow(this.keywords, member);
    for (let index = last; index >= 0 && index > last - MAX_CANDIDATES; index--) {
      const keyword = this.keywords[index];
      if (member - keyword >= MAX_CLASS_CHARACTERS) break;
      const before = source.slice(Math.max(0, keyword - MAX_LOOK_BACK), keyword);
      if (matchAtEnd(IN_COMMENT, before)) continue;
      const found = classes.get(keyword) ?? new ClassText(source, keyword + 'class'.length);
      classes.set(keyword, found);
      if (found.hasMemberAt(member)) return this.nameOfClass(keyword, found);
      if (matchAtEnd(AT_TOP_LEVEL, before)) break;
    }
    return undefined;
  }

  private nameOfClass(keyword: number, { own }: ClassText): string | undefined {
    const [name, variable] = [own, this.identifierBefore(ASSIGNED_NAME, keyword)].map((it) => it && this.original(it));
    // Where a class refers to itself, esbuild writes `var Cart = class _Cart`.
    const isStandIn = !name || name === `_${variable}`;
    return !isStandIn ? name : variable === 'exports' || variable === 'default' ? undefined : variable;
  }
}
