// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who ended a long wait. In an interrupt, the current task is a bystander; user space tells that by the kernel stack.
#pragma once
#include "waits.h"

// This many frames reach from the tracepoint out to the function that runs timers.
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

// No count has this id, so user space shows the waker as lost.
#define LOST_WAKER 0xffffffff

// Stores the stack of what is running now as the waker of a thread.
static __always_inline void note_waker(void *ctx, const struct control *settings, struct thread *thread, u32 slot,
				       struct walk *walk, enum unwinder unwinder)
{
	thread->waker_epoch = walk->epoch = settings->epoch;
	thread->waker = thread->waker_thread_id = 0;
	thread->has_waker = true;
	long bytes = bpf_get_stack(ctx, walk->addresses, TIMER_SEARCH_FRAMES * sizeof(u64), 0);
	if (is_in_timer(slot, addresses_in(bytes)))
		return;
	u64 address = bpf_get_current_task();
	thread->waker_thread_id = bpf_get_current_pid_tgid();
	struct process *process = thread->waker_thread_id ? target_of(address) : NULL;
	if (process) {
		struct task_struct *task = current_task(unwinder);
		begin_walk(walk, settings, address, task, process, unwinder);
		capture(ctx, walk, slot, settings, task, process, unwinder, CAPTURE_KERNEL_STACK);
	} else {
		walk->key = (struct count_key){};
		walk->has_runtime_frames = false;
		capture_kernel_stack(ctx, walk, slot, NULL, 0);
	}
	walk->key.measure = MEASURE_WAKER;
	thread->waker_epoch = walk->epoch;
	thread->waker = count_id_of(slot) ?: LOST_WAKER;
}

// Logs a long wait that has both its stack and its waker.
__noinline int log_long_wait(u64 task)
{
	struct control *settings = element(&control, 0);
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (!settings || !thread)
		return 0;
	u32 epoch = settings->epoch;
	thread->has_waker = false;
	struct count *count = count_or_new(settings, epoch, &thread->key, 0);
	if (!count)
		return 0;
	u64 from_ns = thread->switched_ns > settings->waits_from_ns ? thread->switched_ns : settings->waits_from_ns;
	struct time_entry entry = {
		.id = count->id,
		.type = TIME_WAKE,
		.from_ns = since_origin(settings, epoch, from_ns),
		.until_ns = since_origin(settings, epoch, thread->ready_ns),
		.waker = !thread->waker || thread->waker_epoch == (u16)epoch ? thread->waker : LOST_WAKER,
		.waker_thread_id = thread->waker_thread_id,
		.thread_id = READ_KERNEL(task_struct, task, pid),
	};
	log_time(epoch, &entry, sizeof(entry));
	return 0;
}
