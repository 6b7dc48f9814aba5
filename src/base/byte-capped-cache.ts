/** A least-recently-used cache whose values together stay under a size in bytes. */
export class ByteCappedCache<K, V> {
  private readonly entries = new Map<K, { value: V; bytes: number }>();
  private usedBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly onEvict?: (value: V, key: K) => void,
  ) {}

  get bytes(): number {
    return this.usedBytes;
  }

  get(key: K): V | undefined {
    const entry = this.entries.get(key);
    if (!entry) return undefined;
    this.entries.delete(key);
    this.entries.set(key, entry);
    return entry.value;
  }

  /** The newest value always stays, even when it alone is over the cap. */
  set(key: K, value: V, bytes: number): void {
    this.delete(key);
    for (const [oldKey, old] of this.entries) {
      if (this.usedBytes + bytes <= this.maxBytes) break;
      this.delete(oldKey);
      this.onEvict?.(old.value, oldKey);
    }
    this.entries.set(key, { value, bytes });
    this.usedBytes += bytes;
  }

  delete(key: K): void {
    this.usedBytes -= this.entries.get(key)?.bytes ?? 0;
    this.entries.delete(key);
  }
}
