// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Off-CPU time, from the scheduler's tracepoints. Every wait is timed, so a thread's total is exact.
//
// A thread that seldom waits has its stack walked as each wait begins. A busy one has it walked as it resumes, when
// the wait's length is known: always after a long wait, and after a short one with a chance in proportion to its length.
#define WALKS_PER_CPU 2
#include "wakers.h"

// A thread earns one walk at the start of a wait for each so many `short_wait_ns`, and can save up for a burst.
#define SHORT_WAITS_PER_EARNED_WALK 10
#define MAX_SAVED_WALKS 100
// Short waits are also sampled by number, at gaps of this many to twice as many, so that each stack's count is right too.
#define MIN_WAITS_PER_SAMPLE 256

static __always_inline bool earns_walk(struct thread *thread, const struct control *settings, u64 now_ns)
{
	if (!settings->short_wait_ns)
		return true;
	if (now_ns < thread->next_walk_ns)
		return false;
	u64 price_ns = SHORT_WAITS_PER_EARNED_WALK * settings->short_wait_ns, saved_ns = now_ns - thread->next_walk_ns;
	if (saved_ns > MAX_SAVED_WALKS * price_ns)
		thread->next_walk_ns = now_ns - MAX_SAVED_WALKS * price_ns;
	thread->next_walk_ns += price_ns;
	return true;
}

// Gives the current thread's wait its stack. Returns false, and forgets the thread, if it is no longer a target.
static __always_inline bool walk_wait(void *ctx, struct thread *thread, const struct control *settings, enum unwinder unwinder)
{
	u64 address = bpf_get_current_task();
	struct process *process = target_of(address);
	if (!process) {
		bpf_map_delete_elem(&threads, &address);
		return false;
	}
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return true;
	struct task_struct *task = current_task(unwinder);
	begin_walk(walk, settings, address, task, process, unwinder);
	capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_LASTING);
	walk->key.measure = thread->key.measure;
	thread->key = walk->key;
	thread->walked_at = walked_at(walk, settings->improvements);
	release_walk(walk);
	return true;
}

// Sets up a wait that has no stack yet.
static __always_inline void begin_wait(struct thread *thread, enum measure measure, u64 now_ns)
{
	thread->key.measure = measure;
	thread->key.end = END_NOT_WALKED;
	thread->key.user_stack = thread->key.kernel_stack = 0;
	thread->walked_at = NOT_WALKED;
	thread->is_counted = thread->has_waker = false;
	thread->switched_ns = now_ns;
	thread->ready_ns = measure == MEASURE_RUNQUEUE ? now_ns : 0;
}

// Charges the rest of a thread's wait to the stack that it has.
__noinline int end_wait(u64 task, u64 until_ns)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread || (thread->since_ns & IS_RUNNING))
		return 0;
	atomic_add(&thread->since_ns, IS_RUNNING);
	if (thread->has_waker)
		log_long_wait(task);
	struct count_key key = thread->key;
	charge_wait(settings, &key, thread->since_ns - IS_RUNNING, thread->ready_ns, until_ns, !thread->is_counted);
	thread->switched_ns = until_ns;
	return 0;
}

static __always_inline void switch_out(u64 *ctx, struct task_struct *task, bool is_preempted,
				       const struct control *settings, u64 now_ns, enum unwinder unwinder)
{
	u64 address = bpf_get_current_task(), runtime_ns = task->se.sum_exec_runtime;
	u32 state = state_of(task);
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	// A kernel may run no probe for a switch away from certain tasks. The wait then ended as long ago as the thread has run.
	if (thread && !(thread->since_ns & IS_RUNNING))
		end_wait(address, (now_ns - (runtime_ns - thread->runtime_ns)) & ~(u64)IS_RUNNING);
	if (state & TASK_DEAD) {
		if (thread)
			empty_pools(address, thread);
		bpf_map_delete_elem(&threads, &address);
		return;
	}
	if (!thread && !(judge(address) == TARGET && (thread = add_thread(address))))
		return;

	begin_wait(thread, measure_of(task, is_preempted || state == TASK_RUNNING || state == TASK_WAKING), now_ns);
	thread->runtime_ns = runtime_ns;
	if (earns_walk(thread, settings, now_ns) && !walk_wait(ctx, thread, settings, unwinder))
		return;
	asm volatile("" ::: "memory");
	thread->since_ns = thread->switched_ns;
}

// A new thread has waited for a CPU since it was made, and no switch has told of that.
__noinline int add_new_thread(u64 task)
{
	struct thread *thread = judge(task) == TARGET ? add_thread(task) : NULL;
	if (!thread)
		return 0;
	thread->key.process = key_of_process(task);
	begin_wait(thread, MEASURE_RUNQUEUE, READ_KERNEL(task_struct, task, start_time) & ~(u64)IS_RUNNING);
	thread->since_ns = thread->switched_ns;
	return 0;
}

static __always_inline int on_switch(u64 *ctx, enum unwinder unwinder)
{
	struct task_struct *previous = (void *)ctx[1], *next = (void *)ctx[2];
	struct control *settings = element(&control, 0);
	if (!settings)
		return 0;
	bool is_new = !(next->nvcsw | next->nivcsw) && wants_waits_of(next, settings);
	u64 address = is_new || !settings->short_wait_ns ? address_of(next) : 0;
	if (is_new && !bpf_map_lookup_elem(&threads, &address))
		add_new_thread(address);
	if (next->pid && !settings->short_wait_ns)
		end_wait(address, now_for_waits());
	if (wants_waits_of(previous, settings))
		switch_out(ctx, previous, (u8)ctx[0], settings, now_for_waits(), unwinder);
	return 0;
}

