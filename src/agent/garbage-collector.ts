import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { returnFreedMemory } from '../linux/c-heap.js';

/** Less is not worth a full collection's tens of milliseconds. */
const MIN_GROWTH_BYTES = 6 << 20;
/** So that short aggregations do not multiply that cost. */
const MIN_GAP_MS = 5000;

/**
 * V8 collects when a program allocates, so what the last step of a burst leaves would stay until the next burst, and
 * that one's would come on top. This collects in between, when the least is alive.
 */
export class GarbageCollector {
  private readonly collect: (options?: { type: 'minor' }) => void;
  private collectedAtMs = -Infinity;
  /** The least resident memory since then. */
  private leastBytes = 0;

  constructor() {
    setFlagsFromString('--expose-gc');
    setFlagsFromString('--compact-on-every-full-gc');
    // Dead buffers have to be free by the time that the C heap is trimmed.
    setFlagsFromString('--no-concurrent-array-buffer-sweeping');
    this.collect = runInNewContext('gc');
  }

  /** Not at once, as the caller may still hold the garbage. */
  collectSoon(): void {
    setImmediate(() => {
      this.collect({ type: 'minor' });
      const hasGrown = process.memoryUsage.rss() - this.leastBytes >= MIN_GROWTH_BYTES;
      if (hasGrown && performance.now() - this.collectedAtMs >= MIN_GAP_MS) {
        this.collect();
        [this.collectedAtMs, this.leastBytes] = [performance.now(), Infinity];
      }
      returnFreedMemory();
      this.leastBytes = Math.min(this.leastBytes, process.memoryUsage.rss());
    });
  }
}
