import { cxaDemangle } from '../../linux/demangle.js';
import { demangleInSandbox } from './sandboxed-demangler.js';

/** This stands between the symbols of functions that have one body. It is a character that no symbol has. */
const FOLDED_SEPARATOR = '\x01';
const MAX_FOLDED_NAMES = 3;
const FOLDED_JOINT = ' or ';
/** The names of one call may take this long in the sandbox. Those left over stay mangled. */
const MAX_DEMANGLING_MICROSECONDS = 2e6;
const MICROSECONDS_PER_NAME = 500;
const MANGLED = /^_(Z|R[A-Z])/;
const RUST = /^(_R[A-Z]|_ZN.*17h[0-9a-f]{16}E)/;
/** A symbol's version, or the hash that link-time optimization adds. */
const DECORATION = /(?<=.)(@.*|\.llvm\.\d+)$/;
const BACK_REFERENCE = /[ST][0-9A-Z]{0,4}_|Dp|sp/g;
/** The C++ runtime gets a name only if doubling it at each back reference stays under this. */
const MAX_EXPANDED_LENGTH = 1 << 20;

/** Operators hold brackets that do not pair, so each is one token. */
const TOKEN = /\boperator(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?| )|\(anonymous namespace\)|->|[\w:~]+?\b|./gs;
const QUALIFIERS = /^( (const|volatile|restrict|&&?))+/;
const ROLE = /^.*? (thunk to|function for|clone for) /;

/** `void ns::f<int>(int) const` becomes `ns::f<int>`. Text whose brackets do not pair is left whole. */
function withoutSignature(text: string): string {
  const role = ROLE.exec(text)?.[0] ?? '';
  let name = '';
  let depth = 0;
  let isInParameters = false;
  let isOperator = false;
  TOKEN.lastIndex = role.length;
  for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
    const [token] = match;
    if (depth === 0 && token === '(' && !name.endsWith('decltype ')) isInParameters = true;
    if (token.length === 1) depth += '<([{'.includes(token) ? 1 : '>)]}'.includes(token) ? -1 : 0;
    if (depth < 0) return text;
    if (isInParameters) {
      isInParameters = depth > 0;
      if (!isInParameters) TOKEN.lastIndex += QUALIFIERS.exec(text.slice(TOKEN.lastIndex))?.[0].length ?? 0;
    } else if (depth === 0 && token === ' ' && !isOperator && name !== 'decltype') name = '';
    else name += token;
    isOperator ||= depth === 0 && token.startsWith('operator') && /^operator\W/.test(token);
  }
  return depth === 0 && name !== '' ? role + name : text;
}

const isCheap = (mangled: string): boolean =>
  mangled.length * 2 ** (mangled.match(BACK_REFERENCE)?.length ?? 0) <= MAX_EXPANDED_LENGTH;
const tidied = (text: string): string => withoutSignature(text).replace(/\[abi:\w+\]/g, '');
/** What follows a dot names a copy or a part that the compiler made, such as `.cold`. */
const withoutPart = (name: string): string => name.split('.')[0];

/** `readableName`, for a symbol that is not mangled. */
export const plainName = (symbol: string): string | undefined =>
  MANGLED.test(symbol) || symbol.includes(FOLDED_SEPARATOR) ? undefined : symbol.replace(DECORATION, '');

/** `readableName`, if that is sure to take little time and memory. */
function quickName(symbol: string): string | undefined {
  const name = symbol.replace(DECORATION, '');
  if (RUST.test(name) || symbol.includes(FOLDED_SEPARATOR)) return undefined;
  if (!name.startsWith('_Z')) return name;
  const text = isCheap(withoutPart(name)) && cxaDemangle(withoutPart(name));
  return text ? tidied(text) : undefined;
}

