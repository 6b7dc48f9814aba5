// SPDX-License-Identifier: MIT OR GPL-2.0-only
// On-CPU time, from the ticks of a cpu-clock perf event. Their period keeps changing, so that no loop can stay in step
// with them. Every sample still weighs the mean period: now and then a tick makes no sample, or two.
#define RUNS_PER_TIMING 1
#include "saved-walks.h"

MAP(ticks, BPF_MAP_TYPE_ARRAY, u32, struct ticks, 1);
// The time that a CPU's ticks have stood for, and that is in no sample yet.
MAP(unsampled, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u64, 1);

// User space reads the ring on a timer. It is also told each time that another of this many parts fills, from the fourth.
#define RING_PARTS 8
#define BPF_RINGBUF_HEADER_BYTES 8

// Announces a sample's new code if that may be gone by the time that user space reads the ring.
__noinline int announce_passing_code(u32 slot, u32 depth)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	struct runtime *runtime = walk ? bpf_map_lookup_elem(&runtimes, &walk->key.process) : NULL;
	if (!runtime || !settings)
		return 0;
	u64 now_ns = bpf_ktime_get_boot_ns(), second_ns = 1000000000;
	bool is_young = now_ns < walk->key.process.start_ns + settings->young_seconds * second_ns;
	if (!is_young && now_ns >= runtime->announce_until_s * second_ns)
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
		sample->user_frames = sample->kernel_frames = sample->flags = 0;
		bytes = sizeof(*sample);
		if (bpf_ringbuf_output(&samples, sample, sizeof(*sample), BPF_RB_NO_WAKEUP))
			return 0;
	}
	u64 part = bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) / RING_PARTS, used = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
	if (used >= 4 * part && used % part < bytes + BPF_RINGBUF_HEADER_BYTES)
		notify(NOTICE_SAMPLES_FILLING);
	return 0;
}

static __always_inline int take_sample(struct bpf_perf_event_data *ctx, enum unwinder unwinder, u64 weight, u32 events)
{
	struct task_struct *task = current_task(unwinder);
	u32 slot = claim_walk(), options = options_for_event(ctx);
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (!walk || !settings)
		return 0;
	struct sample_record *sample = &walk->sample;
	*sample = (struct sample_record){ .weight = weight, .events = events, .thread_id = bpf_get_current_pid_tgid() };
	struct process *process = begin_current_walk(walk, settings, task, unwinder);
	if (!process) {
		if (walk->key.end != END_PROCESSES_FULL)
			return 0;
		walk->key = (struct count_key){ .process = key_of_process(walk->task), .end = END_PROCESSES_FULL };
		walk->epoch = settings->epoch;
		return write_sample(slot);
	}
	sample->flags = capture_user_stack(ctx, walk, slot, settings, task, process, unwinder, options);
	sample->user_frames = walk->depth;
	if (unwinder != KERNEL_WALKER && walk->key.end == END_TABLE_PENDING && save_walk(slot))
		sample->flags |= SAMPLE_IS_DEFERRED;
	if (wants_kernel_stack(settings, options)) {
		long bytes = bpf_get_stack(ctx, walk->addresses, sizeof(walk->addresses), 0);
		sample->kernel_frames = push_kernel_addresses(slot, addresses_in(bytes), walk->depth);
	}
	return write_sample(slot);
}

static __always_inline int on_tick(struct bpf_perf_event_data *ctx, enum unwinder unwinder)
{
	bool is_idle_task = unwinder == OWN_WALKER ? !bpf_get_current_task_btf()->pid : !(u32)bpf_get_current_pid_tgid();
	const struct ticks *rate = element(&ticks, 0);
	u64 *unsampled_ns = element(&unsampled, 0);
	if (is_idle_task || !rate || !unsampled_ns)
		return 0;
	u64 sample_ns = rate->sample_ns, due_ns = *unsampled_ns + rate->tick_ns, due = due_ns / sample_ns;
	*unsampled_ns = due_ns - due * sample_ns;
	return due ? take_sample(ctx, unwinder, due * sample_ns, due) : 0;
}

WITH_EACH_UNWINDER("perf_event", tick, struct bpf_perf_event_data *, on_tick)
