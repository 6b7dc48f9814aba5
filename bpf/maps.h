// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The maps that all probes share. User space sizes them to the host, and hands each object the same ones.
#pragma once
#include "kernel.h"
#include "records.h"

#define MAP(name, map_type, key_type, value_type, entries) \
	struct {                                           \
		__uint(type, map_type);                    \
		__uint(key_size, sizeof(key_type));        \
		__uint(value_size, sizeof(value_type));    \
		__uint(max_entries, entries);              \
	} name SEC(".maps")
#define SIZED_AT_LOAD 1

struct table_block {
	u32 words[TABLE_BLOCK_WORDS];
};

struct code_key {
	u64 where;
	u32 tag;
	u32 process;
};

MAP(control, BPF_MAP_TYPE_ARRAY, u32, struct control, 1);

MAP(stacks_a, BPF_MAP_TYPE_HASH, u64, struct segment, SIZED_AT_LOAD);
MAP(stacks_b, BPF_MAP_TYPE_HASH, u64, struct segment, SIZED_AT_LOAD);
MAP(counts_a, BPF_MAP_TYPE_HASH, struct count_key, struct count, SIZED_AT_LOAD);
MAP(counts_b, BPF_MAP_TYPE_HASH, struct count_key, struct count, SIZED_AT_LOAD);
#define RING(name)                                   \
	struct {                                     \
		__uint(type, BPF_MAP_TYPE_RINGBUF);  \
		__uint(max_entries, 1 << 16);        \
	} name SEC(".maps")
RING(times_a);
RING(times_b);
// On-CPU samples seldom repeat, so they are not counted but written out whole. Each says which side it belongs to.
RING(samples);
// How many counts each CPU has made.
MAP(serials, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u32, 1);
// This counts, for each side, the entries put into its two maps.
MAP(entries, BPF_MAP_TYPE_ARRAY, u32, u64, 2);
// This sums everything measured, by side and measure. What the counts lack of it is the weight lost.
MAP(measured, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct total, 2 * MEASURES);
MAP(drops, BPF_MAP_TYPE_ARRAY, u32, u64, DROPS);
// This holds the nanoseconds that the probes have taken, for the CPU budget, and the number that picks the runs to time.
enum { SPENT_NS, SPENT_DRAW };
MAP(spent, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 2);

MAP(processes, BPF_MAP_TYPE_HASH, u32, struct process, SIZED_AT_LOAD);
MAP(named_pids, BPF_MAP_TYPE_HASH, u32, u32, SIZED_AT_LOAD);
MAP(excluded, BPF_MAP_TYPE_HASH, struct process_key, u32, SIZED_AT_LOAD);
MAP(runtimes, BPF_MAP_TYPE_HASH, struct process_key, struct runtime, SIZED_AT_LOAD);
MAP(announced_code, BPF_MAP_TYPE_LRU_HASH, struct code_key, u32, SIZED_AT_LOAD);
// This holds, for each task, where a runtime's walker last found its own record of that thread.
MAP(thread_states, BPF_MAP_TYPE_LRU_HASH, u64, u64, SIZED_AT_LOAD);

// This remembers where the header of generated code was last found, by a hash of an address in it. Each use checks it.
#define CODE_HEADERS 16384
MAP(code_headers, BPF_MAP_TYPE_ARRAY, u32, u64, CODE_HEADERS);

MAP(files, BPF_MAP_TYPE_HASH, u64, struct code_file, SIZED_AT_LOAD);

struct table_chunk {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct table_block));
	__uint(max_entries, TABLE_CHUNK_BLOCKS);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(key_size, sizeof(u32));
	__uint(max_entries, SIZED_AT_LOAD);
	__array(values, struct table_chunk);
} tables SEC(".maps");

RING(notices);

static __always_inline void *element(void *array, u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

static __always_inline void count_drop(enum drop cause)
{
	u64 *counter = element(&drops, cause);
	if (counter)
		atomic_add(counter, 1);
}

// A random number from `least` to twice that. Gaps of such lengths cannot stay in step with a program's loop.
static __always_inline u64 random_gap(u64 least)
{
	return least + bpf_get_prandom_u32() % (least + 1);
}

static __always_inline u64 hash_in(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
	return hash ^ (hash >> 29);
}

// 52 bits, and never one of the small numbers that mean "none" or VDSO_FILE.
static __always_inline u64 hash_out(u64 hash)
{
	return (hash_in(hash, 0) >> 12) | (1ull << 51);
}
