import jsTokens from 'js-tokens';
import { lastAtOrBelow } from '../../base/typed-arrays.js';

const MAX_CLASS_CHARACTERS = 256 << 10;
/** A method may follow this many classes that are nested in its own, or that are only mentioned. */
const MAX_CANDIDATES = 4;
/** Each repetition is bounded, so that no script costs more than its length. */
const HEADER =
  /\bclass\b(?<=(?:([\w$]{1,256})\s{0,32}=\s{0,32})?class)\s{0,32}(?!extends\b)([\w$]{0,256})\s{0,32}(?:extends\s[^{};]{1,200})?\{/g;
const NESTING: Record<string, number> = { '{': 1, '(': 1, '[': 1, '}': -1, ')': -1, ']': -1 };

/** V8 keeps a method's class only in its script's text. */
export class ClassNames {
  private headers?: { name: string; body: number; openings?: Set<number> }[];
  private bodies: number[] = [];

  constructor(private readonly source: string) {}

  /** For a function of this name whose parameters begin at this offset. Nothing if it is no method of a named class. */
  of(name: string, start: number): string | undefined {
    const before = this.source.slice(Math.max(0, start - name.length - 16), start).trimEnd();
    const key = name.replace(/^[gs]et /, '');
    if (!before.endsWith(key) || /\bfunction[\s*]+$/.test(before.slice(0, -key.length))) return undefined;
    this.headers ??= [...this.source.matchAll(HEADER)].map(({ 0: all, 1: variable, 2: own, index = 0 }) => ({
      name: variable ?? own,
      body: index + all.length,
    }));
    if (this.bodies.length === 0) this.bodies = this.headers.map(({ body }) => body);
    const count = lastAtOrBelow(this.bodies, start - 1) + 1;
    const header = this.headers.slice(Math.max(0, count - MAX_CANDIDATES), count).findLast((candidate) => {
      if (start - candidate.body >= MAX_CLASS_CHARACTERS) return false;
      candidate.openings ??= this.openingsFrom(candidate.body);
      return candidate.openings.has(start);
    });
    return header?.name || undefined;
  }

  /** The offsets of the parentheses that are directly in a class's body. */
  private openingsFrom(body: number): Set<number> {
    const openings = new Set<number>();
    let [at, depth] = [body, 0];
    for (const { type, value } of jsTokens(this.source.slice(body, body + MAX_CLASS_CHARACTERS))) {
      if (value === '(' && depth === 0) openings.add(at);
      depth += type === 'Punctuator' ? (NESTING[value] ?? 0) : 0;
      if (depth < 0) break;
      at += value.length;
    }
    return openings;
  }
}
