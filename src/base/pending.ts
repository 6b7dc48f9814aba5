/** Work whose result is worth waiting for, until it ends or stalls. */
export class Pending {
  isOver = false;
  readonly over: Promise<void>;
  private resolve?: () => void;

  constructor() {
    this.over = new Promise((resolve) => {
      this.resolve = resolve;
    });
  }

  readonly end = (): void => {
    this.isOver = true;
    this.resolve?.();
  };
}

/** Gathers items, and works on them one batch at a time. */
export class Batches<Key, Item> {
  private next = { items: new Map<Key, Item>(), pending: new Pending() };
  private running?: typeof this.next;
  private isScheduled = false;

  /** `work` must not reject. It calls `onStall` if it may never end. */
  constructor(
    private readonly work: (items: Item[], onStall: () => void) => Promise<void>,
    private readonly maxItems = 4096,
  ) {}

  /** Queues an item. The result is over when the item's batch is. */
  add(key: Key, item: Item): Pending {
    if (this.running?.items.has(key)) return this.running.pending;
    const isStalled = this.running?.pending.isOver;
    if (!isStalled || this.next.items.size < this.maxItems) this.next.items.set(key, item);
    if (this.running && isStalled) return this.running.pending;
    if (!this.running && !this.isScheduled) {
      this.isScheduled = true;
      queueMicrotask(() => void this.run());
    }
    return this.next.pending;
  }

  private async run(): Promise<void> {
    this.isScheduled = false;
    while (this.next.items.size > 0) {
      const batch = this.next;
      this.running = batch;
      this.next = { items: new Map(), pending: new Pending() };
      await this.work([...batch.items.values()], () => {
        batch.pending.end();
        this.next.pending.end();
        this.next.pending = new Pending();
      });
      this.running = undefined;
      batch.pending.end();
    }
  }
}
