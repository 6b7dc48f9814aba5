// The lines of `perf script`, by perf_sample__fprintf_start in Linux's tools/perf/builtin-script.c. Any field may be left
// out, and a thread's name may look like any of them. So they are told apart by the widths that perf pads them to.

/** Each width includes the space before the field. */
const WIDTH = { thread: 6, period: 11, address: 17 };
/** All that comes before an event's own fields fits in this. */
const MAX_START_LENGTH = 256;
const [TIME, SHORT_TIME] = [/(?:^|\s)\d+\.\d{6,9}:(?= |$)/, /\s\d+\.\d+:(?= |$)/];
const AFTER_TIME = /^ *(?:(\d+)(?: +|$))?(?:(\S+):(?= |$))?/;
/** Without a time, an event is known by the number before it, or by looking like nothing else. */
const EVENTS = [
  /(?<=(?:\s[\s\d]{4}\d|\/\d+|\[\d{3,}\]) {1,64})\S+:(?= |$)/,
  /(?<=^| )(?:\S+[-:/]\S*|cycles|instructions|branches|faults|cs):$/,
];
const ADDRESS = /(?<! ) +([0-9a-f]{1,16})(?= |$)/g;
const UNPADDED_FRAME = /^\s{1,40}([0-9a-f]{1,16}) (\S.*)$/;
const CALLER = /^\t\s{0,16}([0-9a-f]{1,16})(?: (.*))?$/;

export interface FrameLine {
  address: string;
  /** The symbol and the file, as far as they were asked for. */
  text: string;
}

export interface SampleLine {
  comm: string;
  /** The thread's id, if it is the only one. */
  pid?: number;
  period?: number;
  event?: string;
  hasTime: boolean;
  /** Without call graphs, it is the sample's one frame. With them, it is the address of data. */
  frame?: FrameLine;
}

const frameIn = (match: RegExpExecArray | null): FrameLine | undefined =>
  match ? { address: match[1], text: match[2] ?? '' } : undefined;

/** A frame of a call graph. */
export const callerIn = (line: string): FrameLine | undefined => frameIn(CALLER.exec(line));

/** The same, where its tab or its padding may have been lost on the way. */
export const unpaddedFrameIn = (text: string): FrameLine | undefined => frameIn(UNPADDED_FRAME.exec(text));

/** Gives where a line's addresses begin, and the last that has a symbol. The address of data comes before the code's. */
function addressesIn(line: string): { start: number; frame?: FrameLine } {
  const found = [...line.matchAll(ADDRESS)].filter(([field]) => field.length >= WIDTH.address);
  const frames = found.map(({ 0: field, 1: address, index }, at) => ({
    address,
    text: line.slice(index + field.length, found[at + 1]?.index).trim(),
  }));
  return { start: found[0]?.index ?? line.length, frame: frames.findLast(({ text }) => text) ?? frames.at(-1) };
}

/** Takes fields off the end of what comes before the time or the event. What is left is the thread's name. */
function ownerIn(text: string, hasTime: boolean): Pick<SampleLine, 'comm' | 'pid' | 'period'> {
  let left = ` ${text.trimEnd()}`;
  const take = (field: RegExp, minWidth = 0): string | undefined => {
    const match = field.exec(left);
    if (!match || match[0].length < minWidth) return undefined;
    left = left.slice(0, match.index);
    return match[1] ?? '';
  };
  const period = hasTime ? undefined : take(/(?<=\S)\s+(\d+)$/, WIDTH.period);
  take(/\s+\d{4}-\d\d-\d\d [\d:.]+$/);
  // The mode, from `-F +misc`.
  take(/(?<=[\d\]])\s+[KUHGgMESp]{1,3}$/);
  const hasCpu = take(/\s+\[(\d{3,}|-01)\]$/) !== undefined;
  const pid = take(/\s+(-?\d+)\/-?\d+$/) ?? take(/(?<=\S|^(?! {8}))\s+(-?\d+)$/, hasCpu && hasTime ? 0 : WIDTH.thread);
  const number = (digits?: string) => (digits === undefined ? undefined : Math.max(0, Number(digits)));
  const hasFields = hasCpu || pid !== undefined || period !== undefined;
  return { comm: (hasFields ? left : text).trim(), pid: number(pid), period: number(period) };
}

/** Any text is the name of a thread at least, so the caller judges whether this line begins a sample. */
export function sampleIn(line: string): SampleLine {
  const { start, frame } = addressesIn(line);
  const head = line.slice(0, Math.min(start, MAX_START_LENGTH));
  const time = TIME.exec(head) ?? (/\d\.\d+: +(\d+ +)?\S+:( |$)|\d:$/.test(head) ? SHORT_TIME.exec(head) : null);
  if (!time) {
    const event = EVENTS[0].exec(head) ?? EVENTS[1].exec(head);
    return { ...ownerIn(head.slice(0, event?.index), false), event: event?.[0].slice(0, -1), hasTime: false, frame };
  }
  const timeEnd = time.index + time[0].length;
  const [fields = '', period, event] = AFTER_TIME.exec(head.slice(timeEnd)) ?? [];
  return {
    ...ownerIn(head.slice(0, time.index), true),
    period: period === undefined ? undefined : Number(period),
    event,
    hasTime: true,
    frame: frame ?? (line.endsWith(')') ? unpaddedFrameIn(line.slice(timeEnd + fields.length)) : undefined),
  };
}

/** Whether it has more than any text might have. */
export const isSurelySample = ({ hasTime, event, pid, frame }: SampleLine): boolean =>
  hasTime || (event !== undefined && pid !== undefined) || /[^\d\s.]/.test(frame?.text ?? '');

/** A thread's name may begin with `#` too. */
export const isComment = (line: string): boolean => /^#(\s|$)/.test(line) && !TIME.test(line);
