import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { checked, libbpf } from './libbpf.js';

const BATCH_ENTRIES = 512;

/** Gets the offsets of one entry. The buffers are reused, so it must copy what it keeps. */
export type EntryVisitor = (keys: Buffer, keyAt: number, values: Buffer, valueAt: number) => void;

/** A BPF map. Its descriptor belongs to the object that it came from. */
export class BpfMap {
  /** Called after each `set` and `delete`. */
  onChange?: () => void;
  private batch?: { keys: Buffer; values: Buffer };

  constructor(
    readonly name: string,
    readonly fd: number,
    private readonly keyBytes: number,
    private readonly valueBytes: number,
  ) {}

  /** The kernel memory that the map holds. */
  get bytes(): number {
    return Number(/^memlock:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${this.fd}`, 'latin1'))?.[1] ?? 0);
  }

  /** A per-CPU map has one copy of the value for each possible CPU. */
  get(key: Buffer, copies = 1): Buffer | undefined {
    const value = Buffer.allocUnsafe(this.valueBytes * copies);
    return libbpf().lookup(this.fd, key, value) === 0 ? value : undefined;
  }

  /** Returns false if the map is full. */
  set(key: Buffer, value: Buffer): boolean {
    const result = libbpf().update(this.fd, key, value, 0);
    this.onChange?.();
    return result !== -constants.errno.E2BIG && checked(result, `cannot write to the BPF map ${this.name}`) === 0;
  }

  delete(key: Buffer): void {
    libbpf().delete(this.fd, key);
    this.onChange?.();
  }

  forEach(visit: EntryVisitor): void {
    this.readBatches(libbpf().lookupBatch, visit);
  }

  /** Visits every entry and removes it. */
  drain(visit: EntryVisitor): void {
    this.readBatches(libbpf().takeBatch, visit);
  }

  private readBatches(readBatch: ReturnType<typeof libbpf>['takeBatch'], visit: EntryVisitor): void {
    this.batch ??= {
      keys: Buffer.alloc(BATCH_ENTRIES * this.keyBytes),
      values: Buffer.alloc(BATCH_ENTRIES * this.valueBytes),
    };
    const { keys, values } = this.batch;
    const [position, count] = [Buffer.alloc(8), Buffer.alloc(4)];
    for (let from: Buffer | null = null; ; from = position) {
      count.writeUInt32LE(BATCH_ENTRIES);
      const result = readBatch(this.fd, from, position, keys, values, count, null);
      const isLast = result === -constants.errno.ENOENT;
      if (!isLast) checked(result, `cannot read the BPF map ${this.name}`);
      const entries = count.readUInt32LE();
      for (let index = 0; index < entries; index++) visit(keys, index * this.keyBytes, values, index * this.valueBytes);
      if (isLast) return;
    }
  }
}
