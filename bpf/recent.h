// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a CPU remembers of the processes that it walked last. Samples are rare enough for the caches to have gone cold
// in between, so a lookup costs a trip to memory for each node that it visits. These answer from a few lines in a row.
#pragma once
#include "maps.h"

#define RECENT_PROCESSES 8
#define RECENT_MAPPINGS 8
#define RECENT_RULES 256
#define RECENT_RULE_COPIES 64
#define CACHE_LINE_WORDS 8

struct mapping {
	u64 start;
	u64 end;
	// An address minus this is an offset in the file.
	u64 file_base;
	// This is 0 for generated code.
	u64 file_id;
	struct code_file file;
};

struct recent_process {
	// The mappings hold for as long as `layout_stamp` gives this. 0 keeps them for one walk only.
	u64 stamp;
	u64 mappings_seen;
	struct mapping mappings[RECENT_MAPPINGS];
	// The hash of a place in a file, with the index of its rule in the low 16 bits. True in any process. A place
	// may be in either of a pair: with one slot each, two frames of most stacks would evict each other at every sample.
	u64 rules[RECENT_RULES];
	// Many places share a rule, so a few of these spare most walks the tables altogether.
	struct rule copies[RECENT_RULE_COPIES];
};

struct recent_processes {
	u32 pids[RECENT_PROCESSES];
	u32 current;
	u32 seen;
	struct recent_process processes[RECENT_PROCESSES];
};

static __always_inline struct recent_process *current_of(struct recent_processes *recent)
{
	return &recent->processes[bounded(recent->current, RECENT_PROCESSES)];
}

// Changes with the task's mappings, and with what user space says of files. 0 before Linux 6.4, which cannot tell.
static __always_inline u64 layout_stamp(struct task_struct *task, const struct process_key *process, u64 mm_address,
					u32 revision)
{
	struct mm_struct *mm = task->mm;
	struct mm_struct___6_4 *counted = (void *)mm;
	u64 changes;

	if (!mm)
		return 0;
	if (bpf_core_field_exists(mm->mm_lock_seq.sequence))
		changes = mm->mm_lock_seq.sequence;
	else if (bpf_core_field_exists(counted->mm_lock_seq))
		changes = (u32)counted->mm_lock_seq;
	else
		return 0;
	u64 hash = hash_in(hash_in(process->start_ns, mm_address), process->exec_count);
	return hash_in(hash, changes << 32 | revision);
}

// Makes a process the current one, in the place of the one that came first if it is new.
static __always_inline void recall_process(struct recent_processes *recent, u32 pid, u64 stamp)
{
	u32 index = 0;
	while (index < RECENT_PROCESSES && recent->pids[index] != pid)
		index++;
	recent->current = index < RECENT_PROCESSES ? index : recent->seen++;
	// Through the map and back, so that the verifier checks what follows once.
	asm volatile("" ::: "memory");
	recent->pids[bounded(recent->current, RECENT_PROCESSES)] = pid;

	struct recent_process *process = current_of(recent);
	if (!stamp || process->stamp != stamp)
		process->mappings_seen = 0;
	process->stamp = stamp;
	// Loads that do not wait for each other overlap, whereas the walk would wait for each line in turn.
#pragma unroll
	for (int i = 0; i < RECENT_RULES; i += CACHE_LINE_WORDS)
		(void)*(volatile u64 *)&process->rules[i];
}
