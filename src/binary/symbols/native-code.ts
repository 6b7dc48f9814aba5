import { type CodeMap, CodeMapBuilder, OUTERMOST, oneFrame } from '../../profile/code-map.js';
import type { FunctionRow } from '../../profile/frames.js';
import { isFoldedName } from './readable-name.js';

/** A function, or a part of one, by its addresses. Positions in its `CodeMap` count from `start`. */
export interface CodeRange {
  start: number;
  end: number;
}

/** A function as its symbol gives it. */
export interface NamedRange {
  range: CodeRange;
  row: FunctionRow;
}

export const MAX_RANGE_BYTES = 4 << 20;

/** Each range has its lines, or null if it has none, or undefined if the reading did not get to it. */
export type LinesFound = (CodeMap | null | undefined)[];

/** Builds the `CodeMap` of native code. The function's own rows have no name, which its symbol is to give them. */
export class NativeCode {
  private readonly rows = new Map<string, FunctionRow>();
  private readonly code = new CodeMapBuilder(this.rowOf('', undefined, false));

  path(parent: number, name: string, file: string | undefined, line: number, startLine?: number): number {
    const isInlined = parent !== OUTERMOST;
    return this.code.path(parent, this.rowOf(isInlined ? name : '', file, isInlined, startLine), file ? line : 0);
  }

  until(end: number, path: number): void {
    this.code.until(end, path);
  }

  build(): CodeMap {
    return this.code.build();
  }

  private rowOf(name: string, file: string | undefined, isInlined: boolean, startLine?: number): FunctionRow {
    const key = `${name}\0${file}\0${startLine}`;
    const row = this.rows.get(key) ?? { kind: 'native', name, file, isInlined, startLine };
    this.rows.set(key, row);
    return row;
  }
}

/** A `NativeCode`'s map, with its rows completed from that of the function's symbol. */
export function completedCode(code: CodeMap, own: FunctionRow): CodeMap {
  if (isFoldedName(own.name)) return oneFrame(own);
  const functions = code.functions.map(({ kind, name, file, isInlined, startLine }) =>
    isInlined ? { ...own, kind, name, file, isInlined, startLine } : { ...own, file, startLine },
  );
  return { ...code, functions };
}