/** A symbol as its programmer wrote it: demangled, without parameters, return type, hash or version. */
export function readableName(symbol: string): string {
  if (symbol.includes(FOLDED_SEPARATOR))
    return [...new Set(symbol.split(FOLDED_SEPARATOR, MAX_FOLDED_NAMES + 1).map(readableName))].join(FOLDED_JOINT);
  const quick = quickName(symbol);
  if (quick !== undefined) return quick;
  const name = symbol.replace(DECORATION, '');
  if (RUST.test(name)) return demangleInSandbox(name) ?? name;
  const text = demangleInSandbox(withoutPart(name));
  return text ? tidied(text) : name;
}

export function readableNames(symbols: string[]): string[] {
  const before = process.cpuUsage();
  const names = new Map<string, string>();
  for (const symbol of new Set(symbols)) {
    const hasTime = process.cpuUsage(before).user < MAX_DEMANGLING_MICROSECONDS + MICROSECONDS_PER_NAME * names.size;
    names.set(symbol, hasTime ? readableName(symbol) : symbol);
  }
  return symbols.map((symbol) => names.get(symbol) ?? symbol);
}

/** A library's own names for a function, and those that it keeps for old programs. */
const INTERNAL_ALIAS = /^(__GI_|__ia32_|(cfree|r?index|bcmp)(@|$))|\.localalias/;

/** Picks, among the names for one address, the one that callers most likely wrote: `read` rather than `__libc_read`. */
export function preferredAlias(names: string[]): string | undefined {
  const cost = (name: string) =>
    (INTERNAL_ALIAS.test(name) ? 1e6 : 0) + name.search(/[^_]|$/) * 1e4 + name.replace(DECORATION, '').length;
  return names.filter((name) => name !== '').sort((a, b) => cost(a) - cost(b) || (a < b ? -1 : 1))[0];
}

/** An allocator makes `new` and `delete` aliases of its own functions. */
const ALLOCATION_OPERATOR = /^_Z(n[wa]|d[la])/;
/** The variants of one constructor or destructor, the instances of one generic Rust function, and a compiler's copies. */
const VARIANT = /(?<=[CD])[0-5](?=[EIB])|17h[0-9a-f]{16}E.*|[.@].*?$(?<!E)/g;

/** An old version of a symbol has a single `@`. The C library has each mathematical function again for `_Float32` and its like. */
const ALWAYS_ALIAS = /[^@]@[^@]|^[a-z\d]+f(32|64|128)x?(@|$)/;

/**
 * A compiler or a linker may fold functions that have the same code into one, which then stands for them all. Of the
 * strong symbols at one address, this gives one symbol for all if they are such functions, and not one function's aliases.
 */
export function foldedSymbol(symbols: string[]): string | undefined {
  if (symbols.some((symbol) => ALLOCATION_OPERATOR.test(symbol))) return undefined;
  const byStem = new Map(
    symbols
      .filter((symbol) => !INTERNAL_ALIAS.test(symbol) && !ALWAYS_ALIAS.test(symbol))
      .filter((symbol) => MANGLED.test(symbol) || !symbol.startsWith('_'))
      .sort()
      .map((symbol) => [symbol.replace(VARIANT, ''), symbol]),
  );
  const stems = [...byStem.keys()];
  // An alias is usually its function's name with a prefix or a size, as are `je_malloc` and `open64`.
  const isAlias = (stem: string) =>
    stems.some((other) => stem.endsWith(`_${other}`) || (stem.replace(/(64|_np)$/, '') === other && stem !== other));
  const distinct = [...byStem].flatMap(([stem, symbol]) => (isAlias(stem) ? [] : symbol));
  if (distinct.length < 2) return undefined;
  const rest = distinct.length > MAX_FOLDED_NAMES ? [`${distinct.length - MAX_FOLDED_NAMES} more`] : [];
  return [...distinct.slice(0, MAX_FOLDED_NAMES), ...rest].join(FOLDED_SEPARATOR);
}

/** The lines of such a function are those of whichever one was kept. */
export const isFoldedName = (name: string): boolean => name.includes(FOLDED_JOINT);
