// SPDX-License-Identifier: MIT OR GPL-2.0-only
// For `record --tree`: each target's parent and command line, which a short process takes with it before /proc is read.
#include "process.h"

#define MAX_ARGUMENT_BYTES 16384

// src/capture/lineage.ts reads this. A fork has no arguments.
struct birth {
	u32 pid, parent;
	u64 comm[2];
	char arguments[MAX_ARGUMENT_BYTES];
};

MAP(drafts, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct birth, 1);
RING(births);

static __always_inline int announce_birth(struct task_struct *task, bool is_exec)
{
	struct birth *birth = element(&drafts, 0);
	if (!birth || BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid) || judge((u64)task) == NOT_TARGET)
		return 0;
	birth->pid = visible_id((u64)task);
	birth->parent = visible_id((u64)BPF_CORE_READ(task, real_parent, group_leader));
	bpf_core_read(birth->comm, sizeof(birth->comm), &task->comm);
	u64 start = BPF_CORE_READ(task, mm, arg_start), length = is_exec ? BPF_CORE_READ(task, mm, arg_end) - start : 0;
	length = bounded(length < MAX_ARGUMENT_BYTES ? length : MAX_ARGUMENT_BYTES - 1, MAX_ARGUMENT_BYTES);
	bpf_probe_read_user(birth->arguments, length, (void *)start);
	bpf_ringbuf_output(&births, birth, __builtin_offsetof(struct birth, arguments) + length, 0);
	return 0;
}

SEC("raw_tp/sched_process_fork")
int note_fork(u64 *args)
{
	return announce_birth((void *)args[1], false);
}

SEC("raw_tp/sched_process_exec")
int note_exec(u64 *args)
{
	return announce_birth((void *)args[0], true);
}
