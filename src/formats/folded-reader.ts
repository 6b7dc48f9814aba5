import { FormatError } from '../base/errors.js';
import { printable } from '../base/text.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { UNKNOWN } from '../profile/frames.js';
import { commonPrefix, FrameScanner } from './frame-scanner.js';

export const FOLDED_LIMITS = {
  lineBytes: 16 * 2 ** 20,
  nameBytes: 256 * 2 ** 20,
  names: 4e6,
  frames: 32e6,
  count: 2 ** 63,
};

const NEWLINE = 0x0a;
const RETURN = 0x0d;
const HASH = 0x23;
const END_OF_FILE_MARK = 0x1a;
const DECIMAL = /^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
/** Whole numbers of this many digits are exact when summed up digit by digit. */
const MAX_EXACT_DIGITS = 15;

/** Files read into one tree share most of their names, which then need decoding only once. */
const scanners = new WeakMap<CallTree, FrameScanner>();

const isBlank = (byte: number): boolean => byte === 0x20 || byte === 0x09 || byte === RETURN;
const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;

/** Reads folded text into a tree, a piece at a time. Pieces may end anywhere, and may be overwritten afterwards. */
export class FoldedReader {
  /** Lines that held a stack, and those of them with another number before the count. */
  stacks = 0;
  stacksWithTwoCounts = 0;

  private lineNumber = 0;
  private sawNewline = false;
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  private readonly scanner: FrameScanner;
  /** The last stack read from the present piece. Sorted text repeats most of it on the next line. */
  private lastStart = 0;
  private lastLength = 0;
  private lastDepth = 0;
  private readonly lastFrameEnds = [0];
  private readonly lastNodes = [ROOT];

  /** `events` holds a count for each stack, in order, or says how many each unit of weight stands for. */
  constructor(
    readonly tree: CallTree,
    private readonly sourceName: string,
    private readonly events: readonly number[] | number = 0,
  ) {
    this.scanner = scanners.get(tree) ?? new FrameScanner(tree);
    scanners.set(tree, this.scanner);
  }

  push(piece: Buffer): void {
    const firstEnd = piece.indexOf(NEWLINE);
    if (firstEnd < 0) {
      this.hold(piece);
      return;
    }
    this.sawNewline = true;
    const lastEnd = piece.lastIndexOf(NEWLINE);
    this.hold(piece.subarray(0, firstEnd));
    this.readPending();
    if (lastEnd > firstEnd) this.readLines(piece.subarray(firstEnd + 1, lastEnd), NEWLINE);
    this.hold(piece.subarray(lastEnd + 1));
  }

  end(): void {
    this.readPending();
  }

  private hold(part: Buffer): void {
    this.pendingBytes += part.length;
    if (this.pendingBytes > FOLDED_LIMITS.lineBytes) {
      this.lineNumber++;
      this.fail('the line is longer than 16 MiB, so this is not folded text');
    }
    this.pending.push(Buffer.from(part));
  }

  /** Text without one newline may still have lines, ended by a carriage return alone. */
  private readPending(): void {
    this.readLines(Buffer.concat(this.pending), this.sawNewline ? NEWLINE : RETURN);
    this.pending = [];
    this.pendingBytes = 0;
  }

  private readLines(bytes: Buffer, lineEnd: number): void {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.lastLength = 0;
    for (let start = 0; start <= bytes.length; ) {
      const found = bytes.indexOf(lineEnd, start);
      const end = found < 0 ? bytes.length : found;
      this.lineNumber++;
      this.readLine(bytes, view, start, end);
      start = end + 1;
    }
  }

  private readLine(bytes: Buffer, view: DataView, lineStart: number, lineEnd: number): void {
    let start = lineStart;
    let end = lineEnd;
    if (bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf) start += 3;
    while (end > start && (isBlank(bytes[end - 1]) || bytes[end - 1] === END_OF_FILE_MARK)) end--;
    if (end <= start || (bytes[start] === HASH && (end === start + 1 || isBlank(bytes[start + 1])))) return;

    let countStart = end;
    while (countStart > start && !isBlank(bytes[countStart - 1])) countStart--;
    const count = countStart > start ? countOf(bytes, countStart, end) : Number.NaN;
    if (!(count <= FOLDED_LIMITS.count)) this.refuse(bytes.toString('utf8', start, end), count);

    let before = countStart - 1;
    while (before > start && isDigit(bytes[before - 1])) before--;
    if (before < countStart - 1 && before > start && isBlank(bytes[before - 1])) this.stacksWithTwoCounts++;

    const node = this.readStack(bytes, view, start, countStart - 1);
    const events = typeof this.events === 'number' ? this.events * count : (this.events[this.stacks] ?? 0);
    this.tree.add(node === ROOT ? this.tree.child(ROOT, UNKNOWN) : node, count, events);
    this.stacks++;
    if (this.tree.size > FOLDED_LIMITS.frames) this.fail('the profile has over 32 million distinct frames');
    if (this.scanner.nameBytes > FOLDED_LIMITS.nameBytes || this.tree.names.length > FOLDED_LIMITS.names) {
      this.fail('the profile has over 4 million distinct names, or over 256 MiB of them');
    }
  }

  private readStack(bytes: Buffer, view: DataView, start: number, end: number): number {
    const { lastFrameEnds, lastNodes, scanner, tree } = this;
    const shared = commonPrefix(view, start, view, this.lastStart, Math.min(end - start, this.lastLength));
    let depth = this.lastDepth;
    while (lastFrameEnds[depth] > shared) depth--;
    let node = lastNodes[depth];
    for (let at = start + lastFrameEnds[depth]; at < end; at = scanner.end + 1) {
      const nameId = scanner.scan(bytes, view, at, end);
      if (nameId === 0) continue;
      node = tree.childById(node, nameId);
      lastNodes[++depth] = node;
      lastFrameEnds[depth] = scanner.end + 1 - start;
    }
    this.lastStart = start;
    this.lastLength = end - start;
    this.lastDepth = depth;
    return node;
  }

  private refuse(line: string, count: number): never {
    if (line.includes('\0')) this.fail('this is binary data, not folded text');
    if (/\u00a0[\d.]+$/.test(line)) this.fail('a no-break space comes before the count; replace it with a plain one');
    const shown = printable(line.length > 60 ? `…${line.slice(-60)}` : line);
    if (count > FOLDED_LIMITS.count) this.fail(`the count is too large in "${shown}"`);
    this.fail(
      `expected frames, a space and a count that is not negative, such as "main;work 12.5", but found "${shown}"`,
    );
  }

  private fail(reason: string): never {
    throw new FormatError(`${this.sourceName}, line ${this.lineNumber}: ${reason}`);
  }
}

/** NaN for anything but a decimal number. */
function countOf(bytes: Buffer, start: number, end: number): number {
  let count = 0;
  let at = start;
  for (; at < end && isDigit(bytes[at]); at++) count = count * 10 + (bytes[at] - 0x30);
  if (at === end && end - start <= MAX_EXACT_DIGITS) return count;
  const text = end - start > 400 ? '' : bytes.toString('latin1', start, end);
  return DECIMAL.test(text) ? Number(text) : Number.NaN;
}
