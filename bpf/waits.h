// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The wait that each thread is in, shared by the scheduler probes and the iterator over blocked threads.
#pragma once
#include "capture.h"

// This bit is set in `since_ns` while the thread is on a CPU.
#define IS_RUNNING 1
// Values of `walked_at`, beside those of `control.improvements`.
#define NOT_WALKED 0
#define WALKED_FOR_GOOD 0xffffffff

// MEASURE_SLEEP, MEASURE_IO and MEASURE_RUNQUEUE.
#define WAIT_MEASURES 3

// A busy thread's short waits of one measure, which are added up until one of them is sampled.
struct pool {
	s64 ns;
	s64 waits;
	// The wait that reaches either of these is sampled. At zero, the next one is.
	u32 due_ns;
	u16 due_waits;
	// The last sample's stack, which gets what is left at a swap or an exit.
	u8 end;
	u8 exec_count;
	u64 user_stack;
	u64 kernel_stack;
};

struct thread {
	// The wait is charged up to here. The iterator moves it by compare-and-swap, which fails once the thread
	// runs, so that no stretch is charged twice.
	u64 since_ns;
	// When the thread became ready to run, or 0.
	u64 ready_ns;
	// When it last left or got a CPU.
	u64 switched_ns;
	// The scheduler's sum of its running time when it last left one. This dates a switch that no probe saw.
	u64 runtime_ns;
	// It may walk at the start of a wait once the time has passed this.
	u64 next_walk_ns;
	// The wait's stack. Its end is END_NOT_WALKED until it has one.
	struct count_key key;
	// Says when another look could give a better stack: at once if there is none, and after the next improvement
	// if it was cut, or was ahead of its runtime's set-up.
	u32 walked_at;
	// The waker of a long wait: the id of its count, the side of that count, and its thread.
	u32 waker;
	u32 waker_thread_id;
	u16 waker_epoch;
	u8 has_waker;
	u8 is_counted;
	struct pool pools[WAIT_MEASURES];
};

// The key is the address of the task, which unlike its id survives an exec.
MAP(threads, BPF_MAP_TYPE_HASH, u64, struct thread, SIZED_AT_LOAD);
MAP(blank_thread, BPF_MAP_TYPE_ARRAY, u32, struct thread, 1);

static __always_inline u64 now_for_waits(void)
{
	return bpf_ktime_get_ns() & ~(u64)IS_RUNNING;
}

static __always_inline u32 state_of(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___5_10 *)task)->state;
}

static __always_inline enum measure measure_of(struct task_struct *task, bool is_ready)
{
	if (is_ready)
		return MEASURE_RUNQUEUE;
	return BPF_CORE_READ_BITFIELD(task, in_iowait) ? MEASURE_IO : MEASURE_SLEEP;
}

static __always_inline bool wants_waits_of(struct task_struct *task, const struct control *settings)
{
	return task->pid && (!(task->flags & PF_KTHREAD) || (settings->flags & WANT_KERNEL_THREAD_WAITS));
}

static __always_inline u32 walked_at(const struct walk *walk, u32 improvements)
{
	const u32 lasting_ends = 1 << END_ROOT | 1 << END_DEPTH_LIMIT | 1 << END_NO_TABLE | 1 << END_NO_RULE;
#ifdef READS_OTHER_TASKS
	const u32 passing_ends = 1 << END_STACKS_FULL;
#else
	// A walk from outside can bring the stack's pages back in.
	const u32 passing_ends = 1 << END_STACKS_FULL | 1 << END_UNREADABLE_STACK;
#endif
	if (passing_ends >> (walk->key.end & 31) & 1)
		return NOT_WALKED;
	return (lasting_ends >> (walk->key.end & 31) & 1) && !walk->needs_inspection ? WALKED_FOR_GOOD : improvements;
}

// A new thread's record has no wait in it until `since_ns` is set.
static __always_inline struct thread *add_thread(u64 task)
{
	struct thread *blank = element(&blank_thread, 0);
	if (!blank)
		return NULL;
	blank->since_ns = IS_RUNNING;
	long error = bpf_map_update_elem(&threads, &task, blank, BPF_NOEXIST);
	if (error && error != -EEXIST)
		count_drop(DROP_THREADS_FULL);
	return bpf_map_lookup_elem(&threads, &task);
}

static __always_inline struct pool *pool_of(struct thread *thread, u32 measure)
{
	return measure == MEASURE_SLEEP ? &thread->pools[0] : measure == MEASURE_IO ? &thread->pools[1] : &thread->pools[2];
}

// Charges what is in one of a thread's pools to its last sample's stack. The thread may be adding to it meanwhile.
__noinline int empty_pool(u64 task, u32 measure)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread)
		return 0;
	struct pool *pool = pool_of(thread, measure);
	s64 ns = pool->ns, waits = pool->waits;
	pool->due_ns = 0;
	if (ns <= 0 || waits < 0)
		return 0;
	atomic_add((u64 *)&pool->ns, -ns);
	atomic_add((u64 *)&pool->waits, -waits);
	struct count_key key = thread->key;
	key.process.exec_count -= (u8)(key.process.exec_count - pool->exec_count);
	key.user_stack = pool->user_stack, key.kernel_stack = pool->kernel_stack;
	key.measure = measure, key.end = pool->end;
	charge(settings, settings->epoch, &key, ns, waits, bpf_ktime_get_ns(), false);
	return 0;
}

static __always_inline void empty_pools(u64 task, const struct thread *thread)
{
	for (int i = 0; i < WAIT_MEASURES; i++)
		if (thread->pools[i].due_ns)
			empty_pool(task, MEASURE_SLEEP + i);
}

// Records a stretch of a wait: asleep until `ready_ns`, then in the run queue. A wait is counted once, where it began.
static __always_inline void charge_wait(const struct control *settings, struct count_key *key, u64 from_ns, u64 ready_ns,
				      u64 until_ns, u64 waits)
{
	u32 epoch = settings->epoch;
	if (!settings->waits_from_ns)
		return;
	if (from_ns < settings->waits_from_ns)
		from_ns = settings->waits_from_ns;
	if (!ready_ns || ready_ns > until_ns)
		ready_ns = until_ns;
	if (ready_ns > from_ns) {
		charge(settings, epoch, key, ready_ns - from_ns, waits, ready_ns, true);
		from_ns = ready_ns;
		waits = 0;
	}
	if (until_ns > from_ns) {
		key->measure = MEASURE_RUNQUEUE;
		charge(settings, epoch, key, until_ns - from_ns, waits, until_ns, true);
	}
}
