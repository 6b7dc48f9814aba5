import { availableParallelism } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { flagsForBursts } from '../base/v8-flags.js';
import { keepOneCHeap } from '../linux/c-heap.js';
import { enlargeThreadPool } from '../linux/threads.js';

/** On a larger host the garbage collector's time matters more than a few tens of megabytes. */
const MAX_SMALL_HOST_CPUS = 16;

/** Sets the runtime up for a process that is idle nearly all the time. It works best before much code is loaded. */
export function keepFootprintSmall(): void {
  keepOneCHeap();
  enlargeThreadPool();
  // axios looks at this class, which would load all of Node's `fetch`.
  Reflect.deleteProperty(globalThis, 'FormData');
  if (availableParallelism() > MAX_SMALL_HOST_CPUS) return;
  // Each period's burst of work would otherwise double the young generation, up to 32 MB, for good.
  setFlagsFromString('--semi-space-growth-factor=1');
  for (const flag of flagsForBursts()) setFlagsFromString(flag);
}
