import { inflateRawSync } from 'node:zlib';
import { ByteCursor } from '../base/byte-cursor.js';
import { columnsOf } from '../base/columns.js';
import { FormatError, messageOf } from '../base/errors.js';
import { dataViewOf } from '../base/hash-tables.js';
import { grown, IntList } from '../base/typed-arrays.js';
import { FOLDED_LIMITS } from '../formats/folded-reader.js';
import { type Aggregation, Samples } from '../profile/aggregation.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import { type PlaceChoice, wantsPlaces } from '../profile/detail.js';
import type { FrameTable } from '../profile/frame-table.js';
import { MAX_TIME_MS } from '../profile/local-time.js';
import { Wakes } from '../profile/wakes.js';
import { COLUMNS, type Columns, Dictionaries, NODE, REFERENCE, STEP } from './stack-columns.js';

const MAX_ROWS = 32e6;
const MAX_BODY_BYTES = 256 << 20;

function checked(number: number | undefined, limit: number, what: string): number {
  if (number !== undefined && number >= 0 && number < limit) return number;
  throw new FormatError(`it has an invalid ${what}`);
}

function inflated(body: Buffer, dictionaries: Dictionaries): Columns<ByteCursor> {
  let room = MAX_BODY_BYTES;
  const columns = columnsOf(body, COLUMNS.length).map(({ bytes, position, end }, index) => {
    const name = COLUMNS[index];
    try {
      const options = { maxOutputLength: room || 1, dictionary: dictionaries.of(name) };
      const column = end === position ? Buffer.alloc(0) : inflateRawSync(bytes.subarray(position, end), options);
      room -= column.length;
      dictionaries.add(name, column);
      return [name, new ByteCursor(column)];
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
    const from = inflated(body.subarray(head.position), state.dictionaries);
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
      const atMs = checked(slot * slotMs, MAX_TIME_MS, 'time');
      const thread = slotMs > 0 ? state.readThread(from) : 0;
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

/** The columns of a decoded frame. `callees` is where their list begins, which has room up to the next power of two. */
const FRAME = { id: 0, function: 1, lastCallee: 2, callees: 3, calleeCount: 4, columns: 5 };

/** Mirrors what the encoder remembers of one tree. Its arrays go by the numbers in the file. */
class DecodedTree {
  readonly tree: CallTree;
  readonly dictionaries = new Dictionaries();
  private readonly frames = new IntList();
  private readonly calleeLists = new IntList();
  private readonly functions: DecodedFunction[];
  private readonly origins: DecodedOrigin[] = [{ id: 0, textStart: 0, textLength: 0 }];
  /** The functions' texts, one after another. */
  private texts = new Uint8Array(1 << 16);
  private textsView = dataViewOf(this.texts);
  private textBytes = 0;
  private frameOfNode = new Int32Array(1);
  private isReferred = new Uint8Array(1);
  private readonly referredNodes = new IntList();
  private readonly threads = [0];

  constructor(
    private readonly table: FrameTable,
    private readonly places: PlaceChoice | undefined,
  ) {
    this.tree = new CallTree(table);
    this.functions = [{ id: 0, origin: this.origins[0], line: 0, address: 0, hasPlaces: false }];
    this.frames.extend(FRAME.columns);
    this.referredNodes.push(ROOT);
  }

  readNodes(from: Columns<ByteCursor>, size: number): Int32Array {
    const { tree } = this;
    if (size - tree.size > from.steps.end) throw new FormatError('it has an invalid number of frames');
    if (size > this.frameOfNode.length)
      [this.frameOfNode, this.isReferred] = [grown(this.frameOfNode, 2 * size), grown(this.isReferred, 2 * size)];
    tree.reserve(size);
    const ends = new IntList();
    while (tree.size < size) ends.push(this.readRun(from, size));
    return ends.view();
  }

  refer(node: number): void {
    if (this.isReferred[node] === 0) this.referredNodes.push(node);
    this.isReferred[node] = 1;
  }

  readNode(from: Columns<ByteCursor>, kind: number): number {
    const number = from.nodeLows.u8() + 256 * from.nodeHighs.uleb();
    if (kind === NODE.referredBefore)
      return this.referredNodes.values[checked(number, this.referredNodes.length, 'node')];
    this.refer(checked(number, this.tree.size, 'node'));
    return number;
  }

  readThread({ threads }: Columns<ByteCursor>): number {
    return this.threads[threads.uleb() || this.threads.push(threads.uleb()) - 1] ?? 0;
  }

  /** Gives the run's last node. A frame is known here by the index of its first column. */
  private readRun(from: Columns<ByteCursor>, size: number): number {
    const { tree, frames, frameOfNode } = this;
    let node = this.readNode(from, from.nodeKinds.uleb());
    let frame = frameOfNode[node];
    for (let step = from.steps.uleb(); step !== STEP.end; step = from.steps.uleb()) {
      const rank = step - STEP.firstRank;
      if (rank >= frames.values[frame + FRAME.calleeCount]) throw new FormatError('it has an invalid node');
      frame =
        rank < 0
          ? this.readCallee(from, step, frame)
          : this.calleeLists.values[frames.values[frame + FRAME.callees] + rank];
      if (frame === 0 || tree.size === size) throw new FormatError('it has an invalid node');
      node = tree.append(node, frames.values[frame + FRAME.id]);
      frameOfNode[node] = frame;
    }
    return node;
  }

  private readCallee(from: Columns<ByteCursor>, step: number, caller: number): number {
    const { frames, calleeLists } = this;
    const frame =
      step === STEP.knownFrame
        ? checked(FRAME.columns * (from.frameLows.u8() + 256 * from.frameHighs.uleb()), frames.length, 'frame')
        : this.readFrame(from, caller);
    const { values } = frames;
    const count = values[caller + FRAME.calleeCount]++;
    if ((count & (count - 1)) === 0) {
      const start = calleeLists.extend(2 * count || 1);
      for (let rank = 0; rank < count; rank++)
        calleeLists.values[start + rank] = calleeLists.values[values[caller + FRAME.callees] + rank];
      values[caller + FRAME.callees] = start;
    }
    calleeLists.values[values[caller + FRAME.callees] + count] = frame;
    values[caller + FRAME.lastCallee] = values[frame + FRAME.function];
    return frame;
  }

  private readFrame(from: Columns<ByteCursor>, caller: number): number {
    const { frames, functions } = this;
    const reference = from.functions.uleb();
    let number = frames.values[caller + FRAME.lastCallee];
    if (reference === REFERENCE.isNew)
      number = this.readFunction(from, functions[frames.values[caller + FRAME.function]].origin);
    else if (reference >= REFERENCE.firstNumber)
      number = from.functionLows.u8() + 256 * (reference - REFERENCE.firstNumber);
    const own = functions[checked(number, functions.length, 'function')];
    if (own.id === 0 || frames.length > FRAME.columns * FOLDED_LIMITS.names)
      throw new FormatError('it has an invalid function');
    own.line = checked(own.line + from.lines.zigzag(), 2 ** 32, 'line');
    const change = (own.address === 0 ? from.firstAddresses : from.addresses).zigzag();
    own.address = checked(own.address + change, 2 ** 52, 'address');
    const frame = frames.extend(FRAME.columns);
    frames.values[frame + FRAME.id] = own.hasPlaces ? this.table.placeIn(own.id, own.line, own.address) : own.id;
    frames.values[frame + FRAME.function] = number;
    return frame;
  }

  private readDetail({ lengths, details }: Columns<ByteCursor>): number {
    const length = lengths.uleb();
    return this.table.internDetail(details.view, details.skip(length), length);
  }

  /** Reads a new function, and gives its number in the file. */
  private readFunction(from: Columns<ByteCursor>, callerOrigin: DecodedOrigin): number {
    const { table, origins } = this;
    const reference = from.origins.uleb();
    if (reference === REFERENCE.isNew) origins.push({ id: this.readDetail(from), textStart: 0, textLength: 0 });
    const number = reference === REFERENCE.isNew ? origins.length - 1 : reference - REFERENCE.firstNumber;
    // The root's origin is the empty one, which has its own number once a function has had it.
    const isAsRoot = reference === REFERENCE.asBefore && callerOrigin === origins[0];
    const asCaller = isAsRoot ? origins.findLast(({ id }) => id === 0) : callerOrigin;
    const origin = reference === REFERENCE.asBefore ? asCaller : origins[number];
    if (!origin) throw new FormatError('it has an invalid origin');
    const flagged = from.lengths.uleb();
    const text = this.readText(from, origin, checked(Math.floor(flagged / 2), origin.textLength + 1, 'name'));
    const startLine = checked(from.startLines.uleb(), 2 ** 31, 'start line');
    const id = table.functionWith(text, origin.id, flagged % 2 === 1 ? this.readDetail(from) : 0, startLine);
    const hasPlaces = this.places === true || (!!this.places && wantsPlaces(this.places, table.rowOf(id)));
    return this.functions.push({ id, origin, line: startLine, address: 0, hasPlaces }) - 1;
  }

  /** A text begins with `shared` bytes of the last one of its origin. Gives its id in the table. */
  private readText(from: Columns<ByteCursor>, origin: DecodedOrigin, shared: number): number {
    const length = from.lengths.uleb();
    const rest = from.texts.skip(length);
    const start = this.textBytes;
    this.textBytes = checked(start + shared + length, FOLDED_LIMITS.nameBytes, 'length of names');
    if (this.textBytes > this.texts.length) {
      this.texts = grown(this.texts, 2 * this.textBytes);
      this.textsView = dataViewOf(this.texts);
    }
    const { texts } = this;
    const { bytes } = from.texts;
    texts.copyWithin(start, origin.textStart, origin.textStart + shared);
    for (let done = 0; done < length; done++) texts[start + shared + done] = bytes[rest + done];
    origin.textStart = start;
    origin.textLength = shared + length;
    return this.table.internText(this.textsView, start, shared + length);
  }
}

/** An origin's id, and where the text of its last function is. */
interface DecodedOrigin {
  id: number;
  textStart: number;
  textLength: number;
}

interface DecodedFunction {
  id: number;
  origin: DecodedOrigin;
  line: number;
  address: number;
  hasPlaces: boolean;
}
