import koffi from 'koffi';
import { PAGE_BYTES } from './libc.js';
import { Mapped, PROTECTION } from './mmap.js';

// These are from <linux/bpf.h>.
const HEADER_BYTES = 8;
const BUSY_BIT = 1 << 31;
const DISCARD_BIT = 1 << 30;

/** Records that come within this time of a wake-up share the next one. */
const REST_MS = 5;
/** A flood of records is taken in turns with the event loop's other work. */
const RECORDS_PER_WAKE = 256;

/** `index` counts the records of one reading from 0. */
type RecordVisitor = (at: number, length: number, index: number) => void;

/** Visits the offset of each record that `take` gave. */
export function forEachRecord(records: Buffer, visit: (at: number) => void): void {
  for (let at = 0; at < records.length; ) {
    const length = records.readInt32LE(at) & ~(BUSY_BIT | DISCARD_BIT);
    visit(at + HEADER_BYTES);
    at += HEADER_BYTES + Math.ceil(length / 8) * 8;
  }
}

/** The reading end of a BPF ring buffer. It wakes the event loop when there are records, and costs nothing between. */
export class RingBuffer {
  private readonly mappings: Mapped[];
  private readonly consumed: BigUint64Array;
  private readonly produced: BigUint64Array;
  /** The ring's memory, into which `read` gives offsets. */
  readonly data: Buffer;
  readonly words: Int32Array;
  private readonly poll?: ReturnType<typeof koffi.node.poll>;
  private rest?: NodeJS.Timeout;
  /** Work that outlived its deadline may still ask, and a touch of the memory would end the process. */
  private isClosed = false;

  /** `onRecord` must copy what it keeps. Without it, records wait for `take` or `read`. */
  constructor(
    fd: number,
    private readonly bytes: number,
    private readonly onRecord?: (record: Buffer) => void,
    private readonly recordsPerWake = RECORDS_PER_WAKE,
  ) {
    // The kernel maps the data twice in a row, so that a record which wraps around is still in one piece.
    this.mappings = [
      new Mapped(fd, 0, PAGE_BYTES, PROTECTION.readWrite),
      new Mapped(fd, PAGE_BYTES, PAGE_BYTES + 2 * bytes, PROTECTION.read),
    ];
    const [ours, theirs] = this.mappings.map((mapping) => mapping.view());
    this.consumed = new BigUint64Array(ours, 0, 1);
    this.produced = new BigUint64Array(theirs, 0, 1);
    this.words = new Int32Array(theirs, PAGE_BYTES);
    this.data = Buffer.from(theirs, PAGE_BYTES);
    if (onRecord) this.poll = koffi.node.poll(fd, { readable: true }, this.wake);
  }

  /** Returns how many records it took. */
  consume(maxRecords = Infinity): number {
    return this.read((at, length) => this.onRecord?.(this.data.subarray(at, at + length)), maxRecords);
  }

  /** Takes the records that are complete, and returns how many those were. Their bytes stay until it returns. */
  read(visit: RecordVisitor, maxRecords = Infinity): number {
    if (this.isClosed) return 0;
    const start = this.consumed[0];
    const [first, available] = [Number(start % BigInt(this.bytes)), Number(Atomics.load(this.produced, 0) - start)];
    let [count, taken] = [0, 0];
    try {
      while (taken < available && count < maxRecords) {
        const at = (first + taken) % this.bytes;
        const header = Atomics.load(this.words, at / 4);
        if (header & BUSY_BIT) break;
        const length = header & ~DISCARD_BIT;
        taken += HEADER_BYTES + Math.ceil(length / 8) * 8;
        if (length === header) visit(at + HEADER_BYTES, length, count++);
      }
    } finally {
      if (!this.isClosed) Atomics.store(this.consumed, 0, start + BigInt(taken));
    }
    return count;
  }

  /** Takes every record that has been begun by now. A program completes its record within microseconds. */
  readAllBegun(visit: RecordVisitor): void {
    if (this.isClosed) return;
    for (const end = Atomics.load(this.produced, 0); this.consumed[0] < end; ) this.read(visit);
  }

  /** A copy of all the records, for `forEachRecord`. No program may be writing any. */
  take(): Buffer {
    if (this.isClosed) return Buffer.alloc(0);
    const [start, end] = [this.consumed[0], Atomics.load(this.produced, 0)];
    const at = Number(start % BigInt(this.bytes));
    const records = Buffer.from(this.data.subarray(at, at + Number(end - start)));
    Atomics.store(this.consumed, 0, end);
    return records;
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearTimeout(this.rest);
    this.poll?.close();
    for (const mapping of this.mappings) mapping.close();
  }

  private readonly wake = (): void => {
    this.poll?.stop();
    this.rest = setTimeout(() => this.poll?.start({ readable: true }, this.wake), REST_MS);
    this.consume(this.recordsPerWake);
  };
}
