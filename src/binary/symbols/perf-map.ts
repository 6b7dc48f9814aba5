import type { ByteSource } from '../../base/byte-source.js';
import { lastAtOrBelow } from '../../base/typed-arrays.js';
import { javaName } from '../../profile/java-names.js';

const MAX_LINE_BYTES = 2048;
/** Of a longer file, only the newest part is read. */
const MAX_MAP_BYTES = 64 << 20;
const BYTES_PER_READ = 256 << 10;
const NEWLINE = 10;
const SPACE = 32;

/** jcmd's `int java.lang.String.indexOf(int, int)`, and perf-map-agent's `Ljava/lang/String;::indexOf`. */
const JAVA_METHOD = /^[^ ()]+ ([^ ()]+)\.([^ .()]+)\([^()]*\)$|^L([^ ;]+);::([^ ]+)$/;
/** V8 marks each tier's code, which would split one function into several frames. */
const V8_TIER = /^(?:JS|LazyCompile|Function|Script|Eval):[*~^+]?'? ?(?=.)/;
const DIGITS = Int8Array.from({ length: 256 }, (_, byte) =>
  '0123456789abcdef'.indexOf(String.fromCharCode(byte).toLowerCase()),
);

function frameOf(name: string): string {
  const java = JAVA_METHOD.exec(name);
  return java ? javaName(java[1] ?? java[3], java[2] ?? java[4]) : name.replace(V8_TIER, '');
}

/** Reads a line's numbers without making a string of it. */
class LineReader {
  at = 0;

  constructor(private readonly bytes: Buffer) {}

  /** Hexadecimal digits and the spaces after them, or NaN. */
  number(): number {
    const { bytes } = this;
    if (bytes[this.at] === 0x30 && (bytes[this.at + 1] | 0x20) === 0x78) this.at += 2;
    const start = this.at;
    let value = 0;
    for (; DIGITS[bytes[this.at]] >= 0; this.at++) value = value * 16 + DIGITS[bytes[this.at]];
    if (this.at === start || this.at - start > 16 || bytes[this.at] !== SPACE) return Number.NaN;
    while (bytes[this.at] === SPACE) this.at++;
    return value;
  }
}

/**
 * The names that a JIT compiler's `/tmp/perf-PID.map` gives these addresses, which are ascending and distinct. The
 * newest whole line for an address wins, so the file is read from its end, and only until all are found.
 */
export function perfMapFrames(file: ByteSource, addresses: Float64Array): (string | undefined)[] {
  const frames: (string | undefined)[] = Array.from(addresses, () => undefined);
  /** For each address, the first from it on that has no frame yet. */
  const nextOpen = Int32Array.from({ length: addresses.length + 1 }, (_, index) => index);
  const openFrom = (first: number): number => {
    let index = first;
    for (; nextOpen[index] !== index; index = nextOpen[index]) nextOpen[index] = nextOpen[nextOpen[index]];
    return index;
  };

  const oldest = Math.max(0, file.size - MAX_MAP_BYTES);
  for (let until = file.size; until > oldest && openFrom(0) < addresses.length; ) {
    const from = Math.max(oldest, until - BYTES_PER_READ);
    const bytes = file.read(from, until - from);
    const line = new LineReader(bytes);
    let end = bytes.lastIndexOf(NEWLINE);
    while (end > 0) {
      let start = end;
      while (start > 0 && bytes[start - 1] !== NEWLINE) start--;
      if (start === 0 && from > 0) break;
      line.at = start;
      const address = line.number();
      const limit = address + line.number();
      let index = limit > address ? openFrom(lastAtOrBelow(addresses, address - 1) + 1) : addresses.length;
      const name =
        addresses[index] < limit && bytes.toString('utf8', line.at, Math.min(end, start + MAX_LINE_BYTES)).trim();
      const frame = name && frameOf(name);
      for (; frame && addresses[index] < limit; index = openFrom(index)) {
        frames[index] = frame;
        nextOpen[index] = index + 1;
      }
      end = start - 1;
    }
    // The next piece ends with the line that this one has only the end of, unless that line fills it.
    until = from > oldest && from + end + 1 < until ? from + end + 1 : from;
  }
  return frames;
}
