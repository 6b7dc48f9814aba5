// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Iterators over all threads, for the waits that are still going on, those that began before stackprobe included.
// Two charge them before each swap. The third walks their stacks from outside. It can sleep for ever on a target's
// page, and no grace period waits for it, so a helper process runs it and it charges nothing.
#define READS_OTHER_TASKS
#define WALKS_PER_CPU 8
#include "waits.h"

// A busy thread's wait has no stack until it ends, which will be soon. It is worth a walk from outside only once it has
// lasted this many times `short_wait_ns`. Without a stack, it is charged as lost only once it has lasted this long.
#define SHORT_WAITS_PER_WALK 5
#define MIN_LOST_WAIT_NS 1000000000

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

static __always_inline bool wants_walk(const struct thread *thread, const struct control *settings)
{
	if (thread->walked_at == NOT_WALKED)
		return now_for_waits() - thread->switched_ns >= SHORT_WAITS_PER_WALK * settings->short_wait_ns;
	return thread->walked_at != WALKED_FOR_GOOD && thread->walked_at != settings->improvements;
}

// The reader takes one byte at a time, so this also pauses the iterator.
static __always_inline int tell(struct bpf_iter__task *ctx, enum look look)
{
	u8 byte = look;
	bpf_seq_write(ctx->meta->seq, &byte, sizeof(byte));
	return 0;
}

static __always_inline int pause_if_crowded(struct bpf_iter__task *ctx, const struct control *settings)
{
	u64 *used = element(&entries, settings->epoch & 1);
	return (used && *used >= settings->early_swap_entries) || is_log_crowded(settings->epoch) ? tell(ctx, LOOK_SIDE_CROWDED) : 0;
}

__noinline int charge_so_far(u64 task)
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
	charge_wait(settings, &key, since_ns, ready_ns, now_ns, waits);
	return 0;
}

// Nothing times a thread that has no record, so one that waits now is taken to have waited since the last look.
static __always_inline void charge_unlisted(struct task_struct *task, u64 address, const struct control *settings, u32 end)
{
	u64 from_ns = task->start_time > settings->unlisted_from_ns ? task->start_time : settings->unlisted_from_ns;
	if (settings->waits_from_ns && settings->unlisted_until_ns > from_ns)
		charge_lost(address, measure_of(task, state_of(task) == TASK_RUNNING), end, settings->unlisted_until_ns - from_ns, 0);
}

static __always_inline struct thread *add_waiting_thread(struct task_struct *task, u64 address)
{
	struct process_key process = key_of_process(address);
	struct thread *thread = add_thread(address);
	if (!thread || thread->key.process.pid)
		return thread;
	thread->key.process = process;
	thread->key.measure = measure_of(task, state_of(task) == TASK_RUNNING);
	thread->key.end = END_NOT_WALKED;
	thread->runtime_ns = task->se.sum_exec_runtime;
	thread->ready_ns = thread->key.measure == MEASURE_RUNQUEUE ? now_for_waits() : 0;
	__sync_val_compare_and_swap(&thread->since_ns, IS_RUNNING, now_for_waits());
	return thread;
}

static __always_inline int charge_thread(struct bpf_iter__task *ctx, bool leaves_unwalked)
{
	struct task_struct *task = ctx->task;
	struct control *settings = element(&control, 0);
	if (!task || !settings || !wants_waits_of(task, settings) || task->exit_state)
		return 0;
	u64 address = address_of(task);
	enum verdict verdict = judge(address);
	if (verdict != TARGET)
		bpf_map_delete_elem(&threads, &address);
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	if (thread)
		empty_pools(address, thread);
	if (verdict == NOT_TARGET || is_on_cpu(task))
		return 0;
	if (!thread && verdict == TARGET)
		thread = add_waiting_thread(task, address);
	if (!thread)
		charge_unlisted(task, address, settings, verdict == TARGET ? END_THREADS_FULL : END_PROCESSES_FULL);
	else if (leaves_unwalked && wants_walk(thread, settings))
		return tell(ctx, LOOK_WANTS_WALK);
	else if (thread->key.end != END_NOT_WALKED || now_for_waits() - thread->switched_ns >= MIN_LOST_WAIT_NS)
		charge_so_far(address);
	return pause_if_crowded(ctx, settings);
}

SEC("iter/task")
int charge_walked(struct bpf_iter__task *ctx)
{
	return charge_thread(ctx, true);
}

SEC("iter/task")
int charge_all(struct bpf_iter__task *ctx)
{
	return charge_thread(ctx, false);
}

// Gives a thread's wait its true stack, unless the thread runs meanwhile.
SEC("iter.s/task")
int walk_blocked(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct control *settings = element(&control, 0);
	if (!task || !settings)
		return 0;
	u64 address = address_of(task), switches = switches_of(task);
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	if (!thread || !wants_walk(thread, settings) || is_on_cpu(task) || task->exit_state)
		return 0;
	struct process *process = target_of(address);
	if (!process || process->is_being_read)
		return 0;
	u32 slot = claim_walk(), improvements = settings->improvements;
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	process->is_being_read = true;
	begin_walk(walk, settings, address, task, process, OWN_WALKER);
	capture(ctx, walk, slot, settings, task, process, OWN_WALKER, CAPTURE_LASTING);
	process->is_being_read = false;

	// After a swap, part of the stack may be in a side that has already been drained.
	bool is_stored = walk->epoch == *(volatile u32 *)&settings->epoch;
	thread = bpf_map_lookup_elem(&threads, &address);
	if (thread && is_stored && !is_on_cpu(task) && switches == switches_of(task)) {
		walk->key.measure = thread->key.measure;
		thread->key = walk->key;
		thread->walked_at = walked_at(walk, improvements);
	}
	release_walk(walk);
	return pause_if_crowded(ctx, settings);
}
