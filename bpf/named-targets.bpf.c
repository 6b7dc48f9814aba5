// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs once over all threads, and asks user space to inspect the named processes. Their runtimes are then known
// from the first sample, rather than from a moment after it.
#include "process.h"

SEC("iter/task")
int request_inspections(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task || task->pid != task->tgid)
		return 0;
	u64 address = address_of(task);
	u32 pid = visible_id(address);
	struct process *process = bpf_map_lookup_elem(&named_pids, &pid) ? process_of((struct task_struct *)address) : NULL;
	struct notice *notice = process ? begin_notice(NOTICE_INSPECT, address, &process->key) : NULL;
	if (notice)
		bpf_ringbuf_submit(notice, 0);
	return 0;
}
