// Tells formats apart by their first bytes. Whatever is not known here is taken for folded text.
import { isUtf8 } from 'node:buffer';
import { FormatError } from '../../base/errors.js';
import { log } from '../../base/log.js';
import type { Profile } from '../../profile/profile.js';
import { CONVERT_TO_UTF8 } from '../skipped-lines.js';
import type { Source } from './adapter.js';
import { callerIn, isComment, isSurelySample, sampleIn, unpaddedFrameIn } from './perf-lines.js';

const TEXT_BYTES = 16 << 10;

/** These formats are known by their first bytes, read as Latin-1. */
const NOT_READ: [RegExp, string][] = [
  [/^PERFILE2/, 'perf\'s own data; give the text of "perf script" instead'],
  [/^.ELF/s, 'a program or a core file'],
  [/^FLR\0/, 'a Java flight recording; async-profiler\'s "jfrconv -o collapsed FILE out.folded" makes it readable'],
  [/^Nettrace/, 'a .NET trace; "dotnet-trace convert --format Speedscope" makes it readable'],
  [/^(PK[^\w ;]{2}|\(\xb5\/\xfd|\xfd7zXZ|BZh\d1AY)/, 'compressed by other means than gzip; unpack it first'],
  [/^(\x89PNG|\xff\xd8\xff|%PDF-)/, 'a picture or a PDF'],
  [/^\s*<(\?xml|!doctype|svg|html)[\s>]/i, 'an SVG or a page; give the profile that it was drawn from'],
  [/^(# callgrind format|version: 1\s+creator:)/, "callgrind's output"],
];

type Reader = (bytes: Buffer, source: Source) => Promise<Profile>;
const textOf = (bytes: Buffer): string => new TextDecoder().decode(bytes);

function wholeTextOf(bytes: Buffer, { name }: Source): string {
  if (!isUtf8(bytes))
    log.warn(`${name} is not all UTF-8, so names that differ only there count as one; ${CONVERT_TO_UTF8}`);
  return textOf(bytes);
}

/** The number and type of one of a profile's fields, and soon the low bytes that no text has. */
const isPprof = ([first, ...rest]: Buffer): boolean =>
  first >> 3 >= 1 && first >> 3 <= 15 && (first & 5) === 0 && rest.some((byte) => byte < 9);

function isPerfScript(text: string): boolean {
  const lines = text.split(/[\r\n]/).flatMap((line) => (isComment(line) ? [] : line.trimEnd() || []));
  const isPerfs = (line: string) => {
    const start = sampleIn(line);
    const mayBeFolded = /\s[\d.]+$/.test(line) && (line.includes(';') || !start.hasTime) && !/^\t/.test(line);
    return !mayBeFolded && (callerIn(line) || unpaddedFrameIn(line) || isSurelySample(start));
  };
  // Each frame may come with a line for its source, and each sample with a name alone.
  return lines.length === 0 ? text.startsWith('# ========') : lines.filter(isPerfs).length > lines.length / 3;
}

/** Each reader's code loads when it is used. */
export function readerFor(head: Buffer): Reader | undefined {
  const [, other] = NOT_READ.find(([start]) => start.test(head.toString('latin1', 0, 64))) ?? [];
  if (other) return () => Promise.reject(new FormatError(`it seems to be ${other}`));
  if (isPprof(head.subarray(0, 33)))
    return async (bytes, source) => (await import('./pprof.js')).readPprof(bytes, source);
  const text = textOf(head.subarray(0, TEXT_BYTES));
  if (/^\s*(\[\s*)?\{\s*"/.test(text))
    return async (bytes, source) => (await import('./json.js')).readJson(wholeTextOf(bytes, source), source);
  if (/^@\w*\[(.*\]: \d+\s*$|.*[\r\n]+([ \t]+\S|[0-9a-f]+\s*$))/m.test(text))
    return async (bytes, source) => (await import('./bpftrace.js')).readBpftrace(wholeTextOf(bytes, source), source);
  if (isPerfScript(text))
    return async (bytes, source) =>
      (await import('./perf-script.js')).readPerfScript(wholeTextOf(bytes, source), source);
  return undefined;
}

/** Whether folded text is a comparison. Stacks that differ only in their first number have it as part of a name. */
export function hasTwoCounts(head: Buffer, isWhole: boolean): boolean {
  const lines = textOf(head)
    .split(/[\r\n]/)
    .slice(0, isWhole ? undefined : -1);
  const words = lines.filter((line) => !line.startsWith('# ')).map((line) => line.trim().split(/[ \t]+/));
  const isCount = (word = '') => /^\d+(\.\d+)?$/.test(word);
  const stacks = words.filter((line) => line.length > 1 && isCount(line.at(-1)));
  if (stacks.length === 0 || !stacks.every((line) => line.length > 2 && isCount(line.at(-2)))) return false;
  return new Set(stacks.map((line) => line.slice(0, -2).join(' '))).size === stacks.length;
}
