// Source maps, by ECMA-426. A map is a file of its own, and may be of another build than the script that is running.
import { dirname, isAbsolute, resolve } from 'node:path';
import { unescape as unescapeUrl } from 'node:querystring';
import * as v from 'valibot';
import { log } from '../../base/log.js';
import { IntList, lastAtOrBelow } from '../../base/typed-arrays.js';
import type { TargetFiles } from '../runtime.js';

export const MAX_SOURCE_MAP_BYTES = 32 << 20;
/** These decode to about five times their size. */
const MAX_MAPPINGS_CHARACTERS = 4 << 20;
/** Bundlers misplace a few segments. A map of other code misplaces a third or more. */
const MAX_MISFIT_SHARE = 0.05;
/** Where only a part of a script has changed, a segment is not used if this many of its neighbours are misplaced. */
const [NEIGHBOURS, MIN_MISFIT_NEIGHBOURS] = [8, 2];
const INLINE = /^data:[^,]*;base64,/;
const DEBUG_ID = /\/\/# debugId=([\w-]{1,64})/;
const WITHIN_WORD = /[\w$]{2}/y;
const DIGITS = new Int8Array(128).fill(-1);
for (const [value, digit] of Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/').entries())
  DIGITS[digit] = value;
const [COMMA, SEMICOLON] = [0x2c, 0x3b];
/** A segment's fields. `source` and `name` are -1 where it has none. */
const SEGMENT = { source: 0, line: 1, column: 2, name: 3, isMisfit: 4, fields: 5 };

const Payload = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    mappings: v.pipe(v.string(), v.maxLength(MAX_MAPPINGS_CHARACTERS)),
    sources: v.array(v.nullable(v.string())),
    names: v.nullish(v.array(v.string()), []),
    sourceRoot: v.nullish(v.string(), ''),
    debugId: v.optional(v.string()),
  }),
);

/** Lines and columns count from 1. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

/** A script as its process holds it. */
export interface ScriptText {
  path: string;
  text: string;
  lineStarts: Uint32Array;
}

/** Both methods take an offset in the script. */
export interface SourceMap {
  placeAt(offset: number): Place | undefined;
  /** Gives what the source calls the identifier that begins there. */
  nameAt(offset: number): string | undefined;
}

export const pathOfUrl = (url: string): string => (url.startsWith('file://') ? unescapeUrl(url.slice(7)) : url);

/** Visits each segment's line, its number of fields, and the fields themselves as running sums. */
function forEachSegment(mappings: string, visit: (line: number, count: number, sums: Int32Array) => void): void {
  const sums = new Int32Array(5);
  for (let at = 0, line = 0, count = 0, value = 0, shift = 0; at <= mappings.length; at++) {
    const character = at < mappings.length ? mappings.charCodeAt(at) : COMMA;
    if (character === COMMA || character === SEMICOLON) {
      if (count > 0) visit(line, count, sums);
      count = 0;
      if (character === COMMA) continue;
      line++;
      sums[0] = 0;
      continue;
    }
    const digit = DIGITS[character] ?? -1;
    if (digit < 0) return;
    value |= (digit & 31) << shift;
    shift += 5;
    if (digit & 32) continue;
    sums[count++] += value & 1 ? -(value >>> 1) : value >>> 1;
    value = shift = 0;
  }
}

/** A segment fits the script if it lies within its line, and not within a word. Some maps have one for every character. */
function segmentsOf(mappings: string, { text, lineStarts }: ScriptText) {
  const [offsets, fields] = [new IntList(), new IntList()];
  let [last, misfits] = [0, 0];
  forEachSegment(mappings, (line, count, sums) => {
    const offset = (lineStarts[line] ?? text.length + 1) + sums[0];
    const end = lineStarts[line + 1] ?? text.length;
    WITHIN_WORD.lastIndex = offset - 1;
    const isMisfit = offset > end || (offset > last + 1 && WITHIN_WORD.test(text));
    last = Math.max(last, Math.min(offset, end));
    misfits += Number(isMisfit);
    offsets.push(last);
    fields.push(count >= 4 ? sums[1] : -1);
    fields.push(sums[2]);
    fields.push(sums[3]);
    fields.push(count === 5 ? sums[4] : -1);
    fields.push(Number(isMisfit));
  });
  return { offsets: offsets.view(), fields: fields.view(), misfits };
}

/**
 * Gives a script's map, if that can be read and describes this very text. The text is taken apart from the rest of the
 * script, so that the map's closures do not keep it in memory.
 */
export function sourceMapAt(url: string, { text, ...script }: ScriptText, files?: TargetFiles): SourceMap | undefined {
  const isInline = INLINE.test(url);
  const path = isInline ? script.path : resolve('/', dirname(script.path), pathOfUrl(url));
  const isLocal = isAbsolute(script.path) && !/^https?:/.test(url);
  const bytes = isInline
    ? Buffer.from(url.replace(INLINE, ''), 'base64')
    : isLocal && files?.(path, MAX_SOURCE_MAP_BYTES);
  const { success, output } = v.safeParse(Payload, String(bytes));
  if (!success) return undefined;
  const { sources, sourceRoot, names, debugId } = output;
  const { offsets, fields, misfits } = segmentsOf(output.mappings, { ...script, text });
  const refuse = (extent: string) => {
    const message = `the source map of ${script.path} does not fit ${extent} that is running, which keeps its own names and lines`;
    log.warn(`${message}; it may be of another build`, `source map of ${script.path}`);
    return undefined;
  };
  const isOfOtherBuild = debugId !== undefined && (DEBUG_ID.exec(text)?.[1] ?? debugId) !== debugId;
  if (isOfOtherBuild || misfits > MAX_MISFIT_SHARE * offsets.length) return refuse('the code');

  const paths = sources.map(
    (source) =>
      source &&
      resolve('/', dirname(path), pathOfUrl(sourceRoot ? `${sourceRoot.replace(/\/$/, '')}/${source}` : source)),
  );
  const field = (index: number, name: keyof typeof SEGMENT) => fields[SEGMENT.fields * index + SEGMENT[name]];
  const segmentAt = (offset: number): number | undefined => {
    const index = lastAtOrBelow(offsets, offset);
    if (index < 0 || offsets[index] < script.lineStarts[lastAtOrBelow(script.lineStarts, offset)]) return undefined;
    let near = 0;
    for (let other = index - NEIGHBOURS; other <= index + NEIGHBOURS; other++) near += field(other, 'isMisfit') ?? 0;
    return near < MIN_MISFIT_NEIGHBOURS ? index : refuse('a part of the code');
  };
  return {
    placeAt(offset) {
      const index = segmentAt(offset) ?? -1;
      const file = paths[field(index, 'source')];
      return file ? { file, line: field(index, 'line') + 1, column: field(index, 'column') + 1 } : undefined;
    },
    nameAt(offset) {
      const index = segmentAt(offset) ?? -1;
      return offsets[index] === offset ? names[field(index, 'name')] : undefined;
    },
  };
}
