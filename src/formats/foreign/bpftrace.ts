// A map that bpftrace printed, whose keys hold `ustack` or `kstack`. Each frame of those is on an indented line.
import { log } from '../../base/log.js';
import { CallTree } from '../../profile/call-tree.js';
import { type FunctionRow, UNKNOWN } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { SkippedLines } from '../skipped-lines.js';
import { addStack, frameOf, linesOf, profileOf, type Source } from './adapter.js';

const [OPENING, CLOSING] = [/^@(\w*)\[/, /\]: (\d+)$/];
/** Where a kernel stack begins. The output does not say which of two stacks is the kernel's. */
const KERNEL_ENTRY = /^(entry_SYS|asm_|ret_from_|el[01][th]?_|secondary_start|common_startup|__(primary|secondary)_sw)/;

interface Entry {
  map: string;
  lineNumber: number;
  lines: number;
  /** The keys that are no stacks, such as `comm`. */
  words: string[];
  /** Each is innermost first. */
  stacks: string[][];
}

/** `ustack(perf)` adds the address before, and the file after. */
const nameOf = (line: string): string =>
  line
    .trim()
    .replace(/^[0-9a-f]+ (.*) \([/[][^()]*\)$|^ffff[0-9a-f]+ /, '$1')
    .replace(/\+\d+$/, '');

function rowsOf({ words, stacks }: Entry): FunctionRow[] {
  const isKernel = (stack: string[]) => KERNEL_ENTRY.test(stack.at(-1) ?? '');
  const ordered = [...stacks.filter((stack) => !isKernel(stack)).reverse(), ...stacks.filter(isKernel)];
  const frames = ordered.flatMap((stack) =>
    stack.toReversed().map((name): FunctionRow => {
      if (/^0x[0-9a-f]+( |$)/.test(name)) return { kind: 'unnamed', name: UNKNOWN };
      return { kind: isKernel(stack) ? 'kernel' : 'native', name };
    }),
  );
  return [...words.map((name): FunctionRow => ({ kind: 'native', name })), ...frames];
}

export function readBpftrace(text: string, { name }: Source): Profile {
  const skipped = new SkippedLines(name, "part of a map's entry with a count");
  const maps = new Map<string, { tree: CallTree; hasStacks: boolean }>();
  let [entry, read]: [Entry | undefined, number] = [undefined, 0];
  const abandon = () => entry && skipped.note(entry.lineNumber, `@${entry.map}[`);
  for (const [lineNumber, line] of linesOf(text)) {
    if (line === '') continue;
    const opening = OPENING.exec(line);
    if (opening) {
      abandon();
      entry = { map: opening[1], lineNumber, lines: 0, words: [], stacks: [[]] };
    }
    if (!entry) {
      skipped.note(lineNumber, line);
      continue;
    }
    entry.lines++;
    const closing = CLOSING.exec(line);
    const inner = line.slice(opening?.[0].length, closing?.index);
    if (!opening && /^\s+\S/.test(inner)) {
      entry.stacks.at(-1)?.push(nameOf(inner));
    } else {
      entry.words.push(...inner.split(',').flatMap((word) => word.trim() || []));
      entry.stacks.push([]);
    }
    if (!closing) continue;
    const map = maps.get(entry.map) ?? { tree: new CallTree(), hasStacks: false };
    maps.set(entry.map, map);
    map.hasStacks ||= entry.stacks.some((stack) => stack.length > 0);
    const ids = rowsOf(entry).map((row) => frameOf(map.tree, row));
    addStack(map.tree, ids, Number(closing[1]));
    read += entry.lines;
    entry = undefined;
  }
  abandon();
  skipped.settle(read);
  const [chosen, map] = [...maps].find(([, { hasStacks }]) => hasStacks) ?? [...maps].at(0) ?? [];
  if (maps.size > 1) log.warn(`${name} has ${maps.size} maps, and only @${chosen} is read`);
  return profileOf(map?.tree ?? new CallTree());
}
