import { dataViewOf, KeyTable, mix, SEED, type StringTable, WORD_BYTES } from '../../base/hash-tables.js';
import type { ReusedBuffer } from '../../base/reused-buffer.js';
import { IntList } from '../../base/typed-arrays.js';
import { keepCompiledCodeOf } from '../../base/v8-flags.js';
import { writeAscii } from '../../formats/folded-writer.js';
import { type Aggregation, SAMPLE, type Samples } from '../../profile/aggregation.js';
import { CallTree, ROOT } from '../../profile/call-tree.js';
import { TRUNCATED } from '../../profile/frames.js';
import type { Naming } from './series.js';

// The server's default limits.
const MAX_STACKS = 16_000;
/** It cuts the leaves off a deeper stack. */
const MAX_DEPTH = 1000;
/** It silently ignores a line of 64 KiB, and all that follow. */
const MAX_LINE_BYTES = 64_000;
/** It never accepts more than its burst of 2 MB, counted after it has converted the body to pprof. */
const MAX_PART_BYTES = 1_900_000;

// Upper bounds on what pprof spends beside the names.
const BYTES_PER_STACK = 32;
const BYTES_PER_FRAME = 3;
const BYTES_PER_NAME = 48;

/** Two numbers as JavaScript prints them would fit. */
const MAX_COUNT_BYTES = 32;
const [SEMICOLON, SPACE, NEWLINE] = [0x3b, 0x20, 0x0a];

/** The stacks of one process, or of none. */
interface Owner {
  /** The node whose frames `rootTexts` replace. */
  top: number;
  rootTexts: number[];
  /** The rows of its samples. */
  rows: number[];
}

/** By series, with the heaviest process first. */
function ownersOf({ kind, host, window, samples, owners }: Aggregation, naming: Naming): Map<string, Owner[]> {
  const found = new Map<number, { rows: number[]; weight: number }>();
  for (let row = 0; row < samples.count; row++) {
    const [node, weight] = [samples.get(row, SAMPLE.owner), samples.get(row, SAMPLE.weight)];
    if (weight === 0) continue;
    const own = found.get(node) ?? { rows: [], weight: 0 };
    if (own.rows.push(row) === 1) found.set(node, own);
    own.weight += weight;
  }
  const bySeries = new Map<string, Owner[]>();
  for (const [node, { rows }] of [...found].sort(([, a], [, b]) => b.weight - a.weight)) {
    const { series, rootFrames } = naming.destinationOf(kind, host, owners.get(node));
    const rootTexts = (rootFrames ?? []).map((frame) => window.frames.texts.intern(frame)).reverse();
    const owner = { top: rootFrames ? node : ROOT, rootTexts, rows };
    if (!bySeries.get(series)?.push(owner)) bySeries.set(series, [owner]);
  }
  return bySeries;
}

/** Reads lines from the window's tree, one at a time. */
class LineReader {
  /** The ids of the line's texts, innermost first. */
  readonly texts = new IntList();
  /** Its length, with a separator after each frame. */
  bytes = 0;
  /** Lines are told apart by these 64 bits. */
  hashLow = 0;
  hashHigh = 0;
  /** Each frame's text, in one array that stays in the CPU's cache. */
  private readonly textIds: Int32Array;
  private readonly truncated: number;

  constructor(readonly tree: CallTree) {
    this.truncated = tree.frames.texts.intern(TRUNCATED);
    this.textIds = new Int32Array(tree.frames.size);
    for (let id = 1; id < tree.frames.size; id++) this.textIds[id] = tree.frames.textIdOf(id);
  }

  read({ top, rootTexts }: Owner, end: number): void {
    const { tree, texts, textIds } = this;
    texts.length = 0;
    for (let node = end; node !== top; node = tree.parentOf(node)) texts.push(textIds[tree.nameIdOf(node)]);
    for (let index = 0; index < rootTexts.length; index++) texts.push(rootTexts[index]);
    this.measure();
    if (this.bytes > MAX_LINE_BYTES || texts.length > MAX_DEPTH) this.shorten();
  }

  private measure(): void {
    const { values, length } = this.texts;
    const table = this.tree.frames.texts;
    let bytes = length;
    let low = SEED;
    let high = 1;
    for (let depth = 0; depth < length; depth++) {
      bytes += table.lengthOf(values[depth]);
      low = mix(low, values[depth]);
      high = mix(high + depth, values[depth]);
    }
    this.bytes = bytes;
    this.hashLow = low;
    this.hashHigh = high;
  }

  /** Keeps the outer and the inner frames that fit in a line, with `[truncated]` between them. */
  private shorten(): void {
    const table = this.tree.frames.texts;
    const fitting = (candidates: number[]): number[] => {
      let bytes = TRUNCATED.length;
      return candidates.slice(0, MAX_DEPTH / 2 - 1).filter((text) => {
        bytes += table.lengthOf(text) + 1;
        return bytes <= MAX_LINE_BYTES / 2;
      });
    };
    const all = [...this.texts.view()];
    const outer = fitting(all.toReversed()).reverse();
    this.texts.length = 0;
    for (const text of [...fitting(all.slice(0, -outer.length)), this.truncated, ...outer]) this.texts.push(text);
    this.measure();
  }
}

