import { dataViewOf, hashOfPair, KeyTable, mix, WORD_BYTES } from '../../base/hash-tables.js';
import type { ReusedBuffer } from '../../base/reused-buffer.js';
import { IntList } from '../../base/typed-arrays.js';
import { writeAscii } from '../../formats/folded-writer.js';
import { type Aggregation, SAMPLE } from '../../profile/aggregation.js';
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

/** Stacks that are spelled alike, whatever their lines and addresses. */
interface Line {
  owner: Owner;
  node: number;
  weight: number;
  events: number;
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

  constructor(readonly tree: CallTree) {}

  read({ top, rootTexts }: Owner, end: number): void {
    const { tree, texts } = this;
    const { frames } = tree;
    texts.length = 0;
    for (let node = end; node !== top; node = tree.parentOf(node)) texts.push(frames.textIdOf(tree.nameIdOf(node)));
    for (let index = 0; index < rootTexts.length; index++) texts.push(rootTexts[index]);
    this.measure();
    if (this.bytes > MAX_LINE_BYTES || texts.length > MAX_DEPTH) this.shorten();
  }

  private measure(): void {
    const [{ values, length }, table] = [this.texts, this.tree.frames.texts];
    this.bytes = length;
    for (let index = 0; index < length; index++) this.bytes += table.lengthOf(values[index]);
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
    for (const text of [...fitting(all.slice(0, -outer.length)), table.intern(TRUNCATED), ...outer])
      this.texts.push(text);
    this.measure();
  }
}

/** One upload's worth of a series. `index` counts the parts of that series from 0. */
export class Part {
  readonly lines: Line[] = [];
  /** The most that its folded text takes. */
  textBytes = 0;
  /** The most that it counts for toward the server's limit. */
  bytes = 0;

  constructor(
    readonly series: string,
    readonly index: number,
    private readonly reader: LineReader,
  ) {}

  /** Writes it as folded text, with each weight times `scale`. */
  folded(buffers: ReusedBuffer, scale: number): Buffer {
    const { reader } = this;
    const body = buffers.take(this.textBytes + WORD_BYTES);
    const [view, table] = [dataViewOf(body), reader.tree.frames.texts];
    let at = 0;
    for (const { owner, node, weight } of this.lines) {
      reader.read(owner, node);
      for (let depth = reader.texts.length - 1; depth >= 0; depth--) {
        at = table.copy(reader.texts.values[depth], view, at);
        body[at++] = depth > 0 ? SEMICOLON : SPACE;
      }
      at = writeAscii(body, at, String(weight * scale));
      body[at++] = NEWLINE;
    }
    return body.subarray(0, at);
  }

  /** Gives it as a tree of its own, for pprof. */
  tree(): CallTree {
    const [{ reader }, tree] = [this, new CallTree()];
    const [table, frameIds] = [reader.tree.frames.texts, new Map<number, number>()];
    for (const { owner, node, weight, events } of this.lines) {
      reader.read(owner, node);
      const end = reader.texts.view().reduceRight((parent, text) => {
        if (!frameIds.has(text)) frameIds.set(text, tree.intern(table.textOf(text)));
        return tree.childById(parent, frameIds.get(text) ?? 0);
      }, ROOT);
      tree.add(end, weight, events);
    }
    return tree;
  }
}

/** Divides an aggregation by series, and each series into parts within the server's limits. */
export function splitAggregation(aggregation: Aggregation, naming: Naming, asText: boolean): Part[] {
  const { window, samples } = aggregation;
  const [reader, table] = [new LineReader(window), window.frames.texts];
  const bySeries = ownersOf(aggregation, naming);
  const parts: Part[] = [];
  /** For each text, how many parts there were when one last had it. A name counts once in a part. */
  const lastParts = new Int32Array(table.size + 1);
  for (const [series, owners] of bySeries) {
    // Lines are told apart by 64 bits of hash, and most samples' lines are known from their nodes.
    const [byHash, byNode, lines] = [new KeyTable(2), new KeyTable(1, 2), [] as Line[]];
    parts.push(new Part(series, 0, reader));
    const addLine = (owner: Owner, node: number): number => {
      reader.read(owner, node);
      const { values, length } = reader.texts;
      let [one, other] = [0, 1];
      for (let depth = 0; depth < length; depth++) {
        one = hashOfPair(one, values[depth]);
        other = mix(other + depth, values[depth]);
      }
      const id = byHash.intern(one, other);
      if (lines[id]) return id;
      const knownBytes = BYTES_PER_STACK + Math.max(asText ? reader.bytes : 0, length * BYTES_PER_FRAME);
      let part = parts[parts.length - 1];
      if (
        part.lines.length === MAX_STACKS ||
        part.bytes + knownBytes + reader.bytes + length * BYTES_PER_NAME > MAX_PART_BYTES
      ) {
        part = new Part(series, part.index + 1, reader);
        parts.push(part);
      }
      for (let depth = 0; depth < length; depth++) {
        if (lastParts[values[depth]] !== parts.length) part.bytes += table.lengthOf(values[depth]) + BYTES_PER_NAME;
        lastParts[values[depth]] = parts.length;
      }
      lines[id] = { owner, node, weight: 0, events: 0 };
      part.lines.push(lines[id]);
      part.bytes += knownBytes;
      part.textBytes += reader.bytes + MAX_COUNT_BYTES;
      return id;
    };
    for (const owner of owners) {
      for (const row of owner.rows) {
        const node = byNode.intern(samples.get(row, SAMPLE.node));
        if (byNode.get(node, 1) === 0) byNode.set(node, 1, addLine(owner, samples.get(row, SAMPLE.node)));
        const line = lines[byNode.get(node, 1)];
        line.weight += samples.get(row, SAMPLE.weight);
        line.events += samples.get(row, SAMPLE.events);
      }
    }
  }
  return parts;
}
