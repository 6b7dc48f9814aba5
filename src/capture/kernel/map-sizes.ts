import type { Settings } from '../../config/settings.js';
import { onlineCpus } from '../../linux/perf-events.js';
import { readProc } from '../../linux/procfs.js';
import { TABLE_BLOCK_WORDS } from '../../linux/records.js';

const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);

/** Room for the threads there are now, several times over. */
export function threadCapacity(): number {
  const threadsNow = Number(/\/(\d+)/.exec(readProc('loadavg') ?? '')?.[1] ?? 0);
  return Math.max(8192, 512 * onlineCpus().length, 4 * threadsNow);
}

/** The number of entries in each shared map of bpf/maps.h. */
export function mapSizesFor({ general }: Settings, cpus: number = onlineCpus().length) {
  // A side that fills is swapped early, so this has to hold a second or two of samples and not a whole aggregation.
  const side = general.max_stacks || clamp(2048 * cpus, 16384, 131072);
  const processes = threadCapacity();
  return {
    stacks_a: side,
    stacks_b: side,
    counts_a: side,
    counts_b: side,
    processes,
    named_pids: processes,
    excluded: processes,
    runtimes: clamp(64 * cpus, 1024, 8192),
    announced_code: clamp(2048 * cpus, 16384, 131072),
    thread_states: clamp(256 * cpus, 2048, 32768),
    files: clamp(512 * cpus, 4096, 32768),
    tables: (general.unwind_table_mb * 2 ** 20) / (TABLE_BLOCK_WORDS * 4),
    /** In bytes, and a power of two. */
    notices: 2 ** clamp(16 + Math.ceil(Math.log2(cpus)), 19, 23),
  };
}

export type MapSizes = ReturnType<typeof mapSizesFor>;

/** How many places in files keep their names, which is a few drains' worth. */
export const namedOffsetsFor = (sizes: MapSizes): number => clamp(4 * sizes.stacks_a, 65536, 524288);
