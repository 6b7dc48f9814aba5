import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { ByteCursor } from '../base/byte-cursor.js';
import { ByteWriter } from '../base/byte-writer.js';
import { columnsOf, joinedColumns } from '../base/columns.js';
import { FormatError, messageOf } from '../base/errors.js';
import { commonPrefix, dataViewOf, KeyTable, type StringTable } from '../base/hash-tables.js';
import { grown, IntList, lastAtOrBelow, lowHalf } from '../base/typed-arrays.js';
import { FOLDED_LIMITS } from '../formats/folded-reader.js';
import { type Aggregation, SAMPLE, Samples } from '../profile/aggregation.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import type { PlaceChoice } from '../profile/detail.js';
import { wantsPlaces } from '../profile/detail.js';
import type { FrameTable } from '../profile/frame-table.js';
import { WAKE, Wakes } from '../profile/wakes.js';

// How version 3 of the store writes stacks. Each record has only the nodes and the frames that the records before it
// lack. A function's callees are mostly those that it had before, so a node is written as its rank among those.

const COLUMNS = [
  'steps',
  'nodeKinds',
  'nodeLows',
  'nodeHighs',
  'frameLows',
  'frameHighs',
  'functions',
  'functionLows',
  'lines',
  'addresses',
  'firstAddresses',
  'origins',
  'lengths',
  'texts',
  'details',
  'slots',
  'threads',
  'weights',
  'events',
  'waits',
  'startLines',
] as const;
type Columns<T> = Record<(typeof COLUMNS)[number], T>;

/** What a step down a run of new nodes is. Past these come the ranks of the parent frame's known callees. */
const STEP = { end: 0, knownFrame: 1, newFrame: 2, firstRank: 3 };
/** How a node is referred to. Past these come the ends of the record's own runs, from the next that has no sample yet. */
const NODE = { referredBefore: 0, byNumber: 1, firstRunEnd: 2 };
/** How a function or an origin is referred to. Past these come their numbers, less their lowest byte for a function. */
const REFERENCE = { isNew: 0, asBefore: 1, firstNumber: 2 };
const MAX_ROWS = 32e6;
/** The year 9999. */
const MAX_TIME_MS = 253402300799999;
const MAX_BODY_BYTES = 256 << 20;
/** A larger column is compressed less thoroughly, since nothing else runs meanwhile. */
const LARGE_COLUMN_BYTES = 256 << 10;

/** A number's lowest byte is close to random and its others are not, so each compresses better by itself. */
function writeSplit(lows: ByteWriter, highs: ByteWriter, number: number, firstHigh = 0): void {
  lows.u8(number & 0xff);
  highs.uleb(firstHigh + (number >>> 8));
}

/** Writes the aggregations of one tree, each on top of those before. */
export class StackEncoder {
  private writtenNodes = 1;
  /** By the ids in the tree's table: each frame's number in the file, and each function's. */
  private frameNumbers = new Int32Array(0);
  private functionNumbers = new Int32Array(0);
  /** By a frame's number: how many callees it has had, and the function of the last. */
  private readonly calleeCounts = new IntList();
  private readonly lastCallees = new IntList();
  /** By a function's number: its last line, and its last address. */
  private readonly lastLines = [0];
  private readonly lastAddresses = [0];
  /** From a frame's number and a callee's id to the callee's rank. */
  private readonly callees = new KeyTable(2, 3);
  /** From an origin's id to the text of its last function. A row's id is the origin's number. */
  private readonly origins = new KeyTable(1, 2);
  private readonly referredNodes = new KeyTable(1);
  private readonly threads = new KeyTable(1);

  constructor(readonly tree: CallTree) {
    this.calleeCounts.push(0);
    this.lastCallees.push(0);
  }

  encode({ samples, wakes }: Pick<Aggregation, 'samples' | 'wakes'>): Buffer {
    const out = Object.fromEntries(COLUMNS.map((name) => [name, new ByteWriter()])) as Columns<ByteWriter>;
    let lastNode = this.writtenNodes - 1;
    for (let row = 0; row < samples.count; row++) lastNode = Math.max(lastNode, samples.get(row, SAMPLE.node));
    for (let row = 0; wakes && row < wakes.count; row++)
      lastNode = Math.max(lastNode, wakes.get(row, WAKE.node), wakes.get(row, WAKE.waker));
    const head = new ByteWriter();
    for (const number of [this.writtenNodes, lastNode + 1, samples.slotMs, samples.count, wakes ? wakes.count + 1 : 0])
      head.uleb(number);
    this.writeSamples(out, samples, this.writeNodes(out, lastNode + 1));
    if (wakes) this.writeWaits(out, wakes);
    const deflated = COLUMNS.map((name) => {
      const { bytes } = out[name];
      return {
        bytes: bytes.length === 0 ? bytes : deflateRawSync(bytes, { level: bytes.length < LARGE_COLUMN_BYTES ? 6 : 1 }),
      };
    });
    return Buffer.concat([head.bytes, joinedColumns(deflated)]);
  }

