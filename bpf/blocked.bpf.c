// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Runs over all threads before each swap, and books the waits that are still going on. That includes those
// which began before stackprobe did, whose stacks it walks from outside.
#define READS_OTHER_TASKS
#include "waits.h"

static __always_inline u64 switches_of(struct task_struct *task)
{
	asm volatile("" ::: "memory");
	return task->nvcsw + task->nivcsw;
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	// Without the field, the kernel has one CPU, and we are on it.
	if (!bpf_core_field_exists(task->on_cpu))
		return task->pid == (u32)bpf_get_current_pid_tgid();
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

// Gives a thread's wait its true stack, unless the thread runs meanwhile.
static __always_inline void walk_blocked(void *ctx, struct task_struct *task, u64 address, struct process *process,
					 const struct control *settings)
{
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	u64 switches = switches_of(task);
	if (!walk || is_on_cpu(task))
		return;
	begin_walk(walk, settings, address, task, process, OWN_WALKER);
	capture(ctx, walk, slot, settings, task, process, OWN_WALKER, CAPTURE_LASTING);

	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	bool is_new = !thread;
	if (is_on_cpu(task) || switches != switches_of(task) || task->exit_state || (is_new && !(thread = add_thread(address))))
		return;
	walk->key.measure = is_new ? measure_of(task, state_of(task) == TASK_RUNNING) : thread->key.measure;
	thread->key = walk->key;
	thread->is_stack_final = is_final(walk);
	if (is_new) {
		thread->ready_ns = walk->key.measure == MEASURE_RUNQUEUE ? now_for_waits() : 0;
		__sync_val_compare_and_swap(&thread->since_ns, IS_RUNNING, now_for_waits());
	}
}

__noinline int book_so_far(u64 task)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread || !settings->waits_from_ns)
		return 0;
	u64 since_ns = *(volatile u64 *)&thread->since_ns;
	struct count_key key = thread->key;
	u64 ready_ns = thread->ready_ns, waits = !thread->is_counted, now_ns = now_for_waits();
	if ((since_ns & IS_RUNNING) || __sync_val_compare_and_swap(&thread->since_ns, since_ns, now_ns) != since_ns)
		return 0;
	thread->is_counted = true;
	book_wait(settings, &key, since_ns, ready_ns, now_ns, waits);
	return 0;
}

SEC("iter.s/task")
int visit_thread(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct control *settings = element(&control, 0);
	if (!task || !settings || !wants_waits_of(task, settings) || task->exit_state)
		return 0;
	u64 address = address_of(task);
	struct process *process = target_of(address);
	if (!process) {
		bpf_map_delete_elem(&threads, &address);
		return 0;
	}
	if (is_on_cpu(task))
		return 0;
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	if (!thread || !thread->is_stack_final)
		walk_blocked(ctx, task, address, process, settings);
	return book_so_far(address);
}
