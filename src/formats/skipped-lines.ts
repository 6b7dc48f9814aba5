import { FormatError } from '../base/errors.js';
import { log } from '../base/log.js';
import { printable } from '../base/text.js';

const MAX_QUOTED_LENGTH = 60;

export const CONVERT_TO_UTF8 = 'convert it first, as with "iconv -f latin1 -t utf8"';

/** The end of a line, to show in a message. */
export function quoted(line: string): string {
  if (/[\p{Cc}\ufffd]/u.test(line.replace(/\s/g, ''))) return 'bytes that are not text';
  return `"${printable(line.length > MAX_QUOTED_LENGTH ? `…${line.slice(-MAX_QUOTED_LENGTH)}` : line)}"`;
}

/** The lines of another tool's output that hold no stack, such as its banner. */
export class SkippedLines {
  private count = 0;
  private first = '';

  /** `expected` says what the other lines are. */
  constructor(
    private readonly sourceName: string,
    private readonly expected: string,
  ) {}

  note(lineNumber: number, line: string): void {
    if (this.count++ === 0) this.first = `line ${lineNumber}: ${quoted(line)}`;
  }

  /** Warns of them, or fails if they outnumber the lines that were read. */
  settle(linesRead: number): void {
    const { count, first, sourceName, expected } = this;
    if (count === 0) return;
    const lines = `${count} of its ${count + linesRead} lines ${count === 1 ? 'is' : 'are'} not ${expected}`;
    if (count > linesRead)
      throw new FormatError(`${sourceName} seems to be text but no profile: ${lines}. See ${first}`);
    log.warn(`skipped part of ${sourceName}: ${lines}. See ${first}`);
  }
}