  /** A run is a chain of nodes, each the child of the one before. Returns the last node of each. */
  private writeNodes(out: Columns<ByteWriter>, size: number): Int32Array {
    const { tree, callees, calleeCounts } = this;
    if (this.frameNumbers.length < tree.frames.size) {
      this.frameNumbers = grown(this.frameNumbers, 2 * tree.frames.size);
      this.functionNumbers = grown(this.functionNumbers, 2 * tree.frames.size);
    }
    const ends = new IntList();
    for (let node = this.writtenNodes; node < size; node++) {
      const parent = tree.parentOf(node);
      if (parent !== node - 1 || node === this.writtenNodes) this.writeNode(out, parent);
      const [caller, id, known] = [this.frameNumbers[tree.nameIdOf(parent)], tree.nameIdOf(node), callees.size];
      const callee = callees.intern(caller, id);
      if (callee < known) out.steps.uleb(STEP.firstRank + callees.get(callee, 2));
      else {
        callees.set(callee, 2, calleeCounts.values[caller]++);
        this.writeCallee(out, tree.nameIdOf(parent), id);
      }
      if (node + 1 < size && tree.parentOf(node + 1) === node) continue;
      out.steps.uleb(STEP.end);
      ends.push(node);
    }
    this.writtenNodes = size;
    return ends.view();
  }

