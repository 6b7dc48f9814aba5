import { KeyTable } from '../base/hash-tables.js';
import { IntList, joinHalves } from '../base/typed-arrays.js';
import { FRAME_TYPE, SEGMENT_FLAG } from '../linux/records.js';
import { forEachFrameAt, type PackedCode } from '../profile/code-map.js';
import { FrameTable } from '../profile/frame-table.js';
import { type FunctionRow, UNKNOWN } from '../profile/frames.js';
import { UNNAMED_CAUSES, type UnnamedCause } from '../profile/unnamed-causes.js';
import type { Process } from '../targets/process-table.js';

// Maps the frames that the walker records to the ids of the frames that they stand for.

/**
 * These are the columns of an entry. The first four are a `struct frame`. `scope` is the process for a frame that means
 * nothing in another. `run` is a frame's id, or less than 0 for a list of them. `version` is that of a file's names when
 * they were looked up. `lastSampler` stands for the side and the process whose sample last had the frame.
 */
export const RAW = {
  whereLow: 0,
  whereHigh: 1,
  offset: 2,
  tag: 3,
  scope: 4,
  run: 5,
  state: 6,
  version: 7,
  metInDrain: 8,
  lastSampler: 9,
};
const KEY_COLUMNS = 5;

/** The scopes that are no process. A file's frames mean the same in all, but ours have no lines, and some are hidden. */
export const SCOPE = { shared: 0, ours: -1, hidden: -2 };

/** The flags of an entry's state. Above them is one more than the index of its cause, if it has no name. */
export const STATE = { isResolved: 1, mayChange: 2, lacksLines: 4, endsWait: 8, causeShift: 4 };

export const typeOfTag = (tag: number): number => tag & ((1 << FRAME_TYPE.type_bits) - 1);

/** The frames that one raw frame stands for, outermost first, while they are being looked up. */
export class FrameRun {
  readonly ids = new IntList();
  state = 0;

  constructor(public frames: FrameTable) {}

  reset(): void {
    this.ids.length = 0;
    this.state = STATE.isResolved;
  }

  addRow(row: FunctionRow, address = 0): void {
    this.ids.push(this.frames.placeIn(this.frames.internRow(row), 0, address));
  }

  /** Adds the frames at a position in some code. Only the innermost gets the address. */
  addCode(code: PackedCode, offset: number, position: number, address = 0, ownLine?: number): void {
    const { frames, ids } = this;
    const adopt = code.adopterFor(frames);
    forEachFrameAt(code.at(offset), position, (id, line, isInnermost) =>
      ids.push(frames.placeIn(adopt(id), ownLine ?? line, isInnermost ? address : 0)),
    );
  }

  addUnknown(cause: UnnamedCause): undefined {
    this.ids.push(this.frames.intern(UNKNOWN));
    this.setCause(cause);
  }

  /** A file's missing symbol stays missing until the file's names change. Any other cause may pass. */
  setCause(cause: UnnamedCause): void {
    this.state |=
      ((UNNAMED_CAUSES.indexOf(cause) + 1) << STATE.causeShift) | (cause === 'no_symbol' ? 0 : STATE.mayChange);
  }
}

export class FrameCache {
  readonly table = new KeyTable(KEY_COLUMNS, Object.keys(RAW).length);
  /** Each list is its length, and then the ids. */
  private readonly lists = new IntList();

  constructor(readonly frames = new FrameTable()) {
    // The list at offset 0 is the empty one.
    this.lists.push(0);
  }

  /**
   * Gives the entry for the `struct frame` at this index, which is made if it is new. Generated code may be replaced at
   * any time, so an address in it gets a new entry on each side.
   */
  entryFor(words: Int32Array, at: number, process: Process | undefined, flags: number, side: number): number {
    const tag = words[at + RAW.tag];
    const type = typeOfTag(tag);
    let scope = SCOPE.shared;
    if (type === FRAME_TYPE.runtime_file && flags & SEGMENT_FLAG.hides_runtime_file) scope = SCOPE.hidden;
    else if (type <= FRAME_TYPE.runtime_file) scope = process?.isOurs ? SCOPE.ours : SCOPE.shared;
    else if (type !== FRAME_TYPE.kernel) scope = process?.serial ?? SCOPE.shared;
    const offset = type === FRAME_TYPE.address ? side : words[at + RAW.offset];
    return this.table.intern(words[at + RAW.whereLow], words[at + RAW.whereHigh], offset, tag, scope);
  }

  /** Returns false if the entry's last sample was of this same side and process. */
  isNewFor(entry: number, sampler: number): boolean {
    if (this.table.get(entry, RAW.lastSampler) === sampler) return false;
    this.table.set(entry, RAW.lastSampler, sampler);
    return true;
  }

  stateOf(entry: number): number {
    return this.table.get(entry, RAW.state);
  }

  whereOf(entry: number): number {
    return joinHalves(this.table.get(entry, RAW.whereLow), this.table.get(entry, RAW.whereHigh));
  }

  /** Adds an entry's frames to a stack. */
  appendTo(stack: IntList, entry: number): void {
    const run = this.table.get(entry, RAW.run);
    if (run > 0) stack.push(run);
    else for (let at = 1 - run, end = at + this.lists.values[-run]; at < end; at++) stack.push(this.lists.values[at]);
  }

  store(entry: number, { ids, state }: Pick<FrameRun, 'ids' | 'state'>): void {
    const { lists } = this;
    this.table.set(entry, RAW.state, state);
    this.table.set(entry, RAW.run, ids.length === 1 ? ids.values[0] : ids.length && -lists.length);
    if (ids.length < 2) return;
    lists.push(ids.length);
    for (let index = 0; index < ids.length; index++) lists.push(ids.values[index]);
  }

  /** Gives a function that copies an entry of an older cache into this one, with its frames, and returns its new id. */
  copier(old: FrameCache): (entry: number) => number {
    const [entries, frameIds, ids] = [new Int32Array(old.table.size), new Int32Array(old.frames.size), new IntList()];
    return (entry) => {
      if (entries[entry] !== 0) return entries[entry];
      const { cells, width } = old.table;
      const at = entry * width;
      entries[entry] = this.table.intern(cells[at], cells[at + 1], cells[at + 2], cells[at + 3], cells[at + 4]);
      for (let column = KEY_COLUMNS; column < width; column++)
        this.table.set(entries[entry], column, cells[at + column]);
      ids.length = 0;
      old.appendTo(ids, entry);
      for (let index = 0; index < ids.length; index++) {
        frameIds[ids.values[index]] ||= this.frames.adopt(old.frames, ids.values[index]);
        ids.values[index] = frameIds[ids.values[index]];
      }
      this.store(entries[entry], { ids, state: old.stateOf(entry) });
      return entries[entry];
    };
  }
}
