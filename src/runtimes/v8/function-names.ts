// V8 keeps a method's class only in its script's text, and only a source map has the names that a minifier replaced.
import jsTokens from 'js-tokens';
import { copyOfText } from '../../base/copy-of-text.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import type { SourceMap } from './source-maps.js';

const MAX_CLASS_CHARACTERS = 256 << 10;
/** A method may follow this many classes that are nested in its own, or that are only mentioned. */
const MAX_CANDIDATES = 32;
/** A name is sought this far before its function or its class, and so is no longer than this. */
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
  /** It follows the keyword `function`. */
  isDeclared?: boolean;
}

function matchAtEnd(pattern: RegExp, text: string): RegExpExecArray | null {
  pattern.lastIndex = text.length;
  return pattern.exec(text);
}

/** A script's text, which is read where it is needed and not kept. */
export type Source = Pick<string, 'slice'>;

function identifierBefore(source: Source, pattern: RegExp, end: number): Identifier | undefined {
  const from = Math.max(0, end - MAX_LOOK_BACK);
  const match = matchAtEnd(pattern, source.slice(from, end));
  const [at] = match?.indices?.at(-1) ?? [];
  if (!match || at === undefined) return undefined;
  return { text: match[match.length - 1], at: from + at, isDeclared: match.length > 2 && match[1] !== undefined };
}

interface ClassOutline {
  own?: Identifier;
  /** The offsets of the identifiers that are directly in its body. */
  members: number[];
  isWhole: boolean;
}

const NO_CLASS: ClassOutline = { members: [], isWhole: true };

/** Takes the text that follows the keyword at `start`, or the first part of it. A word `class` that begins no class has no members. */
function outlineOf(text: string, start: number): ClassOutline {
  const outline: ClassOutline = { members: [], isWhole: true };
  let part = 'name' as 'name' | 'base' | 'body';
  let [next, depth] = [start, 0];
  for (const { type, value } of jsTokens(text)) {
    const at = next;
    next += value.length;
    // The text may end in the middle of its last token.
    if (next === start + text.length) break;
    if (part !== 'body' && IGNORED_TOKEN.test(type)) continue;
    if (part !== 'body' && depth === 0 && value === '{') part = 'body';
    else if (part === 'name' && value === 'extends') part = 'base';
    else if (part === 'name' && type === 'IdentifierName' && !outline.own) outline.own = { text: value, at };
    else if (part === 'name' || (part === 'base' && depth === 0 && value === ';')) return outline;
    else if (type === 'Punctuator') depth += NESTING[value] ?? 0;
    else if (part === 'body' && depth === 0 && type.includes('Identifier')) outline.members.push(at);
    if (depth < 0) return outline;
  }
  return { ...outline, isWhole: false };
}

/** What is known of one word `class` in a script. */
interface Candidate {
  isAtTopLevel: boolean;
  /** Its members are known up to this offset. */
  readUntil: number;
  members: number[];
  name?: string;
}

export class FunctionNames {
  private readonly keywords: number[];
  private readonly candidates = new Map<number, Candidate>();

  constructor(
    wholeSource: string,
    private readonly map?: Pick<SourceMap, 'nameAt'>,
  ) {
    this.keywords = Array.from(wholeSource.matchAll(KEYWORD), ({ index }) => index ?? 0);
  }

  /** Takes V8's name for the function whose parameters begin at this offset, and gives the name that its author wrote. */
  of(source: Source, name: string, start: number): string {
    const [, accessor = '', key] = /^([gs]et )?(.*)$/s.exec(name) ?? [];
    const own = identifierBefore(source, OWN_NAME, start);
    if (own?.text === 'constructor') return this.classOf(source, own.at) ?? name;
    const written = own?.text === key ? own : identifierBefore(source, ASSIGNED_NAME, start);
    if (written?.text !== key) return name;
    const owner = written.isDeclared ? undefined : this.classOf(source, written.at);
    return copyOfText(`${owner ? `${owner}.` : ''}${accessor}${this.original(written)}`);
  }

  private original({ text, at }: Identifier): string {
    return this.map?.nameAt(at) ?? text;
  }

  /** Gives the name of the class that has a member at this offset. */
  private classOf(source: Source, member: number): string | undefined {
    const last = lastAtOrBelow(this.keywords, member);
    for (let index = last; index >= 0 && index > last - MAX_CANDIDATES; index--) {
      const keyword = this.keywords[index];
      if (member - keyword >= MAX_CLASS_CHARACTERS) break;
      const { members, name, isAtTopLevel } = this.candidateAt(source, keyword, member);
      if (members[lastAtOrBelow(members, member)] === member) return name;
      if (isAtTopLevel) break;
    }
    return undefined;
  }

  /** A class is read only as far as it is asked about. Each reading is twice as long as the last, so all stay linear. */
  private candidateAt(source: Source, keyword: number, member: number): Candidate {
    const known = this.candidates.get(keyword);
    if (known && member < known.readUntil) return known;
    const before = source.slice(Math.max(0, keyword - MAX_LOOK_BACK), keyword);
    const start = keyword + 'class'.length;
    const readUntil = Math.max(member + 1, 2 * (known?.readUntil ?? 0) - start);
    const { own, members, isWhole } = matchAtEnd(IN_COMMENT, before)
      ? NO_CLASS
      : outlineOf(source.slice(start, readUntil + MAX_LOOK_BACK), start);
    const name = members.length > 0 ? this.nameOfClass(source, keyword, own) : undefined;
    const candidate = {
      isAtTopLevel: matchAtEnd(AT_TOP_LEVEL, before) !== null,
      readUntil: isWhole ? Infinity : readUntil,
      members,
      name: name && copyOfText(name),
    };
    this.candidates.set(keyword, candidate);
    return candidate;
  }

  private nameOfClass(source: Source, keyword: number, own: Identifier | undefined): string | undefined {
    const assigned = identifierBefore(source, ASSIGNED_NAME, keyword);
    const [name, variable] = [own, assigned].map((it) => it && this.original(it));
    // Where a class refers to itself, esbuild writes `var Cart = class _Cart`.
    const isStandIn = !name || name === `_${variable}`;
    return !isStandIn ? name : variable === 'exports' || variable === 'default' ? undefined : variable;
  }
}
