import { FormatError } from '../base/errors.js';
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
  /** In runs of three: the parent, the index of the function, and the line. */
  paths: Int32Array;
  /** In runs of two: the position at which a stretch of code ends, and its path. Each begins where the last ended. */
  stretches: Int32Array;
}

export class CodeMapBuilder {
  private readonly functions = new Map<FunctionRow, number>();
  private readonly paths: number[] = [];
  private readonly pathIds = new Map<string, number>();
  private readonly stretches: number[] = [];

  constructor(own: FunctionRow) {
    this.path(OUTERMOST, own, 0);
  }

  /** Rows are told apart by their identity. */
  path(parent: number, row: FunctionRow, line: number): number {
    const index = this.functions.get(row) ?? this.functions.size;
    this.functions.set(row, index);
    const key = `${parent} ${index} ${line}`;
    const known = this.pathIds.get(key);
    if (known !== undefined) return known;
    if (this.pathIds.size === MAX_PATHS) throw new FormatError(`a function has over ${MAX_PATHS} lines`);
    this.pathIds.set(key, this.pathIds.size);
    return this.paths.push(parent, index, line > 0 && line < 2 ** 31 ? line : 0) / PATH.fields - 1;
  }

  /** Gives a path to the code from the last end up to this one. */
  until(end: number, path: number): void {
    const { stretches } = this;
    if (end <= (stretches.at(-2) ?? 0)) return;
    if (stretches.at(-1) === path) stretches[stretches.length - 2] = end;
    else stretches.push(end, path);
  }

  build(): CodeMap {
    return {
      functions: [...this.functions.keys()],
      paths: Int32Array.from(this.paths),
      stretches: Int32Array.from(this.stretches),
    };
  }
}

/** For code with no lines. */
export const oneFrame = (row: FunctionRow): CodeMap => new CodeMapBuilder(row).build();

export const NO_FRAMES: CodeMap = { functions: [], paths: new Int32Array(), stretches: new Int32Array() };

/** With each function replaced. It is a copy, since an array from another process is a view of a whole message. */
export function mappedCode<F, G>({ functions, paths, stretches }: CodeMap<F>, replace: (from: F) => G): CodeMap<G> {
  return { functions: functions.map(replace), paths: paths.slice(), stretches: stretches.slice() };
}

export const bytesOfCode = ({ functions, paths, stretches }: CodeMap<unknown>): number =>
  512 + 8 * functions.length + paths.byteLength + stretches.byteLength;

/** Visits the frames at a position, outermost first. A negative position stands for the function alone. */
export function forEachFrameAt<F>(
  code: CodeMap<F>,
  position: number,
  visit: (of: F, line: number, isInnermost: boolean) => void,
): void {
  const { functions, paths, stretches } = code;
  if (functions.length === 0) return;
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
  descend(position >= 0 && 2 * low < stretches.length ? stretches[2 * low + 1] : 0, true);
}
