import { withDeadline } from '../../base/deadline.js';
import type { HeapPart } from '../../reader/managed-requests.js';
import type { ManagedProcess } from './managed-processes.js';
import type { ReadStack } from './read-stacks.js';

/** A recording's processes may end before it does, so it reads them this often. */
const RECORDING_READ_MS = 1000;
/** A swap waits no longer for a process, and then takes its last reading. */
const TIMEOUT_MS = 3000;

interface Heap {
  buckets: HeapPart[];
  /** For each bucket, this counts the samples that have been handed over, or were there before. */
  counted: Map<number, number>;
  reading?: Promise<void>;
}

/** What processes record of their own heaps: Go's profile, and a JVM's level. */
export class ManagedHeaps {
  private readonly heaps = new Map<ManagedProcess, Heap>();
  private readonly timer?: NodeJS.Timeout;

  constructor(private readonly isRecording = false) {
    if (isRecording) this.timer = setInterval(() => void this.readAll(), RECORDING_READ_MS).unref();
  }

  /** Returns false if the process keeps no such profile. With `isNew`, what it has allocated so far counts too. */
  async add(managed: ManagedProcess, isNew = false): Promise<boolean> {
    const buckets = (await managed.read('heap', managed.runtime))?.answer;
    const counted = new Map(isNew ? [] : buckets?.map(({ address, allocated }) => [address, allocated]));
    if (buckets) this.heaps.set(managed, { buckets, counted });
    return buckets !== undefined;
  }

  /** Tells whether a process's heap is counted here. A JVM's is not before its first collection. */
  has({ id }: { id: number }): boolean {
    return [...this.heaps].some(([{ process, runtime }, heap]) => process.id === id && (runtime.go ?? heap.buckets[0]));
  }

  async readAll(): Promise<void> {
    const read = async (managed: ManagedProcess, heap: Heap) => {
      heap.buckets = (await managed.read('heap', managed.runtime))?.answer ?? heap.buckets;
      heap.reading = undefined;
    };
    const readings = [...this.heaps].map(([managed, heap]) => (heap.reading ??= read(managed, heap)));
    await withDeadline(Promise.all(readings), TIMEOUT_MS);
  }

  /** In the service, an exit clears a process's level. */
  inUse(): ReadStack[] {
    if (!this.isRecording) this.dropEnded();
    return this.stacksOf(({ inUse }) => inUse);
  }

  /** Gives what was allocated since the last call. */
  takeAllocated(): ReadStack[] {
    const stacks = this.stacksOf(({ address, allocated }, { counted }) => {
      const fresh = allocated - (counted.get(address) ?? 0);
      if (fresh > 0) counted.set(address, allocated);
      return fresh;
    });
    this.dropEnded();
    return stacks;
  }

  close(): void {
    clearInterval(this.timer);
  }

  private dropEnded(): void {
    for (const managed of this.heaps.keys()) if (managed.isOver) this.heaps.delete(managed);
  }

  private stacksOf(samplesOf: (bucket: HeapPart, heap: Heap) => number): ReadStack[] {
    return [...this.heaps].flatMap(([managed, heap]) =>
      heap.buckets.flatMap((bucket) => {
        const [{ offsets, isCut, frames, sampleBytes }, events] = [bucket, samplesOf(bucket, heap)];
        return events > 0 ? { managed, offsets, isCut, frames, events, weight: events * sampleBytes } : [];
      }),
    );
  }
}
