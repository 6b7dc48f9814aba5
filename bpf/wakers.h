// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who ended a long wait. In an interrupt, the current task is a bystander; user space tells that by the kernel stack.
#pragma once
#include "waits.h"

// From the tracepoint out to the function that runs timers.
#define TIMER_SEARCH_FRAMES 12

// Most long waits end by a timer, and knowing that here spares walking and naming the bystander.
__noinline int is_in_timer(u32 slot, u32 count)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return false;
	for (u32 i = 0; i < TIMER_SEARCH_FRAMES && i < count; i++)
		if (walk->addresses[i] - settings->timer_code_start < settings->timer_code_end - settings->timer_code_start)
			return true;
	return false;
}

// The id of the count for the walk's key, made if need be; 0 if there is no room.
__noinline u32 count_id_of(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	struct count *count = walk && settings ? count_or_new(settings, walk->epoch, &walk->key, 0) : NULL;
	return count ? count->id : 0;
}

static __always_inline void log_long_wait(void *ctx, const struct control *settings, const struct thread *thread,
					  u32 thread_id, enum unwinder unwinder)
{
	u32 slot = claim_walk(), epoch = settings->epoch;
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return;
	struct time_entry entry = { .type = TIME_WAKE, .thread_id = thread_id };
	u64 from_ns = thread->switched_out_ns > settings->waits_from_ns ? thread->switched_out_ns : settings->waits_from_ns;
	entry.from_ns = since_origin(settings, epoch, from_ns);
	entry.until_ns = since_origin(settings, epoch, thread->ready_ns);
	walk->epoch = epoch;
	walk->key = thread->key;
	if (!(entry.id = count_id_of(slot)))
		return;

	long bytes = bpf_get_stack(ctx, walk->addresses, TIMER_SEARCH_FRAMES * sizeof(u64), 0);
	if (!is_in_timer(slot, addresses_in(bytes))) {
		u64 address = bpf_get_current_task();
		entry.waker_thread_id = bpf_get_current_pid_tgid();
		struct process *process = entry.waker_thread_id ? target_of(address) : NULL;
		if (process) {
			struct task_struct *task = current_task(unwinder);
			begin_walk(walk, settings, address, task, process, unwinder);
			walk->epoch = epoch;
			capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_KERNEL_STACK);
		} else {
			walk->key = (struct count_key){};
			walk->has_runtime_frames = false;
			capture_kernel_stack(ctx, walk, slot, NULL, 0);
		}
		walk->key.measure = MEASURE_WAKER;
		if (!(entry.waker = count_id_of(slot)))
			return;
	}
	log_time(epoch, &entry, sizeof(entry));
}
