import type { Readers } from '../reader/readers.js';
import type { Handles } from '../targets/handles.js';
import type { DiskCache } from './disk-cache.js';
import type { MemoryBudget } from './memory-budget.js';

/** The only ways to a target's files and memory, and the bound on what is kept of them. */
export interface Access {
  handles: Handles;
  readers: Readers;
  budget: MemoryBudget;
  cache: DiskCache;
}
