import type { ByteSource } from '../base/byte-source.js';
import { unlessMalformed } from '../elf/elf-file.js';
import { frameName, JIT_SUFFIX } from '../profile/frames.js';
import { javaFrame } from '../profile/java-names.js';

const MAX_RANGES = 250_000;
const MAX_LINE_BYTES = 2048;
/** Of a longer backlog, only the newest part is read. */
const MAX_UPDATE_BYTES = 32 << 20;
const BYTES_PER_READ = 1 << 20;
const FINGERPRINT_BYTES = 256;

const LINE = /^(?:0x)?([0-9a-f]{1,16}) +(?:0x)?([0-9a-f]{1,16}) +(\S.*)/is;
/** jcmd's `int java.lang.String.indexOf(int, int)`, and perf-map-agent's `Ljava/lang/String;::indexOf`. */
const JAVA_METHOD = /^[^ ()]+ ([^ ()]+)\.([^ .()]+)\([^()]*\)$|^L([^ ;]+);::([^ ]+)$/;
/** V8 marks each tier's code, which would split one function into several frames. */
const V8_TIER = /^(?:JS|LazyCompile|Function|Script|Eval):[*~^+]?'? ?(?=.)/;

/** Disjoint and ascending, three numbers each: start, end, and where its line is in the file. */
type Ranges = ArrayLike<number>;

/** The newer ranges, and what they leave of the older. */
function overlay(older: Ranges, newer: Ranges): number[] {
  const merged: number[] = [];
  let next = 0;
  let covered = 0;
  const takeNewer = () => {
    covered = newer[next + 1];
    merged.push(newer[next], covered, newer[next + 2]);
    next += 3;
  };
  for (let old = 0; old < older.length; old += 3) {
    const end = older[old + 1];
    for (let start = Math.max(older[old], covered); start < end; start = Math.max(start, covered)) {
      const gapEnd = next < newer.length ? Math.min(newer[next], end) : end;
      if (start < gapEnd) merged.push(start, gapEnd, older[old + 2]);
      if (gapEnd === end) break;
      takeNewer();
    }
  }
  while (next < newer.length) takeNewer();
  return merged;
}

/** Entries in the order written, which may overlap, as ranges. */
function flatten(entries: number[], first: number, count: number): number[] {
  if (count <= 1) return entries.slice(first * 3, (first + count) * 3);
  const half = count >> 1;
  return overlay(flatten(entries, first, half), flatten(entries, first + half, count - half));
}

function newestOf(ranges: number[], count: number): number[] {
  const lines = Float64Array.from({ length: ranges.length / 3 }, (_, index) => ranges[index * 3 + 2]).sort();
  const oldest = lines[lines.length - count];
  return ranges.filter((_, index) => ranges[index - (index % 3) + 2] > oldest);
}

function frameOf(name: string): string {
  const java = JAVA_METHOD.exec(name);
  if (java) return javaFrame(java[1] ?? java[3], java[2] ?? java[4]);
  return frameName(name.replace(V8_TIER, '')) + JIT_SUFFIX;
}

/** A JIT compiler's `/tmp/perf-PID.map`. The newest line for an address wins, and the names stay in the file. */
export class PerfMap {
  private ranges = new Float64Array();
  private consumed = 0;
  private fingerprint = '';

  constructor(private readonly file: ByteSource & { refresh(): void }) {}

  get bytes(): number {
    return this.ranges.byteLength;
  }

  /** Reads the whole lines written since the last call, or all of them if the file was written anew. */
  update(): void {
    this.file.refresh();
    unlessMalformed(() => {
      if (this.file.size < this.consumed || this.readFingerprint() !== this.fingerprint) {
        this.ranges = new Float64Array();
        this.consumed = 0;
      }
      const entries = this.readNewEntries();
      this.fingerprint = this.readFingerprint();
      if (entries.length === 0) return;
      const ranges = overlay(this.ranges, flatten(entries, 0, entries.length / 3));
      this.ranges = Float64Array.from(ranges.length > MAX_RANGES * 3 ? newestOf(ranges, MAX_RANGES) : ranges);
    });
  }

  lookup(address: number): string | undefined {
    let low = 0;
    for (let high = this.ranges.length / 3; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.ranges[middle * 3 + 1] <= address) low = middle + 1;
      else high = middle;
    }
    if (!(this.ranges[low * 3] <= address)) return undefined;
    const offset = this.ranges[low * 3 + 2];
    const bytes = unlessMalformed(() => this.file.read(offset, Math.min(MAX_LINE_BYTES, this.file.size - offset)));
    const line = bytes && LINE.exec(bytes.toString().split('\n', 1)[0]);
    if (!line) return undefined;
    // The file may have been written anew since the last update.
    const into = address - Number.parseInt(line[1], 16);
    return into >= 0 && into < Number.parseInt(line[2], 16) ? frameOf(line[3].trimEnd()) : undefined;
  }

  private readFingerprint(): string {
    const length = Math.min(FINGERPRINT_BYTES, this.consumed);
    return this.file.read(0, length).toString('hex') + this.file.read(this.consumed - length, length).toString('hex');
  }

  private readNewEntries(): number[] {
    let entries: number[] = [];
    let offset = Math.max(this.consumed, this.file.size - MAX_UPDATE_BYTES);
    let isMidLine = offset > 0 && this.file.read(offset - 1, 1).toString() !== '\n';
    while (offset < this.file.size) {
      const text = this.file.read(offset, Math.min(BYTES_PER_READ, this.file.size - offset)).toString('latin1');
      let start = 0;
      for (let end = text.indexOf('\n'); end >= 0; start = end + 1, end = text.indexOf('\n', start)) {
        const line = isMidLine ? null : LINE.exec(text.slice(start, end));
        isMidLine = false;
        if (!line) continue;
        const address = Number.parseInt(line[1], 16);
        const limit = address + Number.parseInt(line[2], 16);
        if (limit > address) entries.push(address, limit, offset + start);
      }
      if (start === 0 && text.length < BYTES_PER_READ) break;
      isMidLine = start === 0;
      offset += start || text.length;
      if (entries.length > MAX_RANGES * 3) entries = entries.slice(-MAX_RANGES * 3);
    }
    this.consumed = offset;
    return entries;
  }
}
