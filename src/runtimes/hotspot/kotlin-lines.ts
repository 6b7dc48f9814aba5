// Kotlin numbers the lines of an inline function past the end of the file that calls it. The class's source map, in the
// format of JSR 45, says where they really are.
import type { FunctionRow } from '../../profile/frames.js';
import { javaName } from '../../profile/java-names.js';

const MAX_RANGES = 8192;
const FILE = /^\+ (\d{1,9}) (.+)\n(.+)$/gm;
const RANGE = /^(\d{1,9})#(\d{1,9})(?:,(\d{1,9}))?:(\d{1,9})(?:,(\d{1,9}))?$/gm;
/** The compiler's stand-in for code that has no line. */
const FAKE_CLASS = 'kotlin/jvm/internal/FakeKt';

/** What a line that is not the file's own stands for. */
export interface InlinedLine {
  /** It is 0 if the map does not say. */
  callLine: number;
  callee?: { row: FunctionRow; line: number };
}

/** Gives a function that finds a line of the class in one stratum of the map. */
function stratumOf(map: string, name: string): (line: number) => { file: number; line: number } | undefined {
  const ranges = [...textOfStratum(map, name).matchAll(RANGE)].slice(0, MAX_RANGES).map((fields) => {
    const [, source, file, count, from, step] = fields.map((field) => Number(field ?? 1));
    return { source, file, from, step, until: from + count * step };
  });
  return (line) => {
    const range = ranges.find(({ from, until }) => line >= from && line < until);
    return range && { file: range.file, line: range.source + Math.floor((line - range.from) / range.step) };
  };
}

const textOfStratum = (map: string, name: string): string => map.split(`\n*S ${name}\n`)[1]?.split('\n*S ')[0] ?? '';

/** Gives nothing for a line that is what it says. The map names an inline function's class, but not the function. */
export function kotlinLines(map: string): (line: number) => InlinedLine | undefined {
  const [sourceOf, callOf] = [stratumOf(map, 'Kotlin'), stratumOf(map, 'KotlinDebug')];
  const rows = new Map<number, FunctionRow>();
  for (const [, id, file, owner] of textOfStratum(map, 'Kotlin').matchAll(FILE)) {
    if (owner !== FAKE_CLASS) rows.set(Number(id), { kind: 'java', name: javaName(owner, '(inline function)'), file });
  }
  return (line) => {
    const source = sourceOf(line);
    if (!source || (source.file === 1 && source.line === line)) return undefined;
    const row = rows.get(source.file);
    return { callLine: callOf(line)?.line ?? 0, callee: row && { row, line: source.line } };
  };
}
