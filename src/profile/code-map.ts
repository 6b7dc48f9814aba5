import { FormatError } from '../base/errors.js';
import { KeyTable } from '../base/hash-tables.js';
import { grown, IntList } from '../base/typed-arrays.js';
import { type FrameData, FrameTable } from './frame-table.js';
import type { FunctionRow } from './frames.js';

/** The parent of a path that is the function itself. */
export const OUTERMOST = -1;
const MAX_PATHS = 1 << 18;
const PATH = { parent: 0, function: 1, line: 2, fields: 3 };

/**
 * What the positions in one function's code mean, in a form that outlives the code. A path is a line of a function,
 * below the path that it is inlined in. Path 0 is the function itself, with no line.
 */
export interface CodeMap<F = FunctionRow> {
  functions: F[];
  /** These come in runs of three: the parent, the index of the function, and the line. */
  paths: Int32Array | Int16Array;
  /**
   * These come in runs of two: the position at which a stretch of code ends, and twice its path. Each begins where the
   * last ended. One is added to the second number if the path is known only at the stretch's last position.
   */
  stretches: Int32Array | Uint16Array;
}

export type CodeMapView<F> = Omit<CodeMap, 'functions'> & { functions: ArrayLike<F> };

export class CodeMapBuilder {
  private readonly functions = new Map<FunctionRow, number>();
  /** A path's number is one less than its row's. */
  private readonly paths = new KeyTable(PATH.fields);
  private readonly stretches: number[] = [];

  constructor(own: FunctionRow) {
    this.path(OUTERMOST, own, 0);
  }

  /** Rows are told apart by their identity. */
  path(parent: number, row: FunctionRow, line: number): number {
    const { functions, paths } = this;
    const index = functions.get(row) ?? functions.set(row, functions.size).size - 1;
    if (paths.size > MAX_PATHS) throw new FormatError(`a function has over ${MAX_PATHS} lines`);
    return paths.intern(parent, index, line > 0 && line < 2 ** 31 ? line : 0) - 1;
  }

  /** Gives a path to the code from the last end up to this one. */
  until(end: number, path: number): void {
    const { stretches } = this;
    const { length } = stretches;
    if (end <= (length && stretches[length - 2])) return;
    if (length > 0 && stretches[length - 1] === 2 * path) stretches[length - 2] = end;
    else stretches.push(end, 2 * path);
  }

  /**
   * Gives a path to the one position before this end. The code between two such points gets the frames that both have.
   * The last point of a map is for the calls that have none of their own.
   */
  point(end: number, path: number): void {
    const { stretches } = this;
    if (end > (stretches.length && stretches[stretches.length - 2])) stretches.push(end, 2 * path + 1);
  }

  build(): CodeMap {
    return {
      functions: [...this.functions.keys()],
      paths: this.paths.cells.subarray(PATH.fields, PATH.fields * this.paths.size),
      stretches: new Int32Array(this.stretches),
    };
  }
}

export const NO_FRAMES: CodeMap = { functions: [], paths: new Int32Array(), stretches: new Int32Array() };

const OWN_PATH = Int16Array.of(OUTERMOST, 0, 0);

/** Gives the map of code that has no lines. */
export const oneFrame = (row: FunctionRow): CodeMap => ({ ...NO_FRAMES, functions: [row], paths: OWN_PATH });

/** Stands for the position of a call. Where a map has points, a call has one of its own or its place is not known. */
export const ofCall = (position: number): number => -2 - position;

type Visitor<F> = (of: F, line: number, isInnermost: boolean) => void;

/** Gives a path and its parents as offsets in `paths`, outermost first. */
function chainOf(paths: CodeMap['paths'], path: number): number[] {
  const chain: number[] = [];
  for (let at = path; at !== OUTERMOST; at = paths[PATH.fields * at + PATH.parent]) chain.push(PATH.fields * at);
  return chain.reverse();
}

/** Visits the frames down to the first that differs. One that differs only in its line is kept, without a line. */
function forEachSharedFrame<F>({ functions, paths }: CodeMapView<F>, one: number, other: number, visit: Visitor<F>) {
  const [chain, others] = [chainOf(paths, one), chainOf(paths, other)];
  let depth = 0;
  while (depth < chain.length && chain[depth] === others[depth]) depth++;
  const isSameFunction =
    depth < chain.length && paths[chain[depth] + PATH.function] === paths[others[depth] + PATH.function];
  const count = isSameFunction ? depth + 1 : depth;
  for (let index = 0; index < count; index++) {
    const line = index < depth ? paths[chain[index] + PATH.line] : 0;
    visit(functions[paths[chain[index] + PATH.function]], line, index === count - 1);
  }
}

/** Visits the frames at a position, outermost first. The position -1 stands for the function alone. */
export function forEachFrameAt<F>(code: CodeMapView<F>, given: number, visit: Visitor<F>): void {
  const { functions, paths, stretches } = code;
  if (functions.length === 0) return;
  const position = given < 0 ? ofCall(given) : given;
  let [low, high] = [0, position < 0 ? 0 : stretches.length / 2];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (stretches[2 * middle] <= position) low = middle + 1;
    else high = middle;
  }
  const descend = (path: number, isInnermost: boolean): void => {
    const at = PATH.fields * path;
    if (paths[at + PATH.parent] !== OUTERMOST) descend(paths[at + PATH.parent], false);
    visit(functions[paths[at + PATH.function]], paths[at + PATH.line], isInnermost);
  };
  const found = position >= 0 && 2 * low < stretches.length ? stretches[2 * low + 1] : 0;
  if (found % 2 === 0 || stretches[2 * low] === position + 1) descend(found >> 1, true);
  else if (given < 0) descend(stretches[stretches.length - 1] >> 1, true);
  else forEachSharedFrame(code, found >> 1, low > 0 ? stretches[2 * low - 1] >> 1 : 0, visit);
}

