import { release } from 'node:os';
import type { Settings } from '../config/settings.js';
import { PAGE_BYTES } from '../linux/libc.js';
import { onlineCpus } from '../linux/perf-events.js';
import { readProc } from '../linux/procfs.js';
import { TABLE_BLOCK_WORDS, TABLE_CHUNK_BLOCKS } from '../linux/records.js';

const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);

const [major, minor] = release().split(/\D+/).map(Number);
/** Before Linux 6.1, a probe may not allocate, so a map has all its entries from the start. */
const CAN_GROW = major > 6 || (major === 6 && minor >= 1);

/** Until an entry of these maps is used, it takes only 16 bytes. */
export const GROWING_MAPS = CAN_GROW ? ['processes', 'named_pids', 'excluded', 'runtimes', 'files', 'threads'] : [];

const threadsNow = (): number => Number(/\/(\d+)/.exec(readProc('loadavg') ?? '')?.[1] ?? 0);

export function threadCapacity({ general }: Settings, cpus: number = onlineCpus().length): number {
  const [least, perCpu] = CAN_GROW ? [131072, 8192] : [49152, 1024];
  return general.max_threads || Math.max(least, perCpu * cpus, 4 * threadsNow());
}

/** The ring of on-CPU samples holds a second of stacks that are this large, or ten seconds of usual ones. */
const LARGE_SAMPLE_BYTES = 8 << 10;
/** What an entry of `max_stacks` stands for in that ring. */
const ENTRY_BYTES = 256;

/** Only the probes that count in the kernel use these, so they are made when the first of those is loaded. */
export const COUNTING_MAPS = ['stacks_a', 'stacks_b', 'counts_a', 'counts_b', 'times_a', 'times_b'];

/** The number of entries in each shared map of bpf/maps.h. */
export function mapSizesFor({ general }: Settings, cpus: number = onlineCpus().length) {
  // A side that fills is swapped early, so this has to hold a second or two of events and not a whole aggregation.
  const side = general.max_stacks || clamp(2048 * cpus, 16384, 131072);
  const sampleBytes =
    general.max_stacks * ENTRY_BYTES ||
    clamp((cpus * LARGE_SAMPLE_BYTES * 1000) / general.sample_period, 2 ** 21, 2 ** 26);
  const processes = general.max_processes || Math.max(32768, (CAN_GROW ? 2048 : 512) * cpus, 2 * threadsNow());
  const timesBytes = 2 ** clamp(17 + Math.ceil(Math.log2(cpus)), 19, 24);
  const chunkMb = (4 * TABLE_BLOCK_WORDS * TABLE_CHUNK_BLOCKS) / 2 ** 20;
  return {
    stacks_a: side,
    stacks_b: side,
    counts_a: side,
    counts_b: side,
    processes,
    named_pids: processes,
    excluded: processes,
    runtimes: CAN_GROW ? Math.ceil(processes / 4) : clamp(64 * cpus, 1024, 8192),
    announced_code: clamp(2048 * cpus, 16384, 131072),
    thread_states: clamp(256 * cpus, 2048, 32768),
    files: clamp(512 * cpus, 8192, 32768),
    /** This counts chunks, with room for the gaps between tables and for those that are on their way out. */
    tables: Math.ceil((2 * general.target_memory_mb) / chunkMb),
    /** These are in bytes, and powers of two. */
    samples: 2 ** Math.ceil(Math.log2(Math.max(sampleBytes, PAGE_BYTES))),
    times_a: timesBytes,
    times_b: timesBytes,
    notices: 2 ** clamp(16 + Math.ceil(Math.log2(cpus)), 19, 23),
  };
}

export type MapSizes = ReturnType<typeof mapSizesFor>;
