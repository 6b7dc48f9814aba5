// The text of `perf script`, by tools/perf/builtin-script.c in Linux.

import { basename } from 'node:path';
import { log } from '../../base/log.js';
import { printable } from '../../base/text.js';
import { readableNames } from '../../binary/symbols/readable-name.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { copyStacks } from '../../profile/copy-tree.js';
import { type FunctionRow, frameName, UNKNOWN } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { SkippedLines } from '../skipped-lines.js';
import { addStack, frameOf, linesOf, profileOf, type Source } from './adapter.js';
import { PERF_FRAME, PERF_HEADER } from './recognize.js';

const KERNEL = /^\[(kernel\.|(?!vdso|vsyscall|unknown|anon|heap|stack|uprobes)\w+\]$)|\.ko(\.\w+)?$|\/vmlinux/;
/** What `-F +srcline` puts below a frame. */
const SOURCE_LINE = /^\s+\S+(:\d+|\[[0-9a-f]+\])( \(inlined\))?$/;

interface Sample {
  owner?: string;
  event: string;
  period: number;
  /** Innermost first. */
  frames: number[];
}

/** From `symbol+0x1c (file)`. A symbol may hold brackets too, and the file may end in ` (deleted)`. */
function rowOf(address: string, rest: string): FunctionRow {
  const text = rest.replace(/ \(deleted\)\)$/, ')');
  const at = text.endsWith(')') ? text.search(/ \((\/|\[|inlined\)$|[^ ()]*\)$)/) : -1;
  const [symbol, file] = at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + 2, -1)];
  const name = symbol.replace(/\+0x[0-9a-f]+$/, '');
  const module = file.startsWith('/') ? file : undefined;
  if (name === UNKNOWN) return { kind: 'unnamed', name: module ? `${basename(file)}+0x${address}` : name, module };
  if (KERNEL.test(file) || /^ffff[0-9a-f]{12}$/.test(address)) return { kind: 'kernel', name };
  if (/\/perf-\d+\.map$/.test(file)) return { kind: 'jit', name };
  return { kind: 'native', name, module, isInlined: file === 'inlined' };
}

function* samplesOf(text: string, frameIdOf: (address: string, rest: string) => number, { name }: Source) {
  const skipped = new SkippedLines(name, 'part of a sample');
  let [sample, read]: [Sample | undefined, number] = [undefined, 0];
  for (const [number, line] of linesOf(text)) {
    const header = line[0] === '\t' || line[0] === '#' ? null : PERF_HEADER.exec(line);
    if (sample && (header || line === '')) yield sample;
    if (header || line === '') sample = undefined;
    if (line === '' || line[0] === '#') continue;
    if (header?.groups) {
      const { comm, pid, period = 1, event = '' } = header.groups;
      sample = { owner: `[${Math.max(0, Number(pid))}]${comm}`, event, period: Number(period), frames: [] };
    }
    // Without call graphs, a sample's one frame is on its first line.
    const frame = PERF_FRAME.exec(header ? line.slice(header[0].length) : line);
    sample ??= frame ? { event: '', period: 1, frames: [] } : undefined;
    if (frame && (!header || line.endsWith(')'))) sample?.frames.push(frameIdOf(frame[1], frame[2]));
    if (header || frame || (sample && SOURCE_LINE.test(line))) read++;
    else skipped.note(number, line);
  }
  if (sample) yield sample;
  skipped.settle(read);
}

/** Its total is the number of samples, shared out by their periods as `perf report` does. */
export function readPerfScript(text: string, source: Source): Profile {
  const raw = new CallTree();
  const known = new Map<string, number>();
  const frameIdOf = (address: string, rest: string) => {
    const id = known.get(address + rest) ?? frameOf(raw, rowOf(address, rest));
    if (known.size < 2 ** 20) known.set(address + rest, id);
    return id;
  };
  const events = new Set<string>();
  let [count, first] = [0, ''];
  for (const { owner, event, period, frames } of samplesOf(text, frameIdOf, source)) {
    if (events.size === 0) first = event;
    events.add(event);
    if (event !== first) continue;
    addStack(raw, frames.reverse(), period || 1, 1, owner ? raw.child(ROOT, frameName(owner)) : ROOT);
    count++;
  }
  if (events.size > 1) {
    const choose = '"perf script --per-event-dump" parts them';
    log.warn(`${source.name} has ${events.size} sorts of event, and only ${printable(first)} is read; ${choose}`);
  }

  const tree = new CallTree();
  const names = readableNames(raw.names.map((_, id) => raw.frames.rowOf(id).name));
  const ids = names.map((name, id) => id && frameOf(tree, { ...raw.frames.rowOf(id), name }));
  const placeOf = copyStacks(raw, tree, (id) => ids[id]);
  for (let node = 1; node < raw.size; node++) {
    tree.add(placeOf(node), (raw.selfOf(node) * count) / raw.total, raw.eventsOf(node));
  }
  return profileOf(tree, undefined, count);
}
