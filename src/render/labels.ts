/** The last of these in a qualified name comes before the function's own. */
const SEPARATOR = /::|[.#/\\]/g;
/** A file and line, a kind's suffix, a part that the compiler split off, and the names of nameless functions. */
const TRAILER =
  /(\.(cold|part|isra|constprop|lto_priv|abi0)(\.\d+)?|::\{\{?closure[^}]*\}\}?|\.func\d+(\.\d+)*){0,8}( \([^()]{1,512}\)| \S+:\d+(:\d+)?)?(_\[\w{1,3}\])?$/;
const MAX_BRACKETS = 64;

/** Gives a text of the same length, with nothing between brackets that could pass for a separator. */
function masked(name: string): string {
  let depth = 0;
  return name.replace(/operator\W+|./gs, (token) => {
    if ('>)]}'.includes(token)) depth--;
    const isHidden = depth > 0 || token.length > 1;
    if ('<([{'.includes(token)) depth++;
    return isHidden ? '_'.repeat(token.length) : token;
  });
}

/** A frame's text as what qualifies the function, its own name, and the rest. */
export function partsOfName(text: string): [qualifier: string, name: string, rest: string] {
  if (text[0] === '[' || text.includes('+0x')) return ['', text, ''];
  const head = text.slice(0, TRAILER.exec(text)?.index || text.length);
  const plain = masked(head);
  const last = [...plain.matchAll(SEPARATOR)].findLast((match) => match.index + match[0].length < head.length);
  const start = last ? last.index + last[0].length : 0;
  const brackets = plain.slice(start + 1).search(/[<[]/);
  const end = brackets < 0 ? head.length : start + 1 + brackets;
  return [text.slice(0, start), text.slice(start, end), text.slice(end)];
}

function withoutArguments(text: string): string {
  let short = text;
  for (let round = 0; round < MAX_BRACKETS && /<[^<>]*>/.test(short); round++) short = short.replace(/<[^<>]*>/g, '\0');
  return short.replaceAll('\0', '<…>');
}

/** A frame's text, and then ever shorter forms of it. All hold the function's own name whole. */
export function* shorterLabels(text: string): Generator<string> {
  yield text;
  // A Pod's, a container's or a process's name says more than its tag.
  const untagged = /^\[(?:Pod|Con|Process|Service|Thread|\d+)\](.+)/s.exec(text)?.[1];
  if (untagged) return yield untagged;
  const [qualifier, name, rest] = partsOfName(text);
  const short = withoutArguments(qualifier);
  const starts = [...masked(short).matchAll(SEPARATOR)].map((match) => match.index + match[0].length);
  const owner = short.slice(starts.at(-2) ?? 0);
  const line = /:\d+(?=\))/.exec(rest)?.[0] ?? '';
  yield short + name + withoutArguments(rest);
  yield owner + name + withoutArguments(rest);
  yield owner + name + withoutArguments(rest).replace(/ \([^()]*\//, ' (');
  yield owner + name + line;
  yield name + line;
  yield name;
}
