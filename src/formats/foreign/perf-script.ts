// The text of `perf script`, by tools/perf/builtin-script.c in Linux.

import { basename } from 'node:path';
import { log } from '../../base/log.js';
import { printable } from '../../base/text.js';
import { readableNames } from '../../binary/symbols/readable-name.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { copyStacks } from '../../profile/copy-tree.js';
import { type FunctionRow, frameName, threadFrame, UNKNOWN } from '../../profile/frames.js';
import type { Profile } from '../../profile/profile.js';
import { SkippedLines } from '../skipped-lines.js';
import { addStack, frameOf, linesOf, profileOf, type Source } from './adapter.js';
import {
  callerIn,
  type FrameLine,
  isComment,
  isSurelySample,
  type SampleLine,
  sampleIn,
  unpaddedFrameIn,
} from './perf-lines.js';

const KERNEL = /^\[(kernel\.|(?!vdso|vsyscall|unknown|anon|heap|stack|uprobes)\w+\]$)|\.ko(\.\w+)?$|\/vmlinux/;
/** What `-F +srcline`, `+srccode`, `+insn` and `+iregs` put below a frame. */
const DETAIL = /^( {2}\S.*(:\d+|\[[0-9a-f]+\])( \(inlined\))?$|\|\d+ | +(ilen|insn|ABI):)/;
/** What `--show-task-events` and its like put between the samples. */
const OTHER_RECORD = /(^|\s)PERF_RECORD_[A-Z]/;

interface Sample {
  start?: SampleLine;
  lineNumber: number;
  /** These are innermost first. */
  callers: FrameLine[];
}

/** Parses `symbol+0x1c (file)`. A symbol may hold brackets too, and the file may end in ` (deleted)`. */
function rowOf({ address, text: whole }: FrameLine): FunctionRow {
  // Other fields, such as registers, may follow.
  const end = / \([/[]/.test(whole) ? whole.lastIndexOf(')') + 1 : whole.search(/ (ilen|insn|ABI):|$/);
  const text = whole.slice(0, end).replace(/ \(deleted\)\)$/, ')');
  const at = text.endsWith(')') ? text.search(/ \((\/|\[|inlined\)$|[^ ()]*\)$)/) : -1;
  const [symbol, file] = at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + 2, -1)];
  const name = symbol.replace(/\+0x[0-9a-f]+$/, '') || UNKNOWN;
  const module = file.startsWith('/') ? file : undefined;
  if (name === UNKNOWN) return { kind: 'unnamed', name: module ? `${basename(file)}+0x${address}` : name, module };
  if (KERNEL.test(file) || /^ffff[0-9a-f]{12}$/.test(address)) return { kind: 'kernel', name };
  if (/\/perf-\d+\.map$/.test(file)) return { kind: 'jit', name };
  return { kind: 'native', name, module, isInlined: file === 'inlined' };
}

function* samplesOf(text: string, { name }: Source): Generator<Sample> {
  const skipped = new SkippedLines(name, 'part of a sample');
  let [sample, read, hasBareStarts]: [Sample | undefined, number, boolean] = [undefined, 0, false];
  let isCallGraph = false;
  /** A line with little but a name begins a sample if frames follow, or if they have followed others like it. */
  function* finish(isAtBlank: boolean): Generator<Sample> {
    if (!sample) return;
    const { start, callers, lineNumber } = sample;
    const isBare = start !== undefined && !isSurelySample(start);
    hasBareStarts ||= isBare && callers.length > 0;
    if (isBare && callers.length === 0 && !(hasBareStarts && isAtBlank)) skipped.note(lineNumber, start.comm);
    else {
      read += callers.length + (start ? 1 : 0);
      yield sample;
    }
    sample = undefined;
  }
  for (const [lineNumber, line] of linesOf(text)) {
    const caller =
      callerIn(line) ?? (sample && isCallGraph && !sampleIn(line).hasTime ? unpaddedFrameIn(line) : undefined);
    if (caller) {
      sample ??= { lineNumber, callers: [] };
      sample.callers.push(caller);
    } else if (line === '' || OTHER_RECORD.test(line)) yield* finish(line === '');
    else if (!isComment(line)) {
      const start = sampleIn(line);
      if (!start.hasTime && DETAIL.test(line)) continue;
      yield* finish(false);
      sample = { start, lineNumber, callers: [] };
      // perf pads a thread's name only where it prints no call graph.
      isCallGraph = !start.frame && /^\S/.test(line);
    }
  }
  yield* finish(false);
  skipped.settle(read);
}

function ownerOf({ comm, pid }: SampleLine): string {
  return pid === undefined ? comm && threadFrame(comm) : frameName(`[${pid}]${comm}`);
}

/** Its total is the number of samples, shared out by their periods as `perf report` does. */
export function readPerfScript(text: string, source: Source): Profile {
  const raw = new CallTree();
  const known = new Map<string, number>();
  const frameIdOf = (frame: FrameLine) => {
    const key = `${frame.address} ${frame.text}`;
    const id = known.get(key) ?? frameOf(raw, rowOf(frame));
    if (known.size < 2 ** 20) known.set(key, id);
    return id;
  };
  const events = new Set<string>();
  let [count, first] = [0, ''];
  for (const { start, callers } of samplesOf(text, source)) {
    const [event, owner] = [start?.event ?? '', start && ownerOf(start)];
    if (events.size === 0) first = event;
    events.add(event);
    if (event !== first) continue;
    const frames = callers.length === 0 && start?.frame ? [start.frame] : callers.reverse();
    addStack(raw, frames.map(frameIdOf), start?.period || 1, 1, owner ? raw.child(ROOT, owner) : ROOT);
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
