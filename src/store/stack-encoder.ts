import { constants, deflateRawSync } from 'node:zlib';
import { ByteWriter } from '../base/byte-writer.js';
import { joinedColumns } from '../base/columns.js';
import { commonPrefix, KeyTable, type StringTable } from '../base/hash-tables.js';
import { grown, IntList, lastAtOrBelow, lowHalf } from '../base/typed-arrays.js';
import { type Aggregation, SAMPLE, type Samples } from '../profile/aggregation.js';
import type { CallTree } from '../profile/call-tree.js';
import { WAKE, type Wakes } from '../profile/wakes.js';
import { COLUMNS, type ColumnName, type Columns, Dictionaries, NODE, REFERENCE, STEP } from './stack-columns.js';

/** A larger column is compressed less thoroughly, since nothing else runs meanwhile. */
const LARGE_COLUMN_BYTES = 256 << 10;
/** Only in these is a search for repeated strings worth its time. The others come out about as small without one. */
const REPEATING_COLUMNS: ColumnName[] = ['steps', 'texts', 'details', 'weights', 'events', 'waits', 'firstAddresses'];

/** A number's lowest byte is close to random and its others are not, so each compresses better by itself. */
function writeSplit(lows: ByteWriter, highs: ByteWriter, number: number, firstHigh = 0): void {
  lows.u8(number & 0xff);
  highs.uleb(firstHigh + (number >>> 8));
}

/** Writes the aggregations of one tree, each on top of those before. */
export class StackEncoder {
  private readonly out = Object.fromEntries(COLUMNS.map((name) => [name, new ByteWriter()])) as Columns<ByteWriter>;
  private readonly dictionaries = new Dictionaries();
  private writtenNodes = 1;
  /** These hold each frame's number in the file, and each function's, by the ids in the tree's table. */
  private frameNumbers = new Int32Array(0);
  private functionNumbers = new Int32Array(0);
  /** These hold how many callees a frame has had, and the function of the last, by the frame's number. */
  private readonly calleeCounts = new IntList();
  private readonly lastCallees = new IntList();
  /** These hold a function's last line and its last address, by its number. */
  private readonly lastLines = [0];
  private readonly lastAddresses = [0];
  /** This maps a frame's number and a callee's id to the callee's rank. */
  private readonly callees = new KeyTable(2, 3);
  /** This maps an origin's id to the text of its last function. A row's id is the origin's number. */
  private readonly origins = new KeyTable(1, 2);
  private readonly referredNodes = new KeyTable(1);
  private readonly threads = new KeyTable(1);

  constructor(readonly tree: CallTree) {
    this.calleeCounts.push(0);
    this.lastCallees.push(0);
  }

  encode({ samples, wakes }: Pick<Aggregation, 'samples' | 'wakes'>): Buffer {
    const { out } = this;
    for (const name of COLUMNS) out[name].clear();
    let lastNode = this.writtenNodes - 1;
    for (let row = 0; row < samples.count; row++) lastNode = Math.max(lastNode, samples.get(row, SAMPLE.node));
    for (let row = 0; wakes && row < wakes.count; row++)
      lastNode = Math.max(lastNode, wakes.get(row, WAKE.node), wakes.get(row, WAKE.waker));
    const head = new ByteWriter();
    for (const number of [this.writtenNodes, lastNode + 1, samples.slotMs, samples.count, wakes ? wakes.count + 1 : 0])
      head.uleb(number);
    this.writeSamples(samples, this.writeNodes(lastNode + 1));
    if (wakes) this.writeWaits(wakes);
    const deflated = COLUMNS.map((name) => ({ bytes: this.deflated(name) }));
    return Buffer.concat([head.bytes, joinedColumns(deflated)]);
  }

  private deflated(name: ColumnName): Buffer {
    const [{ bytes }, dictionary] = [this.out[name], this.dictionaries.of(name)];
    if (bytes.length === 0) return bytes;
    this.dictionaries.add(name, bytes);
    const strategy = REPEATING_COLUMNS.includes(name) ? constants.Z_DEFAULT_STRATEGY : constants.Z_RLE;
    return deflateRawSync(bytes, { level: bytes.length < LARGE_COLUMN_BYTES ? 6 : 1, strategy, dictionary });
  }

  /** A run is a chain of nodes, each the child of the one before. Returns the last node of each. */
  private writeNodes(size: number): Int32Array {
    const { out, tree } = this;
    if (this.frameNumbers.length < tree.frames.size) {
      this.frameNumbers = grown(this.frameNumbers, 2 * tree.frames.size);
      this.functionNumbers = grown(this.functionNumbers, 2 * tree.frames.size);
    }
    const ends = new IntList();
    for (let node = this.writtenNodes; node < size; node++) {
      const parent = tree.parentOf(node);
      if (parent !== node - 1 || node === this.writtenNodes) this.writeNode(parent);
      this.writeStep(tree.nameIdOf(parent), tree.nameIdOf(node));
      if (node + 1 < size && tree.parentOf(node + 1) === node) continue;
      out.steps.uleb(STEP.end);
      ends.push(node);
    }
    this.writtenNodes = size;
    return ends.view();
  }

  private writeStep(callerId: number, id: number): void {
    const { out, callees } = this;
    const caller = this.frameNumbers[callerId];
    const known = callees.size;
    const callee = callees.intern(caller, id);
    if (callee < known) out.steps.uleb(STEP.firstRank + callees.get(callee, 2));
    else {
      callees.set(callee, 2, this.calleeCounts.values[caller]++);
      this.writeCallee(callerId, id);
    }
  }

