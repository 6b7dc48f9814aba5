import { FormatError } from '../base/errors.js';
import { commonPrefix } from '../base/hash-tables.js';
import { log } from '../base/log.js';
import { type CallTree, ROOT } from '../profile/call-tree.js';
import { UNKNOWN } from '../profile/frames.js';
import type { TypeName } from '../profile/kinds.js';
import { kindInComment } from './folded-kind.js';
import { FrameScanner } from './frame-scanner.js';
import { CONVERT_TO_UTF8, quoted, SkippedLines } from './skipped-lines.js';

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

export interface FoldedChoices {
  /** A count for each stack, in order, or how many each unit of weight stands for. */
  events?: readonly number[] | number;
  /** Lines that hold no stack are then skipped. In the store, they are damage. */
  isForeign?: boolean;
  /** This chooses a count, if the text has two on each line. */
  side?: 'before' | 'after';
}

function startOfLastWord(bytes: Buffer, start: number, end: number): number {
  let at = end;
  while (at > start && !isBlank(bytes[at - 1])) at--;
  return at;
}

/** Reads folded text into a tree, a piece at a time. Pieces may end anywhere, and may be overwritten afterwards. */
export class FoldedReader {
  /** What the text says that it holds. */
  kind?: TypeName;
  /** Lines that held a stack, and those of them with another number before the count. */
  private stacks = 0;
  private stacksWithTwoCounts = 0;
  private readonly skipped: SkippedLines;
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

  constructor(
    readonly tree: CallTree,
    private readonly sourceName: string,
    private readonly choices: FoldedChoices = {},
  ) {
    this.skipped = new SkippedLines(sourceName, 'frames, a space and a count, such as "main;work 12"');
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
    this.skipped.settle(this.stacks);
    if (this.choices.isForeign && !this.choices.side && this.stacks > 1 && this.stacksWithTwoCounts === this.stacks)
      log.warn(
        `every line of ${this.sourceName} ends in two numbers; the first is taken as part of a name, since stacks repeat without it`,
      );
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
    if (end <= start) return;
    if (bytes[start] === HASH && (end === start + 1 || isBlank(bytes[start + 1]))) {
      this.readComment(bytes.toString('latin1', start, end));
      return;
    }

    const { events = 0, side } = this.choices;
    let countStart = startOfLastWord(bytes, start, end);
    let count = countStart > start ? countOf(bytes, countStart, end) : Number.NaN;
    if (!(count <= FOLDED_LIMITS.count)) {
      this.passOver(bytes.toString('utf8', start, end), count);
      return;
    }
    if (side) {
      for (end = countStart; end > start && isBlank(bytes[end - 1]); ) end--;
      countStart = startOfLastWord(bytes, start, end);
      const earlier = countStart > start ? countOf(bytes, countStart, end) : Number.NaN;
      if (!(earlier <= FOLDED_LIMITS.count)) this.fail('it has one count, and the lines before it have two');
      if (side === 'before') count = earlier;
      if (count === 0) return;
    }

    let before = countStart - 1;
    while (before > start && isDigit(bytes[before - 1])) before--;
    if (before < countStart - 1 && before > start && isBlank(bytes[before - 1])) this.stacksWithTwoCounts++;

    const node = this.readStack(bytes, view, start, countStart - 1);
    const own = typeof events === 'number' ? events * count : (events[this.stacks] ?? 0);
    this.tree.add(node === ROOT ? this.tree.child(ROOT, UNKNOWN) : node, count, own);
    this.stacks++;
    if (this.scanner.mergedName) {
      const name = this.scanner.mergedName.replaceAll('\ufffd', '?');
      this.fail(`it is not UTF-8, so two of its names would both be ${quoted(name)}; ${CONVERT_TO_UTF8}`);
    }
    if (this.tree.size > FOLDED_LIMITS.frames) this.fail('the profile has over 32 million distinct frames');
    if (this.scanner.nameBytes > FOLDED_LIMITS.nameBytes || this.tree.frames.size > FOLDED_LIMITS.names) {
      this.fail('the profile has over 4 million distinct names, or over 256 MiB of them');
    }
  }

  private readComment(comment: string): void {
    const kind = kindInComment(comment);
    if (kind && this.kind && kind !== this.kind) this.fail(`it holds both ${this.kind} and ${kind}`);
    this.kind ??= kind;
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

  /** A stack whose count is misspelled is not skipped: those are the heaviest, as in `1,234`. */
  private passOver(line: string, count: number): void {
    if (line.includes('\0')) this.fail('it seems to be binary data, and no profile in a format that is read');
    if (/\u00a0[\d.]+$/.test(line)) this.fail('a no-break space comes before the count; replace it with a plain one');
    if (count > FOLDED_LIMITS.count) this.fail(`the count is too large in ${quoted(line)}`);
    const hasNumber =
      /\s[-\u2212+]?\d[\d.,'_]*\d?$/.test(line.slice(-40)) && /;|^\S+\s+(-[\d.]+|[\d.]+,[\d,]+)$/.test(line);
    if (!this.choices.isForeign || hasNumber)
      this.fail(
        `expected frames, a space and a count that is not negative, such as "main;work 12.5", but found ${quoted(line)}`,
      );
    this.skipped.note(this.lineNumber, line);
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