/** The words before each packed map: the lengths of its three parts, and whether it has 16-bit numbers. */
const HEAD = { functions: 0, paths: 1, stretches: 2, isNarrow: 3, words: 4 };

/** The last stretch often runs to the end of the code, which a runtime says with one of these. */
const isEndless = (end: number): boolean => end === 2 ** 16 || end >= 2 ** 30;

function fitsIn16Bits({ paths, stretches }: CodeMapView<number>): boolean {
  for (let at = 0; at < paths.length; at++) if (paths[at] > 0x7fff) return false;
  for (let at = 0; at < stretches.length; at++)
    if (stretches[at] > 0xffff && !(at === stretches.length - 2 && isEndless(stretches[at]))) return false;
  return true;
}

export interface PackedCodeData {
  frames: FrameData;
  words: Int32Array;
}

/** Code maps one after another in one array, with one table of their functions. Each is known by its offset. */
export class PackedCode {
  readonly frames: FrameTable;
  private readonly words: IntList;
  /** A function that is inlined in many others is spelled once. */
  private readonly rowIds = new WeakMap<FunctionRow, number>();

  /** The ids that its functions have in the table that last adopted them. */
  private adopted = { into: new WeakRef(this), ids: new Int32Array(0) } as { into: WeakRef<object>; ids: Int32Array };

  /** One that is made from another's `data` serves only to copy from. */
  constructor(data?: PackedCodeData) {
    this.frames = new FrameTable(data?.frames);
    // No map is at offset 0, so that can stand for none.
    this.words = new IntList(data?.words ?? new Int32Array(1));
  }

  get data(): PackedCodeData {
    return { frames: this.frames.data, words: this.words.view() };
  }

  get bytes(): number {
    return 4 * this.words.length + this.frames.bytes;
  }

  /** Gives roughly the most bytes that a copy of one map takes. */
  bytesAt(offset: number): number {
    const { values } = this.words;
    return 4 * (values[offset + HEAD.paths] + values[offset + HEAD.stretches]) + 256 * values[offset + HEAD.functions];
  }

  add(code: CodeMap): number {
    return this.append(code, (row) => this.rowIds.get(row) ?? this.internRow(row));
  }

  copy(from: PackedCode, offset: number): number {
    return this.append(from.at(offset), from.adopterFor(this.frames));
  }

  /** Gives the id in another table of each of its functions, which is copied there once. */
  adopterFor(table: FrameTable): (id: number) => number {
    const { adopted, frames } = this;
    if (adopted.into.deref() !== table) Object.assign(adopted, { into: new WeakRef(table), ids: new Int32Array(0) });
    return (id) => {
      if (id >= adopted.ids.length) adopted.ids = grown(adopted.ids, 2 * id);
      adopted.ids[id] ||= table.adoptFunction(frames, id);
      return adopted.ids[id];
    };
  }

  /** Its functions are ids in `frames`. The views hold until another map is added. */
  at(offset: number): CodeMapView<number> {
    const { values } = this.words;
    const [start, paths, stretches] = [
      offset + HEAD.words,
      values[offset + HEAD.paths],
      values[offset + HEAD.stretches],
    ];
    const functions = values.subarray(start, start + values[offset + HEAD.functions]);
    const at = functions.byteOffset + functions.byteLength;
    const { buffer } = values;
    return values[offset + HEAD.isNarrow]
      ? {
          functions,
          paths: new Int16Array(buffer, at, paths),
          stretches: new Uint16Array(buffer, at + 2 * paths, stretches),
        }
      : {
          functions,
          paths: new Int32Array(buffer, at, paths),
          stretches: new Int32Array(buffer, at + 4 * paths, stretches),
        };
  }

  private internRow(row: FunctionRow): number {
    const id = this.frames.internRow(row);
    this.rowIds.set(row, id);
    return id;
  }

  private append<F>(code: CodeMapView<F>, idOf: (of: F) => number): number {
    const { functions, paths, stretches } = code;
    const isNarrow = paths instanceof Int16Array || fitsIn16Bits({ functions: [], paths, stretches });
    const offset = this.words.extend(
      HEAD.words + functions.length + Math.ceil((paths.length + stretches.length) / (isNarrow ? 2 : 1)),
    );
    const { values } = this.words;
    values.set([functions.length, paths.length, stretches.length, Number(isNarrow)], offset);
    for (let index = 0; index < functions.length; index++) values[offset + HEAD.words + index] = idOf(functions[index]);
    const packed = this.at(offset);
    packed.paths.set(paths);
    packed.stretches.set(stretches);
    if (isNarrow && isEndless(stretches.at(-2) ?? 0)) packed.stretches[stretches.length - 2] = 0xffff;
    return offset;
  }
}

/** How a reader sends code maps. `offsets` has 0 for a map that is missing. */
export interface CodeBatch {
  data: PackedCodeData;
  offsets: number[];
}

export function batchOf(maps: (CodeMap | undefined)[]): CodeBatch {
  const packed = new PackedCode();
  const offsets = maps.map((code) => (code ? packed.add(code) : 0));
  return { data: packed.data, offsets };
}
