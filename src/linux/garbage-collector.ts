import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { returnFreedMemory } from './c-heap.js';

/** Less growth than this is not worth a full collection's tens of milliseconds. */
const MIN_GROWTH_BYTES = 4 << 20;
/** This much is worth one however recent the last was. */
const URGENT_GROWTH_BYTES = 16 << 20;
/** Most garbage is buffers, which a plain collection frees. V8's own heap is compacted once it has grown by this much. */
const MIN_HEAP_GROWTH_BYTES = 4 << 20;
const MIN_BUFFER_BYTES = 12 << 20;
/** Node 20 takes any options of `gc()` to mean a minor collection. */
const HAS_LAST_RESORT = Number.parseInt(process.versions.node, 10) >= 24;

const heapBytes = (): number => getHeapStatistics().total_physical_size;

/**
 * V8 collects when a program allocates, so what the last step of a burst leaves would stay until the next burst, and
 * that one's would come on top. This collects in between, when the least is alive.
 */
export class GarbageCollector {
  private readonly collect: (options?: { type: 'minor' } | { type: 'major'; flavor: 'last-resort' }) => void;
  private collectedAtMs = -Infinity;
  /** The least resident memory since the last collection. */
  private leastBytes = 0;
  private compactedBytes = 0;

  /** The gap keeps frequent bursts from multiplying the cost. */
  constructor(private readonly minGapMs = 5000) {
    setFlagsFromString('--expose-gc');
    // Dead buffers have to be free by the time that the C heap is trimmed.
    setFlagsFromString('--no-concurrent-array-buffer-sweeping');
    this.collect = runInNewContext('gc');
  }

  /** Collects between two large pieces of work, whose buffers would otherwise add up. */
  collectBuffers(): void {
    if (process.memoryUsage().external >= MIN_BUFFER_BYTES) this.collect();
  }

  /** Collects in the next turn of the event loop, as the caller may still hold the garbage. */
  collectSoon(): void {
    setImmediate(() => {
      const grownBytes = process.memoryUsage.rss() - this.leastBytes;
      const isDue = performance.now() - this.collectedAtMs >= this.minGapMs;
      if (grownBytes >= (isDue ? MIN_GROWTH_BYTES : URGENT_GROWTH_BYTES)) {
        if (heapBytes() - this.compactedBytes >= MIN_HEAP_GROWTH_BYTES) this.compact();
        else this.collect();
        [this.collectedAtMs, this.leastBytes] = [performance.now(), Infinity];
      } else this.collect({ type: 'minor' });
      returnFreedMemory();
      this.leastBytes = Math.min(this.leastBytes, process.memoryUsage.rss());
    });
  }

  /** This is dearer than a plain collection, which leaves half-empty pages and on Node 24 keeps even the empty ones. */
  private compact(): void {
    if (HAS_LAST_RESORT) this.collect({ type: 'major', flavor: 'last-resort' });
    else {
      setFlagsFromString('--compact-on-every-full-gc');
      this.collect();
      setFlagsFromString('--no-compact-on-every-full-gc');
    }
    this.compactedBytes = heapBytes();
  }
}
