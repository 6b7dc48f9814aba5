// A map that bpftrace printed, whose keys hold `ustack` or `kstack`. Each frame of those is on an indented line.
import { log } from '../../base/log.js';
import { CallTree } from '../../profile/call-tree.js';
import { type FunctionRow, UNKNOWN } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { SkippedLines } from '../skipped-lines.js';
import { addStack, frameOf, linesOf, profileOf, type Source } from './adapter.js';

const [OPENING, CLOSING] = [/^@(\w*)\[/, /\]: (\d+)$/];
const INLINED = '[inlined] ';
/** What `ustack(raw)` and `ustack(build_id)` give for a frame. Neither has a name. */
const ADDRESS = /^([0-9a-f]+|[0-9a-f]{16,} (0x)?[0-9a-f]+)$/;
/** Where a kernel stack begins. The output does not say which of two stacks is the kernel's. */
const KERNEL_ENTRY = /^(entry_SYS|asm_|ret_from_|el[01][th]?_|secondary_start|common_startup|__(primary|secondary)_sw)/;

interface Frame {
  row: FunctionRow;
  line?: number;
}

interface Entry {
  map: string;
  lineNumber: number;
  lines: number;
  /** The keys that are no stacks, such as `comm`. */
  words: string[];
  /** Each is innermost first. */
  stacks: Frame[][];
}

/**
 * Parses a frame as `stringify_sym` in bpftrace's src/usyms.cpp writes it. `ustack(perf)` adds the address before, and the
 * file after. From 0.24, the usual form has the source after, and marks what is inlined.
 */
function frameIn(text: string): Frame {
  const isInlined = text.startsWith(INLINED) || text.endsWith(' (inlined)');
  const plain = text
    .slice(text.startsWith(INLINED) ? INLINED.length : 0)
    .replace(/^[0-9a-f]+ (.*) \((?:[/[].*|inlined)\)$|^ffff[0-9a-f]+ /, '$1');
  const line = /:(\d+)$/.exec(plain);
  // A symbol's version and a path may each hold an `@` too. Only a function that is not inlined has an offset.
  const fileAt = line ? plain.search(isInlined ? /@/ : /(?<=\+\d{1,20})@/) : -1;
  const name = plain.slice(0, fileAt < 0 ? undefined : fileAt).replace(/\+\d+$/, '');
  if (ADDRESS.test(text) || /^0x[0-9a-f]+( |$)/.test(name)) return { row: { kind: 'unnamed', name: UNKNOWN } };
  if (!line || fileAt < 0) return { row: { kind: 'native', name, isInlined } };
  return { row: { kind: 'native', name, isInlined, file: plain.slice(fileAt + 1, line.index) }, line: Number(line[1]) };
}

/** Gives an entry's frames, outermost first. */
function framesOf({ words, stacks }: Entry): Frame[] {
  const isKernel = (stack: Frame[]) => KERNEL_ENTRY.test(stack.at(-1)?.row.name ?? '');
  const inKernel = ({ row, line }: Frame): Frame => ({
    row: row.kind === 'native' ? { ...row, kind: 'kernel' } : row,
    line,
  });
  return [
    ...words.map((name): Frame => ({ row: { kind: 'native', name } })),
    ...stacks
      .filter((stack) => !isKernel(stack))
      .flat()
      .reverse(),
    ...stacks.filter(isKernel).flatMap((stack) => stack.map(inKernel).reverse()),
  ];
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
    if (!opening && (/^\s+\S/.test(inner) || (!closing && ADDRESS.test(inner)))) {
      entry.stacks.at(-1)?.push(frameIn(inner.trim()));
    } else {
      entry.words.push(...inner.split(',').flatMap((word) => word.trim() || []));
      entry.stacks.push([]);
    }
    if (!closing) continue;
    const map = maps.get(entry.map) ?? { tree: new CallTree(), hasStacks: false };
    maps.set(entry.map, map);
    map.hasStacks ||= entry.stacks.some((stack) => stack.length > 0);
    const ids = framesOf(entry).map((frame) => frameOf(map.tree, frame.row, frame.line));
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