WITH_EACH_UNWINDER("tp_btf/sched_switch", switched, u64 *, on_switch)

// Adds a part of a short wait to a pool. Returns whether it is to be sampled.
static __always_inline bool add_to_pool(struct pool *pool, u64 ns, u64 waits)
{
	if (!ns)
		return false;
	atomic_add((u64 *)&pool->ns, ns);
	atomic_add((u64 *)&pool->waits, waits);
	return pool->ns >= pool->due_ns || pool->waits >= pool->due_waits;
}

// Charges a part of a short wait that has been walked, if it is the one that its pool was waiting for. A sample by time
// stands for the time since the last such, and one by number for the waits since the last such.
__noinline int charge_from_pool(u64 task, u32 measure, u64 own_ns, u64 own_waits)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread || !own_ns)
		return 0;
	struct pool *pool = pool_of(thread, measure);
	bool is_by_time = pool->ns >= pool->due_ns, is_by_number = pool->waits >= pool->due_waits;
	s64 ns = is_by_time && pool->due_ns ? pool->due_ns : own_ns, waits = is_by_number ? pool->waits : own_waits;
	if (!is_by_time && !is_by_number)
		return 0;
	if (is_by_time)
		pool->due_ns = random_gap(settings->short_wait_ns);
	if (is_by_number)
		pool->due_waits = random_gap(MIN_WAITS_PER_SAMPLE);
	atomic_add((u64 *)&pool->ns, -ns);
	atomic_add((u64 *)&pool->waits, -waits);
	struct count_key key = thread->key;
	pool->user_stack = key.user_stack, pool->kernel_stack = key.kernel_stack;
	pool->end = key.end, pool->exec_count = key.process.exec_count;
	key.measure = measure;
	charge(settings, settings->epoch, &key, ns, waits, thread->switched_ns, false);
	return 0;
}

static __always_inline u64 asleep_ns_of(const struct thread *thread)
{
	return (thread->ready_ns ?: thread->switched_ns) - (thread->since_ns - IS_RUNNING);
}

static __always_inline u64 ready_ns_of(const struct thread *thread)
{
	return thread->ready_ns ? thread->switched_ns - thread->ready_ns : 0;
}

// This runs in a thread that has just got a CPU, whose stack is still that of its wait.
static __always_inline int on_resume(void *ctx, enum unwinder unwinder)
{
	u64 address = bpf_get_current_task();
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	struct control *settings = element(&control, 0);
	if (!thread || !settings || (thread->since_ns & IS_RUNNING))
		return 0;
	u64 now_ns = now_for_waits();
	if (thread->key.end != END_NOT_WALKED || !settings->waits_from_ns)
		return end_wait(address, now_ns);

	// A new thread's first wait is not pooled, as it may be its only one.
	if (now_ns - thread->switched_ns < settings->short_wait_ns && !thread->has_waker && thread->next_walk_ns) {
		thread->since_ns += IS_RUNNING;
		thread->switched_ns = now_ns;
		u32 measure = thread->key.measure;
		bool is_due = add_to_pool(pool_of(thread, measure), asleep_ns_of(thread), 1);
		if (!(add_to_pool(pool_of(thread, MEASURE_RUNQUEUE), ready_ns_of(thread), measure == MEASURE_RUNQUEUE) | is_due))
			return 0;
	}
	if (!walk_wait(ctx, thread, settings, unwinder))
		return 0;
	if (!(thread->since_ns & IS_RUNNING))
		return end_wait(address, now_ns);
	charge_from_pool(address, thread->key.measure, asleep_ns_of(thread), 1);
	return charge_from_pool(address, MEASURE_RUNQUEUE, ready_ns_of(thread), thread->key.measure == MEASURE_RUNQUEUE);
}

// Linux 6.16 has a tracepoint for this. Before it, user space attaches a kprobe to `finish_task_switch`.
WITH_EACH_UNWINDER("raw_tp/sched_exit_tp", resumed, void *, on_resume)
WITH_EACH_UNWINDER("kprobe", resumed_by_kprobe, void *, on_resume)

// This runs in the waker, or in whatever an interrupt found running. A raw tracepoint gives the task as a plain number.
static __always_inline int on_waking(u64 *ctx, enum unwinder unwinder)
{
	u64 address = ctx[0];
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	struct control *settings = element(&control, 0);
	if (!thread || !settings || thread->ready_ns || (thread->since_ns & IS_RUNNING))
		return 0;
	thread->ready_ns = now_for_waits();
	if (!settings->long_wait_ns || !settings->waits_from_ns || thread->ready_ns - thread->switched_ns < settings->long_wait_ns)
		return 0;
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	note_waker(ctx, settings, thread, slot, walk, unwinder);
	release_walk(walk);
	return thread->key.end == END_NOT_WALKED ? 0 : log_long_wait(address);
}

WITH_EACH_UNWINDER("raw_tp/sched_waking", woken, u64 *, on_waking)
