import { unlessMalformed } from '../../../base/errors.js';
import { lastAtOrBelow } from '../../../base/typed-arrays.js';
import { type CodeMap, OUTERMOST } from '../../../profile/code-map.js';
import { type CodeRange, type LinesFound, NativeCode } from '../native-code.js';
import { ATTRIBUTE, type DwarfFile, TAG, type Unit } from './dwarf-file.js';
import type { LineRow, LineTable } from './line-table.js';

const MAX_NESTING = 256;

/** A function, or a call in one that was inlined. */
interface Scope {
  caller?: Scope;
  /** The function's name as the linker would have it, where that is known. It is empty for the outermost function. */
  symbol: string;
  callFile?: string;
  callLine: number;
}

const FUNCTION_ITSELF: Scope = { symbol: '', callLine: 0 };

/** Visits those of some ascending, disjoint ranges that an entry has code in. */
function forEachOverlap(
  file: DwarfFile,
  die: Buffer,
  ranges: CodeRange[],
  starts: number[],
  visit: (index: number, start: number, end: number) => void,
): void {
  file.forEachRange(die, (start, end) => {
    for (let index = Math.max(0, lastAtOrBelow(starts, start)); index < ranges.length && starts[index] < end; index++) {
      if (start < ranges[index].end) visit(index, start, end);
    }
  });
}

/** For each range, the entries of the functions that have code in it. Most are outside any type or other function. */
function functionsIn(file: DwarfFile, root: Buffer, ranges: CodeRange[]): Buffer[][] {
  const starts = ranges.map(({ start }) => start);
  const search = (isThorough: boolean) => {
    const found: Buffer[][] = ranges.map(() => []);
    const descend = (parent: Buffer, depth: number) =>
      file.forEachChild(parent, (die, tag) => {
        if (tag === TAG.subprogram) {
          forEachOverlap(
            file,
            die,
            ranges,
            starts,
            (index) => found[index].at(-1)?.equals(die) || found[index].push(Buffer.from(die)),
          );
        }
        if (depth < MAX_NESTING && (isThorough || tag === TAG.namespace || tag === TAG.module)) descend(die, depth + 1);
      });
    descend(root, 0);
    return found;
  };
  const found = search(false);
  return found.every(({ length }) => length > 0) ? found : search(true);
}

function codeOf(file: DwarfFile, table: LineTable, rows: LineRow[], functions: Buffer[], range: CodeRange): CodeMap {
  const scopes = [FUNCTION_ITSELF];
  const scopeAt = new Int32Array(range.end - range.start);
  const descend = (parent: Buffer, caller: Scope, depth: number): void =>
    file.forEachChild(parent, (die, tag) => {
      if (depth > MAX_NESTING || (tag !== TAG.inlined && tag !== TAG.lexicalBlock)) return;
      if (tag === TAG.lexicalBlock) return descend(die, caller, depth + 1);
      const symbol =
        file.text(die, ATTRIBUTE.linkageName) ??
        file.text(die, ATTRIBUTE.oldLinkageName) ??
        file.text(die, ATTRIBUTE.name);
      if (!symbol) return;
      const callFile = table.fileName(file.number(die, ATTRIBUTE.callFile));
      const index = scopes.push({ caller, symbol, callFile, callLine: file.number(die, ATTRIBUTE.callLine) ?? 0 }) - 1;
      file.forEachRange(die, (start, end) =>
        scopeAt.fill(index, Math.max(0, start - range.start), Math.max(0, end - range.start)),
      );
      descend(die, scopes[index], depth + 1);
    });
  for (const die of functions.toReversed()) {
    // Where the linker has made one of several that are the same, the first stands for all.
    file.forEachRange(die, (start, end) =>
      scopeAt.fill(0, Math.max(0, start - range.start), Math.max(0, end - range.start)),
    );
    descend(die, FUNCTION_ITSELF, 0);
  }

  const code = new NativeCode();
  const calls = new Map<Scope, number>();
  const pathOf = (scope: Scope, source: string | undefined, line: number): number => {
    const { caller, callFile, callLine } = scope;
    if (caller && !calls.has(scope)) calls.set(scope, pathOf(caller, callFile, callLine));
    return code.path(calls.get(scope) ?? OUTERMOST, scope.symbol, source, line);
  };
  let position = 0;
  for (const { until, file: index, line } of rows) {
    const source = table.fileName(index);
    while (position < until - range.start) {
      const scope = scopeAt[position];
      while (position < until - range.start && scopeAt[position] === scope) position++;
      code.until(position, pathOf(scopes[scope], source, line));
    }
  }
  return code.build();
}

/** Reads ascending, disjoint ranges. Once `isFull` says so, it leaves the rest for another time. */
export function dwarfLines(file: DwarfFile, ranges: CodeRange[], isFull: () => boolean): LinesFound {
  const starts = ranges.map(({ start }) => start);
  const found: LinesFound = ranges.map(() => null);
  const byUnit = new Map<Unit, number[]>();
  let left = ranges.length;
  for (const unit of file.units()) {
    forEachOverlap(file, unit.die, ranges, starts, (index) => {
      if (found[index] === undefined) return;
      found[index] = undefined;
      left--;
      if (!byUnit.get(unit)?.push(index)) byUnit.set(unit, [index]);
    });
    if (left === 0) break;
  }
  for (const [unit, indexes] of byUnit) {
    const own = indexes.sort((a, b) => a - b).map((index) => ranges[index]);
    const table = unlessMalformed(() => file.lineTableOf(unit));
    const [rows, functions] = [unlessMalformed(() => table?.rowsIn(own)), functionsIn(file, file.rootOf(unit), own)];
    for (const [at, index] of indexes.entries())
      found[index] =
        (table && rows && unlessMalformed(() => codeOf(file, table, rows[at], functions[at], own[at]))) ?? null;
    file.releasePages();
    if (isFull()) break;
  }
  return found;
}