  private writeCallee(out: Columns<ByteWriter>, callerId: number, id: number): void {
    const { frames } = this.tree;
    const [caller, functionId] = [this.frameNumbers[callerId], frames.functionOf(id)];
    out.steps.uleb(this.frameNumbers[id] === 0 ? STEP.newFrame : STEP.knownFrame);
    if (this.frameNumbers[id] !== 0) writeSplit(out.frameLows, out.frameHighs, this.frameNumbers[id]);
    else {
      if (this.functionNumbers[functionId] === 0) this.writeFunction(out, functionId, frames.originIdOf(callerId));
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
  private writeFunction(out: Columns<ByteWriter>, id: number, callerOrigin: number): void {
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

  private writeNode(out: Columns<ByteWriter>, node: number): void {
    const known = this.referredNodes.size;
    const ordinal = this.referredNodes.intern(node);
    out.nodeKinds.uleb(ordinal < known ? NODE.referredBefore : NODE.byNumber);
    writeSplit(out.nodeLows, out.nodeHighs, ordinal < known ? ordinal : node);
  }

  private writeThread(out: Columns<ByteWriter>, thread: number): void {
    const known = this.threads.size;
    const rank = this.threads.intern(lowHalf(thread));
    out.threads.uleb(rank < known ? rank : 0);
    if (rank === known) out.threads.uleb(thread);
  }

  private writeSamples(out: Columns<ByteWriter>, samples: Samples, runEnds: Int32Array): void {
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
      else this.writeNode(out, node);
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
      this.writeThread(out, samples.get(row, SAMPLE.thread));
    }
  }

  /** Their times are kept to the microsecond. */
  private writeWaits(out: Columns<ByteWriter>, wakes: Wakes): void {
    for (let row = 0, lastUs = 0; row < wakes.count; row++) {
      const untilUs = Math.round(wakes.get(row, WAKE.untilMs) * 1000);
      out.waits.zigzag(untilUs - lastUs);
      out.waits.uleb(Math.max(0, untilUs - Math.round(wakes.get(row, WAKE.fromMs) * 1000)));
      lastUs = untilUs;
      for (const column of [WAKE.node, WAKE.waker]) this.writeNode(out, wakes.get(row, column));
      for (const column of [WAKE.thread, WAKE.wakerThread]) this.writeThread(out, wakes.get(row, column));
    }
  }
}

function checked(number: number | undefined, limit: number, what: string): number {
  if (number !== undefined && number >= 0 && number < limit) return number;
  throw new FormatError(`it has an invalid ${what}`);
}

function inflated(body: Buffer): Columns<ByteCursor> {
  let room = MAX_BODY_BYTES;
  const columns = columnsOf(body, COLUMNS.length).map(({ bytes, position, end }, index) => {
    try {
      const column =
        end === position
          ? Buffer.alloc(0)
          : inflateRawSync(bytes.subarray(position, end), { maxOutputLength: room || 1 });
      room -= column.length;
      return [COLUMNS[index], new ByteCursor(column)];
    } catch (error) {
      throw new FormatError(`its stacks are damaged: ${messageOf(error)}`);
    }
  });
  return Object.fromEntries(columns);
}

/** Reads what `StackEncoder` wrote, under the limits of folded text. */
export class StackDecoder {
  private state: DecodedTree;

  /** The frames go into this table. Those whose places are not wanted stand for their functions. */
  constructor(
    private readonly frames: FrameTable,
    private readonly places: PlaceChoice | undefined,
  ) {
    this.state = new DecodedTree(frames, places);
  }

  /** The tree serves only to copy from. A record that has no nodes before it begins a new one. */
  decode(body: Buffer): Pick<Aggregation, 'window' | 'samples' | 'wakes'> {
    const head = new ByteCursor(body);
    const [firstNode, size, slotMs, rows, waits] = [0, 0, 0, 0, 0].map(() => head.uleb());
    if (firstNode === 1) this.state = new DecodedTree(this.frames, this.places);
    const { state } = this;
    if (firstNode !== state.tree.size) throw new FormatError('one of its records is missing');
    const from = inflated(body.subarray(head.position));
    const runEnds = state.readNodes(from, checked(size, FOLDED_LIMITS.frames, 'number of frames'));
    const samples = new Samples(slotMs, checked(rows, Math.min(MAX_ROWS, from.weights.end + 1), 'number of samples'));
    for (let row = 0, nextRun = 0, slot = 0, node = ROOT; row < rows; row++) {
      const kind = from.nodeKinds.uleb();
      if (kind < NODE.firstRunEnd) node = state.readNode(from, kind);
      else if (kind > NODE.firstRunEnd) {
        nextRun += kind - NODE.firstRunEnd;
        node = checked(runEnds[nextRun - 1], size, 'node');
        state.refer(node);
      }
      if (slotMs > 0) slot += from.slots.zigzag();
      const [atMs, thread] = [checked(slot * slotMs, MAX_TIME_MS, 'time'), slotMs > 0 ? state.readThread(from) : 0];
      samples.note(
        atMs,
        node,
        ROOT,
        thread,
        checked(from.weights.uleb(), FOLDED_LIMITS.count, 'weight'),
        from.events.uleb(),
      );
    }
    const wakes = waits > 0 ? new Wakes(state.tree) : undefined;
    for (let untilUs = 0; wakes && wakes.count < checked(waits - 1, MAX_ROWS, 'number of waits'); ) {
      untilUs += from.waits.zigzag();
      const fromUs = checked(untilUs - from.waits.uleb(), 1000 * MAX_TIME_MS, 'wait');
      const [node, waker] = [0, 0].map(() => state.readNode(from, from.nodeKinds.uleb()));
      wakes.addAll([fromUs / 1000, untilUs / 1000, node, waker, state.readThread(from), state.readThread(from)]);
    }
    return { window: state.tree, samples, wakes };
  }
}

/** Mirrors what the encoder remembers of one tree. Its arrays go by the numbers in the file. */
class DecodedTree {
  readonly tree: CallTree;
  private readonly frameOfNode = new IntList();
  private readonly frames: { id: number; function: DecodedFunction; callees: number[]; lastCallee?: DecodedFunction }[];
  private readonly functions: DecodedFunction[];
  private readonly origins: DecodedOrigin[] = [{ id: 0, lastText: Buffer.alloc(0) }];
  private readonly referredNodes = new KeyTable(1);
  private readonly threads = [0];
  private nameBytes = 0;

  constructor(
    private readonly table: FrameTable,
    private readonly places: PlaceChoice | undefined,
  ) {
    this.tree = new CallTree(table);
    this.functions = [{ id: 0, origin: this.origins[0], line: 0, address: 0, hasPlaces: false }];
    this.frames = [{ id: 0, function: this.functions[0], callees: [] }];
    this.frameOfNode.push(0);
  }

  readNodes(from: Columns<ByteCursor>, size: number): Int32Array {
    const { tree, frames, frameOfNode } = this;
    const ends = new IntList();
    while (tree.size < size) {
      let node = this.readNode(from, from.nodeKinds.uleb());
      for (let step = from.steps.uleb(); step !== STEP.end; step = from.steps.uleb()) {
        const caller = frames[frameOfNode.values[node]];
        const frame =
          step < STEP.firstRank ? this.readCallee(from, step, caller) : caller.callees[step - STEP.firstRank];
        if (!frame || tree.size === size) throw new FormatError('it has an invalid node');
        node = tree.append(node, frames[frame].id);
        frameOfNode.push(frame);
      }
      ends.push(node);
    }
    return ends.view();
  }

  refer(node: number): void {
    this.referredNodes.intern(node);
  }

  readNode(from: Columns<ByteCursor>, kind: number): number {
    const number = from.nodeLows.u8() + 256 * from.nodeHighs.uleb();
    if (kind === NODE.referredBefore)
      return this.referredNodes.get(checked(number, this.referredNodes.size, 'node'), 0);
    this.refer(checked(number, this.tree.size, 'node'));
    return number;
  }

  readThread({ threads }: Columns<ByteCursor>): number {
    return this.threads[threads.uleb() || this.threads.push(threads.uleb()) - 1] ?? 0;
  }

  private readCallee(from: Columns<ByteCursor>, step: number, caller: DecodedTree['frames'][number]): number {
    const { frames, functions, table } = this;
    let frame = frames.length;
    if (step === STEP.knownFrame)
      frame = checked(from.frameLows.u8() + 256 * from.frameHighs.uleb(), frames.length, 'frame');
    else {
      const reference = from.functions.uleb();
      let own = reference === REFERENCE.isNew ? this.readFunction(from, caller.function.origin) : caller.lastCallee;
      if (reference >= REFERENCE.firstNumber)
        own = functions[from.functionLows.u8() + 256 * (reference - REFERENCE.firstNumber)];
      if (!own?.id || frames.length > FOLDED_LIMITS.names) throw new FormatError('it has an invalid function');
      own.line = checked(own.line + from.lines.zigzag(), 2 ** 32, 'line');
      own.address = checked(
        own.address + (own.address === 0 ? from.firstAddresses : from.addresses).zigzag(),
        2 ** 52,
        'address',
      );
      frames.push({
        id: own.hasPlaces ? table.placeIn(own.id, own.line, own.address) : own.id,
        function: own,
        callees: [],
      });
    }
    caller.callees.push(frame);
    caller.lastCallee = frames[frame].function;
    return frame;
  }

  private readFunction(from: Columns<ByteCursor>, callerOrigin: DecodedOrigin): DecodedFunction {
    const { table, origins } = this;
    const readDetail = () => {
      const length = from.lengths.uleb();
      return table.internDetail(from.details.view, from.details.skip(length), length);
    };
    const reference = from.origins.uleb();
    if (reference === REFERENCE.isNew) origins.push({ id: readDetail(), lastText: Buffer.alloc(0) });
    const number = reference === REFERENCE.isNew ? origins.length - 1 : reference - REFERENCE.firstNumber;
    // The root's origin is the empty one, which has its own number once a function has had it.
    const asCaller = callerOrigin === origins[0] ? origins.findLast(({ id }) => id === 0) : callerOrigin;
    const origin = reference === REFERENCE.asBefore ? asCaller : origins[number];
    if (!origin) throw new FormatError('it has an invalid origin');
    const [flagged, length] = [from.lengths.uleb(), from.lengths.uleb()];
    const [shared, start] = [
      checked(Math.floor(flagged / 2), origin.lastText.length + 1, 'name'),
      from.texts.skip(length),
    ];
    this.nameBytes = checked(this.nameBytes + shared + length, FOLDED_LIMITS.nameBytes, 'length of names');
    origin.lastText = Buffer.concat([
      origin.lastText.subarray(0, shared),
      from.texts.bytes.subarray(start, start + length),
    ]);
    const text = table.internText(dataViewOf(origin.lastText), 0, shared + length);
    const startLine = checked(from.startLines.uleb(), 2 ** 31, 'start line');
    const id = table.functionWith(text, origin.id, flagged % 2 === 1 ? readDetail() : 0, startLine);
    const hasPlaces = this.places === true || (!!this.places && wantsPlaces(this.places, table.rowOf(id)));
    this.functions.push({ id, origin, line: startLine, address: 0, hasPlaces });
    return this.functions[this.functions.length - 1];
  }
}

interface DecodedOrigin {
  id: number;
  lastText: Buffer;
}

interface DecodedFunction {
  id: number;
  origin: DecodedOrigin;
  line: number;
  address: number;
  hasPlaces: boolean;
}
