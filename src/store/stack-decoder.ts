import { inflateRawSync } from 'node:zlib';
import { ByteCursor } from '../base/byte-cursor.js';
import { columnsOf } from '../base/columns.js';
import { FormatError, messageOf } from '../base/errors.js';
import { dataViewOf, KeyTable } from '../base/hash-tables.js';
import { IntList } from '../base/typed-arrays.js';
import { FOLDED_LIMITS } from '../formats/folded-reader.js';
import { type Aggregation, Samples } from '../profile/aggregation.js';
import { CallTree, ROOT } from '../profile/call-tree.js';
import type { PlaceChoice } from '../profile/detail.js';
import { wantsPlaces } from '../profile/detail.js';
import type { FrameTable } from '../profile/frame-table.js';
import { Wakes } from '../profile/wakes.js';
import { COLUMNS, type Columns, NODE, REFERENCE, STEP } from './stack-columns.js';

const MAX_ROWS = 32e6;
/** The year 9999. */
const MAX_TIME_MS = 253402300799999;
const MAX_BODY_BYTES = 256 << 20;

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
