// Tells formats apart by their first bytes. Whatever is not known here is taken for folded text.
import { FormatError } from '../../base/errors.js';
import type { Profile } from '../../profile/profile.js';
import type { Source } from './adapter.js';

/** The name, the pid and thread, the CPU, the time, the period and the event. Either of the last two may be missing. */
export const PERF_HEADER =
  /^ {0,32}(?<comm>\S.{0,62}?) {1,16}(?<pid>-?\d+)(\/-?\d+)? +(\[\d+\] +)?(?=[\d.]+:|(\d+ +)?\S+:( |$))([\d.]+:)? *((?<period>\d+)( +|$))?((?<event>\S+):(?= |$))?/;
export const PERF_FRAME = /^\s{1,40}([0-9a-f]{1,16}) (\S.*)$/;

const TEXT_BYTES = 16 << 10;

/** By their first bytes as Latin-1. */
const NOT_READ: [RegExp, string][] = [
  [/^PERFILE2/, 'perf\'s own data; give the text of "perf script" instead'],
  [/^.ELF/s, 'a program or a core file'],
  [/^FLR\0/, 'a Java flight recording; convert it to folded text or pprof first'],
  [/^Nettrace/, 'a .NET trace; "dotnet-trace convert --format Speedscope" makes it readable'],
  [/^(PK[^\w ;]{2}|\(\xb5\/\xfd|\xfd7zXZ|BZh\d1AY)/, 'compressed by other means than gzip; unpack it first'],
  [/^(\x89PNG|\xff\xd8\xff|%PDF-)/, 'a picture or a PDF'],
  [/^\s*<(\?xml|!doctype|svg|html)[\s>]/i, 'an SVG or a page; give the profile that it was drawn from'],
  [/^(# callgrind format|version: 1\s+creator:)/, "callgrind's output"],
];

type Reader = (bytes: Buffer, source: Source) => Promise<Profile>;
const textOf = (bytes: Buffer): string => new TextDecoder().decode(bytes);

/** The number and type of one of a profile's fields, and soon the low bytes that no text has. */
const isPprof = ([first, ...rest]: Buffer): boolean =>
  first >> 3 >= 1 && first >> 3 <= 15 && (first & 5) === 0 && rest.some((byte) => byte < 9);

function isPerfScript(text: string): boolean {
  const lines = text.split(/[\r\n]/).filter((line) => /^(?!#).*\S/.test(line));
  const isPerfs = (line: string) => (PERF_FRAME.test(line) || PERF_HEADER.test(line)) && !/\s[\d.]+\s*$/.test(line);
  return lines.length === 0 ? text.startsWith('# ========') : lines.filter(isPerfs).length > lines.length / 2;
}

/** Each reader's code loads when it is used. */
export function readerFor(head: Buffer): Reader | undefined {
  const [, other] = NOT_READ.find(([start]) => start.test(head.toString('latin1', 0, 64))) ?? [];
  if (other) return () => Promise.reject(new FormatError(`it seems to be ${other}`));
  if (isPprof(head.subarray(0, 33)))
    return async (bytes, { wanted }) => (await import('./pprof.js')).readPprof(bytes, wanted);
  const text = textOf(head.subarray(0, TEXT_BYTES));
  if (/^\s*(\[\s*)?\{\s*"/.test(text))
    return async (bytes, source) => (await import('./json.js')).readJson(textOf(bytes), source);
  if (/^@\w*\[(.*\]: \d+\s*$|.*[\r\n]+[ \t]+\S)/m.test(text))
    return async (bytes, source) => (await import('./bpftrace.js')).readBpftrace(textOf(bytes), source);
  if (isPerfScript(text))
    return async (bytes, source) => (await import('./perf-script.js')).readPerfScript(textOf(bytes), source);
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
