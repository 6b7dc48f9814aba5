// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Takes a sample of the current task, and writes it whole to the ring of samples.
#pragma once
#include "saved-walks.h"

// User space reads the ring on a timer. It is also told each time that another of this many parts fills, from the fourth.
#define RING_PARTS 8
#define BPF_RINGBUF_HEADER_BYTES 8

// Sends a notice for each new frame of a runtime whose code may soon be gone. User space finds other new code in the sample.
__noinline int announce_passing_code(u32 slot, u32 depth)
{
	if (!has_passing_code(slot))
		return 0;
	for (u32 i = 0; i < MAX_USER_FRAMES && i < depth; i++)
		announce_code(slot, i);
	return 0;
}

// Writes `walk->sample` and its frames. If the ring has no room, `measured` still has the weight, and it shows as lost.
__noinline int write_sample(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return 0;
	struct sample_record *sample = &walk->sample;
	s32 time_slot = slot_at(since_origin(settings, walk->epoch, bpf_ktime_get_ns()), MEASURE_CPU);
	sample->process = walk->key.process;
	__builtin_memcpy(sample->thread, walk->key.thread, NAME_BYTES);
	sample->epoch = walk->epoch;
	sample->slot = time_slot < 0 ? 0 : time_slot;
	sample->end = walk->key.end;
	add_to_measured(walk->epoch, MEASURE_CPU, sample->weight, sample->events);
	if (walk->has_runtime_frames)
		announce_passing_code(slot, sample->user_frames);

	u64 bytes = sizeof(*sample) + ((u64)sample->user_frames + sample->kernel_frames) * sizeof(struct frame);
	barrier_var(bytes);
	if (bytes > sizeof(*sample) + sizeof(walk->frames))
		return 0;
	if (bpf_ringbuf_output(&samples, sample, bytes, BPF_RB_NO_WAKEUP)) {
		// The weight keeps its process if there is room for that much.
		sample->end = END_STACKS_FULL;
		sample->user_frames = sample->kernel_frames = 0;
		sample->flags &= SAMPLE_IS_FATAL;
		bytes = sizeof(*sample);
		if (bpf_ringbuf_output(&samples, sample, sizeof(*sample), BPF_RB_NO_WAKEUP))
			return 0;
	}
	u64 part = bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) / RING_PARTS, used = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
	if (used >= 4 * part && used % part < bytes + BPF_RINGBUF_HEADER_BYTES)
		notify(NOTICE_SAMPLES_FILLING);
	return 0;
}

// A quota may be set on a container, its Pod, or a slice above those.
#define MAX_QUOTA_LEVELS 5

// Both counters are the scheduler's own, and user space goes by their differences from one sample of a thread to the next.
__noinline int read_cpu_waits(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || !bpf_core_field_exists(struct task_struct, sched_info))
		return 0;
	walk->sample.queued_us = READ_KERNEL(task_struct, walk->task, sched_info.run_delay) / 1000;
	if (!bpf_core_field_exists(struct cfs_bandwidth, throttled_time))
		return 0;
	u64 throttled_ns = 0;
	struct task_group *group = READ_KERNEL(task_struct, walk->task, sched_task_group);
	for (int i = 0; i < MAX_QUOTA_LEVELS && group; i++) {
		struct task_group *parent = BPF_CORE_READ(group, parent);
		if (parent)
			throttled_ns += BPF_CORE_READ(group, cfs_bandwidth.throttled_time);
		group = parent;
	}
	walk->sample.throttled_us = throttled_ns / 1000;
	return 0;
}

// Writes the current task's stack to the ring, if it is a target. `flags` are of `enum sample_flag`.
static __always_inline int take_sample(void *ctx, u32 slot, enum unwinder unwinder, u32 options, u32 flags, u64 weight, u32 events)
{
	struct task_struct *task = current_task(unwinder);
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return 0;
	struct sample_record *sample = &walk->sample;
	*sample = (struct sample_record){ .weight = weight, .flags = flags, .events = events, .thread_id = bpf_get_current_pid_tgid() };
	struct process *process = begin_current_walk(walk, settings, task, unwinder);
	if (!process) {
		if (walk->key.end != END_PROCESSES_FULL)
			return 0;
		walk->key = (struct count_key){ .process = key_of_process(walk->task), .end = END_PROCESSES_FULL };
		walk->epoch = settings->epoch;
		return write_sample(slot);
	}
	read_cpu_waits(slot);
	sample->flags |= capture_user_stack(ctx, walk, slot, settings, task, process, unwinder, options);
	sample->user_frames = walk->depth;
	if (unwinder != KERNEL_WALKER && walk->key.end == END_TABLE_PENDING && save_walk(slot))
		sample->flags |= SAMPLE_IS_DEFERRED;
	if (wants_kernel_stack(settings, options)) {
		long bytes = bpf_get_stack(ctx, walk->addresses, sizeof(walk->addresses), 0);
		sample->kernel_frames = push_kernel_addresses(slot, addresses_in(bytes), walk->depth);
	}
	return write_sample(slot);
}
