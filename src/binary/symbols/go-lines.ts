// Lines and inlined calls from a Go program's own tables; see `inlineUnwinder` in Go's runtime/symtabinl.go.
import { FormatError, unlessMalformed } from '../../base/errors.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { type CodeMap, OUTERMOST } from '../../profile/code-map.js';
import type { GoFunction, GoFunctions } from '../elf/go-functions.js';
import { type CodeRange, type LinesFound, NativeCode } from './native-code.js';

const MAX_INLINING_DEPTH = 128;

function codeOf(go: GoFunctions, pcTables: Buffer, func: GoFunction, { start, end }: CodeRange): CodeMap {
  const detail = go.detailOf(func);
  const [files, lines, calls] = [detail.files, detail.lines, detail.calls].map((table) => {
    const [ends, values]: number[][] = [[], []];
    go.forEachValue(pcTables, func, table, (_, until, value) => [ends.push(until), values.push(value)]);
    return { ends, at: (address: number) => values[lastAtOrBelow(ends, address) + 1] ?? -1 };
  });
  const code = new NativeCode();
  const inlined = new Map<number, { name: string; startLine: number; parent: number }>();
  const pathAt = (address: number, depth: number): number => {
    const index = calls.at(address);
    if (depth > MAX_INLINING_DEPTH) throw new FormatError(`calls are inlined over ${MAX_INLINING_DEPTH} deep`);
    if (index >= 0 && !inlined.has(index)) {
      const { name, startLine, address: callAddress } = detail.callAt(index);
      inlined.set(index, { name, startLine, parent: pathAt(callAddress, depth + 1) });
    }
    const { name = '', startLine = detail.startLine, parent = OUTERMOST } = inlined.get(index) ?? {};
    return code.path(parent, name, detail.fileAt(files.at(address)), lines.at(address), startLine);
  };
  const edges = [...new Set([files, lines, calls].flatMap(({ ends }) => ends))].sort((a, b) => a - b);
  for (const edge of edges)
    if (edge > start) code.until(Math.min(edge, end) - start, pathAt(Math.min(edge, end) - 1, 0));
  return code.build();
}

/** A range that is not Go's, as with cgo, is left undefined. */
export function goLines(go: GoFunctions, ranges: CodeRange[]): LinesFound {
  const pcTables = go.readPcTables();
  return ranges.map((range) => {
    const func = go.containing(range.start);
    return func && (unlessMalformed(() => codeOf(go, pcTables, func, range)) ?? null);
  });
}