  private writeCallee(callerId: number, id: number): void {
    const { out } = this;
    const { frames } = this.tree;
    const [caller, functionId] = [this.frameNumbers[callerId], frames.functionOf(id)];
    out.steps.uleb(this.frameNumbers[id] === 0 ? STEP.newFrame : STEP.knownFrame);
    if (this.frameNumbers[id] !== 0) writeSplit(out.frameLows, out.frameHighs, this.frameNumbers[id]);
    else {
      if (this.functionNumbers[functionId] === 0) this.writeFunction(functionId, frames.originIdOf(callerId));
      else if (this.functionNumbers[functionId] === this.lastCallees.values[caller])
        out.functions.uleb(REFERENCE.asBefore);
      else writeSplit(out.functionLows, out.functions, this.functionNumbers[functionId], REFERENCE.firstNumber);
      const [number, line, address] = [this.functionNumbers[functionId], frames.lineOf(id), frames.addressOf(id)];
      out.lines.zigzag(line - this.lastLines[number]);
      (this.lastAddresses[number] === 0 ? out.firstAddresses : out.addresses).zigzag(
        address - this.lastAddresses[number],
      );
      this.lastLines[number] = line;
      this.lastAddresses[number] = address;
      this.frameNumbers[id] = this.calleeCounts.length;
      this.calleeCounts.push(0);
      this.lastCallees.push(0);
    }
    this.lastCallees.values[caller] = this.functionNumbers[functionId];
  }

  /** A text is written as what it shares with the last of the same origin, and the rest. */
  private writeFunction(id: number, callerOrigin: number): void {
    const { out } = this;
    const { frames } = this.tree;
    const { texts, details } = frames;
    const write = (column: ByteWriter, table: StringTable, string: number, from = 0) => {
      out.lengths.uleb(table.lengthOf(string) - from);
      column.raw(table.bytes, table.startOf(string) + from, table.lengthOf(string) - from);
    };
    this.functionNumbers[id] = this.lastLines.push(frames.startLineOf(id)) - 1;
    out.startLines.uleb(frames.startLineOf(id));
    this.lastAddresses.push(0);
    out.functions.uleb(REFERENCE.isNew);
    const [known, originId, text] = [this.origins.size, frames.originIdOf(id), frames.textIdOf(id)];
    const origin = this.origins.intern(originId);
    if (origin === known) {
      out.origins.uleb(REFERENCE.isNew);
      write(out.details, details, originId);
    } else out.origins.uleb(originId === callerOrigin ? REFERENCE.asBefore : REFERENCE.firstNumber + origin);
    const last = this.origins.get(origin, 1);
    const length = Math.min(texts.lengthOf(last), texts.lengthOf(text));
    const shared = commonPrefix(texts.view, texts.startOf(last), texts.view, texts.startOf(text), length);
    this.origins.set(origin, 1, text);
    out.lengths.uleb(2 * shared + Number(frames.ownNameIdOf(id) !== 0));
    write(out.texts, texts, text, shared);
    if (frames.ownNameIdOf(id) !== 0) write(out.details, details, frames.ownNameIdOf(id));
  }

  private writeNode(node: number): void {
    const { out } = this;
    const known = this.referredNodes.size;
    const ordinal = this.referredNodes.intern(node);
    out.nodeKinds.uleb(ordinal < known ? NODE.referredBefore : NODE.byNumber);
    writeSplit(out.nodeLows, out.nodeHighs, ordinal < known ? ordinal : node);
  }

  private writeThread(thread: number): void {
    const { out } = this;
    const known = this.threads.size;
    const rank = this.threads.intern(lowHalf(thread));
    out.threads.uleb(rank < known ? rank : 0);
    if (rank === known) out.threads.uleb(thread);
  }

  private writeSamples(samples: Samples, runEnds: Int32Array): void {
    const { out } = this;
    // What was merged from version 1 may have fractions. Rounding the running sums keeps the totals.
    let [nextRun, lastSlot, lastNode, weight, events] = [0, 0, -1, 0, 0];
    for (let row = 0; row < samples.count; row++) {
      const node = samples.get(row, SAMPLE.node);
      let run = nextRun;
      if (runEnds[run] < node) run = lastAtOrBelow(runEnds, node);
      if (runEnds[run] === node) {
        out.nodeKinds.uleb(NODE.firstRunEnd + 1 + run - nextRun);
        this.referredNodes.intern(node);
        nextRun = run + 1;
      } else if (node === lastNode) out.nodeKinds.uleb(NODE.firstRunEnd);
      else this.writeNode(node);
      lastNode = node;
      weight += samples.get(row, SAMPLE.weight);
      events += samples.get(row, SAMPLE.events);
      out.weights.uleb(Math.max(0, Math.round(weight)));
      out.events.uleb(Math.max(0, Math.round(events)));
      weight -= Math.round(weight);
      events -= Math.round(events);
      if (samples.slotMs === 0) continue;
      const slot = Math.floor(samples.get(row, SAMPLE.atMs) / samples.slotMs);
      out.slots.zigzag(slot - lastSlot);
      lastSlot = slot;
      this.writeThread(samples.get(row, SAMPLE.thread));
    }
  }

  /** Writes the long waits, with their times to the microsecond. */
  private writeWaits(wakes: Wakes): void {
    const { out } = this;
    for (let row = 0, lastUs = 0; row < wakes.count; row++) {
      const untilUs = Math.round(wakes.get(row, WAKE.untilMs) * 1000);
      out.waits.zigzag(untilUs - lastUs);
      out.waits.uleb(Math.max(0, untilUs - Math.round(wakes.get(row, WAKE.fromMs) * 1000)));
      lastUs = untilUs;
      for (const column of [WAKE.node, WAKE.waker]) this.writeNode(wakes.get(row, column));
      for (const column of [WAKE.thread, WAKE.wakerThread]) this.writeThread(wakes.get(row, column));
    }
  }
}