/** One upload's worth of a series. `index` counts the parts of that series from 0. */
export class Part {
  /** The most that it counts for toward the server's limit. */
  private bytes = 0;
  /** The most that its folded text takes. */
  private textBytes = 0;
  /** The texts of all its lines, each line's outermost first. Stacks that are spelled alike share a line. */
  private readonly texts = new IntList();
  private readonly lines: { end: number; weight: number; events: number }[] = [];
  private readonly lineIds = new KeyTable(2);
  /** A name counts once in a part. */
  private readonly hasText: Uint8Array;

  constructor(
    readonly series: string,
    readonly index: number,
    private readonly table: StringTable,
    private readonly isText: boolean,
  ) {
    this.hasText = new Uint8Array(table.size);
  }

  /** Returns false if there is no room for the line that was read last. */
  add(line: LineReader, weight: number, events: number): boolean {
    const { table, hasText } = this;
    const known = this.lines[this.lineIds.find(line.hashLow, line.hashHigh) - 1];
    if (known) {
      known.weight += weight;
      known.events += events;
      return true;
    }
    const { values, length } = line.texts;
    let bytes = this.bytes + BYTES_PER_STACK + Math.max(this.isText ? line.bytes : 0, length * BYTES_PER_FRAME);
    if (this.lines.length === MAX_STACKS || bytes + line.bytes + length * BYTES_PER_NAME > MAX_PART_BYTES) return false;
    const end = this.texts.extend(length) + length;
    const kept = this.texts.values;
    for (let depth = 0; depth < length; depth++) {
      const text = values[depth];
      kept[end - 1 - depth] = text;
      if (hasText[text] === 0) bytes += table.lengthOf(text) + BYTES_PER_NAME;
      hasText[text] = 1;
    }
    this.bytes = bytes;
    this.textBytes += line.bytes + MAX_COUNT_BYTES;
    this.lineIds.intern(line.hashLow, line.hashHigh);
    this.lines.push({ end, weight, events });
    return true;
  }

  /** Writes it as folded text, with each weight times `scale`. */
  folded(buffers: ReusedBuffer, scale: number): Buffer {
    const body = buffers.take(this.textBytes + WORD_BYTES);
    const [view, { values }, { table }] = [dataViewOf(body), this.texts, this];
    let at = 0;
    let next = 0;
    for (const { end, weight } of this.lines) {
      while (next < end) {
        at = table.copy(values[next++], view, at);
        body[at++] = next < end ? SEMICOLON : SPACE;
      }
      at = writeAscii(body, at, String(weight * scale));
      body[at++] = NEWLINE;
    }
    return body.subarray(0, at);
  }

  /** Gives it as a tree of its own, for pprof. */
  tree(): CallTree {
    const [tree, frameIds] = [new CallTree(), new Int32Array(this.hasText.length)];
    let next = 0;
    for (const { end, weight, events } of this.lines) {
      let node = ROOT;
      for (; next < end; next++) {
        const text = this.texts.values[next];
        frameIds[text] ||= tree.intern(this.table.textOf(text));
        node = tree.childById(node, frameIds[text]);
      }
      tree.add(node, weight, events);
    }
    return tree;
  }
}

const idleReader = new LineReader(new CallTree());
keepCompiledCodeOf(idleReader, new Part('', 0, idleReader.tree.frames.texts, true));

/** Divides an aggregation by series, and each series into parts within the server's limits. */
export function* splitAggregation(aggregation: Aggregation, naming: Naming, isText: boolean): Generator<Part> {
  const { window, samples } = aggregation;
  const [line, table] = [new LineReader(window), window.frames.texts];
  for (const [series, owners] of ownersOf(aggregation, naming)) {
    let part = new Part(series, 0, table, isText);
    for (const owner of owners) {
      for (const { node, weight, events } of stacksIn(samples, owner.rows)) {
        line.read(owner, node);
        while (!part.add(line, weight, events)) {
          yield part;
          part = new Part(series, part.index + 1, table, isText);
        }
      }
    }
    yield part;
  }
}

/** Sums the rows by their nodes. */
function stacksIn(samples: Samples, rows: number[]): { node: number; weight: number; events: number }[] {
  const [ids, stacks] = [new KeyTable(1), [] as ReturnType<typeof stacksIn>];
  for (const row of rows) {
    const node = samples.get(row, SAMPLE.node);
    const index = ids.intern(node) - 1;
    if (index === stacks.length) stacks.push({ node, weight: 0, events: 0 });
    stacks[index].weight += samples.get(row, SAMPLE.weight);
    stacks[index].events += samples.get(row, SAMPLE.events);
  }
  return stacks;
}
