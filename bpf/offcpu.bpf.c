// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Off-CPU time, from the scheduler's tracepoints. Every wait is timed, so a thread's total is exact. Only its
// stack is sampled: a thread that switches often borrows the stack last walked at the same place.
#include "wakers.h"

// A thread earns one walk for each 200 µs that passes, and can save up for a burst of 1,000.
#define WALK_PRICE_NS 200000
#define MAX_CREDIT_NS (1000 * WALK_PRICE_NS)
// Below this much credit, walks are drawn by lot, so that they cannot fall in step with the program.
#define CERTAIN_CREDIT_NS (1 << 23)

static __always_inline u32 fingerprint_of(struct task_struct *task, enum measure measure, enum unwinder unwinder)
{
	u64 hash = hash_in(measure, task->self_exec_id);
	if (unwinder != KERNEL_WALKER) {
		const struct user_registers *registers = user_registers_of(task, unwinder);
		u64 ip, sp;
		bpf_probe_read_kernel(&ip, sizeof(ip), &registers->ip);
		bpf_probe_read_kernel(&sp, sizeof(sp), &registers->sp);
		hash = hash_in(hash_in(hash, ip), sp);
	}
	return hash | 1;
}

// The index of a site whose stack user space is sure to remember, or -1.
static __always_inline int find_site(const struct thread *thread, u32 fingerprint, u16 epoch)
{
	for (int i = 0; i < WAIT_SITES; i++)
		if (thread->sites[i].fingerprint == fingerprint && thread->sites[i].epoch == epoch)
			return i;
	return -1;
}

static __always_inline bool earns_walk(struct thread *thread, u64 now_ns)
{
	u64 credit_ns = thread->walk_credit_ns + (now_ns - thread->switched_out_ns);
	thread->walk_credit_ns = credit_ns < MAX_CREDIT_NS ? credit_ns : MAX_CREDIT_NS;
	return credit_ns > WALK_PRICE_NS + bpf_get_prandom_u32() % CERTAIN_CREDIT_NS;
}

static __always_inline void begin_wait(struct thread *thread, enum measure measure, u64 now_ns)
{
	thread->key.measure = measure;
	thread->is_counted = false;
	thread->switched_out_ns = now_ns;
	thread->ready_ns = measure == MEASURE_RUNQUEUE ? now_ns : 0;
	asm volatile("" ::: "memory");
	thread->since_ns = now_ns;
}

static __always_inline void switch_out(u64 *ctx, struct task_struct *task, bool is_preempted,
				       const struct control *settings, u64 now_ns, enum unwinder unwinder)
{
	u64 address = bpf_get_current_task();
	u32 state = state_of(task);
	if (state & TASK_DEAD) {
		bpf_map_delete_elem(&threads, &address);
		return;
	}
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	if (!thread && !(judge(address) == TARGET && (thread = add_thread(address))))
		return;

	enum measure measure = measure_of(task, is_preempted || state == TASK_RUNNING || state == TASK_WAKING);
	u32 fingerprint = fingerprint_of(task, measure, unwinder);
	int index = find_site(thread, fingerprint, settings->epoch);
	if (!earns_walk(thread, now_ns) && index >= 0) {
		struct wait_site *site = &thread->sites[bounded(index, WAIT_SITES)];
		thread->key.user_stack = site->user_stack;
		thread->key.kernel_stack = site->kernel_stack;
		thread->key.end = site->end;
		thread->walked_at = NOT_WALKED;
		begin_wait(thread, measure, now_ns);
		return;
	}
	// Through the map and back, so that the verifier checks the walk once rather than for each site.
	thread->next_site = index >= 0 ? index : thread->next_site + 1;
	thread->key.measure = measure;
	thread->sites[bounded(thread->next_site, WAIT_SITES)].fingerprint = fingerprint;

	struct process *process = target_of(address);
	u32 slot = claim_walk();
	struct walk *walk = element(&walks, slot);
	if (!process || !walk) {
		bpf_map_delete_elem(&threads, &address);
		return;
	}
	begin_walk(walk, settings, address, task, process, unwinder);
	capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_LASTING);

	struct wait_site *site = &thread->sites[bounded(thread->next_site, WAIT_SITES)];
	*site = (struct wait_site){ walk->key.user_stack, walk->key.kernel_stack, site->fingerprint, walk->epoch, walk->key.end };
	measure = thread->key.measure;
	thread->key = walk->key;
	thread->walked_at = walked_at(walk, settings->improvements);
	thread->walk_credit_ns = thread->walk_credit_ns > WALK_PRICE_NS ? thread->walk_credit_ns - WALK_PRICE_NS : 0;
	begin_wait(thread, measure, now_ns);
}

__noinline int switch_in(u64 task, u64 now_ns)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread || (thread->since_ns & IS_RUNNING))
		return 0;
	atomic_add(&thread->since_ns, IS_RUNNING);
	struct count_key key = thread->key;
	book_wait(settings, &key, thread->since_ns - IS_RUNNING, thread->ready_ns, now_ns, !thread->is_counted);
	return 0;
}

static __always_inline int on_switch(u64 *ctx, enum unwinder unwinder)
{
	struct task_struct *previous = (void *)ctx[1], *next = (void *)ctx[2];
	struct control *settings = element(&control, 0);
	if (!settings)
		return 0;
	u64 now_ns = now_for_waits();
	if (next->pid)
		switch_in(address_of(next), now_ns);
	if (wants_waits_of(previous, settings))
		switch_out(ctx, previous, (u8)ctx[0], settings, now_ns, unwinder);
	return 0;
}

WITH_EACH_UNWINDER("tp_btf/sched_switch", switched, u64 *, on_switch)

// This runs in the waker, or in whatever an interrupt found running.
static __always_inline int on_waking(u64 *ctx, enum unwinder unwinder)
{
	struct task_struct *task = (void *)ctx[0];
	u64 address = address_of(task);
	struct thread *thread = bpf_map_lookup_elem(&threads, &address);
	struct control *settings = element(&control, 0);
	if (!thread || !settings || thread->ready_ns || (thread->since_ns & IS_RUNNING))
		return 0;
	thread->ready_ns = now_for_waits();
	if (settings->long_wait_ns && settings->waits_from_ns && thread->ready_ns - thread->switched_out_ns >= settings->long_wait_ns)
		log_long_wait(ctx, settings, thread, task->pid, unwinder);
	return 0;
}

WITH_EACH_UNWINDER("tp_btf/sched_waking", woken, u64 *, on_waking)
