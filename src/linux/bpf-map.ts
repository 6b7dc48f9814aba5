import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { checked, libbpf } from './libbpf.js';

const BATCH_ENTRIES = 512;
const BPF_MAP_TYPE_ARRAY = 2;

/** Gets the offsets of one entry. */
export type EntryVisitor = (keys: Buffer, keyAt: number, values: Buffer, valueAt: number) => void;

/** Entries that were taken out of a map. */
export class MapEntries {
  private readonly batches: { keys: Buffer; values: Buffer }[] = [];
  bytes = 0;

  constructor(
    private readonly keyBytes: number,
    private readonly valueBytes: number,
  ) {}

  /** Adds a batch of entries. It keeps the buffers, and makes no copy. */
  add(keys: Buffer, values: Buffer): void {
    this.batches.push({ keys, values });
    this.bytes += keys.length + values.length;
  }

  forEach(visit: EntryVisitor): void {
    for (const { keys, values } of this.batches) {
      for (let keyAt = 0, valueAt = 0; keyAt < keys.length; keyAt += this.keyBytes, valueAt += this.valueBytes) {
        visit(keys, keyAt, values, valueAt);
      }
    }
  }
}

/** A BPF map. Its descriptor belongs to whoever made it. */
export class BpfMap {
  /** This is called after each `set` and `delete`. */
  onChange?: () => void;
  private batch?: { keys: Buffer; values: Buffer };

  constructor(
    readonly name: string,
    readonly fd: number,
    private readonly keyBytes: number,
    private readonly valueBytes: number,
  ) {}

  /** An array that is in no object. The caller closes its descriptor. */
  static array(name: string, valueBytes: number, entries: number): BpfMap {
    const fd = libbpf().createMap(BPF_MAP_TYPE_ARRAY, name, 4, valueBytes, entries, null);
    return new BpfMap(name, checked(fd, `cannot make the BPF map ${name}`), 4, valueBytes);
  }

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

  /** The buffers are reused, so `visit` must copy what it keeps. */
  forEach(visit: EntryVisitor): void {
    this.readBatches(libbpf().lookupBatch, (keys, values) => {
      const batch = new MapEntries(this.keyBytes, this.valueBytes);
      batch.add(keys, values);
      batch.forEach(visit);
    });
  }

  /** Removes every entry from the map, and gives them. */
  take(): MapEntries {
    const entries = new MapEntries(this.keyBytes, this.valueBytes);
    this.readBatches(libbpf().takeBatch, (keys, values) => entries.add(Buffer.from(keys), Buffer.from(values)));
    return entries;
  }

  private readBatches(
    readBatch: ReturnType<typeof libbpf>['takeBatch'],
    onBatch: (keys: Buffer, values: Buffer) => void,
  ): void {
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
      onBatch(keys.subarray(0, entries * this.keyBytes), values.subarray(0, entries * this.valueBytes));
      if (isLast) return;
    }
  }
}
