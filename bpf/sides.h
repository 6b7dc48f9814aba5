// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Stores stacks and counts on the side that is being filled.
#pragma once
#include "times.h"
#include "walk.h"

static __always_inline void *stacks_of(u32 epoch)
{
	return epoch & 1 ? (void *)&stacks_b : (void *)&stacks_a;
}

static __always_inline void *counts_of(u32 epoch)
{
	return epoch & 1 ? (void *)&counts_b : (void *)&counts_a;
}

// A call for each side, since the kernel inlines a lookup only in a map that it knows.
static __always_inline struct count *count_for(u32 epoch, const struct count_key *key)
{
	if (epoch & 1)
		__attribute__((nomerge)) return bpf_map_lookup_elem(&counts_b, key);
	__attribute__((nomerge)) return bpf_map_lookup_elem(&counts_a, key);
}

// Past the mark, every 64th new entry repeats the request, as racing CPUs may step over any one number.
__noinline int count_new_entry(u32 epoch)
{
	struct control *settings = element(&control, 0);
	u64 *used = element(&entries, epoch & 1);
	if (!settings || !used)
		return 0;
	atomic_add(used, 1);
	if (*used >= settings->early_swap_entries && *used % 64 == 0)
		notify(NOTICE_SIDE_FILLING);
	return 0;
}

static __always_inline struct code_key code_key_of(const struct walk *walk, const struct frame *frame)
{
	const struct process_key *process = &walk->key.process;
	return (struct code_key){ frame->where & ((1ull << FRAME_ADDRESS_BITS) - 1), frame->tag, process->start_ns + process->pid + process->exec_count };
}

// Names are sent again after this many swaps, in case user space has had to let them go.
#define SWAPS_PER_NAMING 8

__noinline int wants_names(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct code_key key = code_key_of(walk, &walk->frames[bounded(walk->depth - 1, MAX_USER_FRAMES)]);
	u32 *sent_at = bpf_map_lookup_elem(&announced_code, &key);
	return !sent_at || walk->epoch - *sent_at >= SWAPS_PER_NAMING;
}

__noinline int send_names(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	struct notice *notice = walk ? begin_long_notice(NOTICE_NAMES, walk->task, &walk->key.process, SCRATCH_BYTES) : NULL;
	if (!notice)
		return 0;
	notice->frame = walk->frames[bounded(walk->depth - 1, MAX_USER_FRAMES)];
	struct code_key key = code_key_of(walk, &notice->frame);
	bpf_probe_read_kernel(notice + 1, SCRATCH_BYTES, walk->scratch);
	bpf_ringbuf_submit(notice, 0);
	bpf_map_update_elem(&announced_code, &key, &walk->epoch, BPF_ANY);
	return 0;
}

// Whether the code of the walk's process may be gone by the time that user space reads the ring of samples.
__noinline int has_passing_code(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	struct runtime *runtime = walk ? bpf_map_lookup_elem(&runtimes, &walk->key.process) : NULL;
	if (!runtime || !settings)
		return false;
	u64 now_ns = bpf_ktime_get_boot_ns(), second_ns = 1000000000;
	bool is_young = now_ns < walk->key.process.start_ns + settings->young_seconds * second_ns;
	return is_young || now_ns < runtime->announce_until_s * second_ns;
}

// Leaves a frame for user space to find when it next reads the samples. Returns false if that would crowd them.
static __always_inline bool queue_code(const struct walk *walk, const struct frame *frame)
{
	if (3 * bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE))
		return false;
	struct sample_record *record = bpf_ringbuf_reserve(&samples, sizeof(*record) + sizeof(*frame), 0);
	if (!record)
		return false;
	record->process = walk->key.process;
	record->flags = SAMPLE_IS_CODE;
	*(struct frame *)(record + 1) = *frame;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

// A runtime's names are in its process's memory, which may be gone by the swap.
__noinline int announce_code(u32 slot, u32 index)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	struct frame *frame = &walk->frames[bounded(index, MAX_USER_FRAMES)];
	struct process_key *process = &walk->key.process;
	struct code_key key = code_key_of(walk, frame);
	if (frame->tag % (1 << FRAME_TYPE_BITS) < FRAME_FIRST_RUNTIME || bpf_map_lookup_elem(&announced_code, &key))
		return 0;
	if (has_passing_code(slot) || !queue_code(walk, frame)) {
		struct notice *notice = begin_notice(NOTICE_CODE, walk->task, process);
		if (!notice)
			return 0;
		notice->frame = *frame;
		bpf_ringbuf_submit(notice, 0);
	}
	bpf_map_update_elem(&announced_code, &key, &key.tag, BPF_ANY);
	return 0;
}

// Samples differ mostly in their innermost frame, so it has a segment to itself, and its callers are stored and named
// once. Those of a wait or an allocation do not. The other frames fill segments from the root down.
static __always_inline u32 packed_frames_of(const struct walk *walk)
{
	return walk->depth - !(walk->segment.flags & SEGMENT_LASTING);
}

static __always_inline u32 segments_of(const struct walk *walk)
{
	u32 packed = packed_frames_of(walk);
	return walk->depth ? (packed + SEGMENT_FRAMES - 1) / SEGMENT_FRAMES + (walk->depth - packed) : 0;
}

// A segment's outermost frame, as an index into `walk->frames`, and how many it has.
struct frame_run {
	u32 outermost;
	u32 length;
};

static __always_inline struct frame_run run_of(const struct walk *walk, u32 segment)
{
	s32 rest = packed_frames_of(walk) - segment * SEGMENT_FRAMES;
	if (rest <= 0)
		return (struct frame_run){ 0, 1 };
	return (struct frame_run){ walk->depth - 1 - segment * SEGMENT_FRAMES, rest < SEGMENT_FRAMES ? rest : SEGMENT_FRAMES };
}

// The hash of the stack up to and including a segment.
static __always_inline u64 *hash_through(struct walk *walk, u32 segment)
{
	return &walk->hashes[bounded(segment, SEGMENT_HASHES) + 1];
}

// Returns false past the last segment.
__noinline int hash_segment(u32 slot, u32 segment)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || segment >= segments_of(walk))
		return false;
	const struct process_key *process = &walk->segment.process;
	u64 *hash = hash_through(walk, segment);
	u64 sum = hash_in(hash_in(hash[-1], process->start_ns), walk->segment.flags);
	struct frame_run run = run_of(walk, segment);

	sum = hash_in(sum, (u64)process->pid << 32 | process->exec_count);
	for (u32 i = 0; i < SEGMENT_FRAMES && i < run.length; i++) {
		const struct frame *frame = &walk->frames[bounded(run.outermost - i, MAX_USER_FRAMES)];
		sum = hash_in(hash_in(sum, frame->where), (u64)frame->tag << 32 | frame->offset);
	}
	*hash = hash_out(sum);
	return true;
}

__noinline int hash_segments(u32 slot)
{
	for (u32 segment = 0; segment < MAX_SEGMENTS && hash_segment(slot, segment); segment++)
		;
	return 0;
}

// The hash of the walk's frames, with the process and flags that are in `walk->segment`; 0 if there are none.
static __always_inline u64 hash_frames(struct walk *walk, u32 slot)
{
	if (!walk->depth)
		return 0;
	hash_segments(slot);
	return *hash_through(walk, segments_of(walk) - 1);
}

__noinline int lacks_segment(u32 slot, u32 segment)
{
	struct walk *walk = element(&walks, slot);
	return walk && segment < segments_of(walk) &&
	       !bpf_map_lookup_elem(stacks_of(walk->epoch), hash_through(walk, segment));
}

// Returns false if the side has no room.
__noinline int store_segment(u32 slot, u32 index)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return false;
	struct segment *segment = &walk->segment;
	u64 *hash = hash_through(walk, index);
	struct frame_run run = run_of(walk, index);

	segment->callers = hash[-1];
	segment->length = run.length;
	for (u32 i = 0; i < SEGMENT_FRAMES && i < run.length; i++)
		segment->frames[i] = walk->frames[bounded(run.outermost - i, MAX_USER_FRAMES)];
	long error = bpf_map_update_elem(stacks_of(walk->epoch), hash, segment, BPF_NOEXIST);
	if (error)
		return error == -EEXIST;
	count_new_entry(walk->epoch);
	for (u32 i = 0; i < SEGMENT_FRAMES && i < segment->length && walk->has_runtime_frames; i++)
		announce_code(slot, run.outermost - i);
	return true;
}

// A segment is stored after its callers, so the search from the leaf ends at the first that is there.
__noinline int count_lacking_segments(u32 slot, u32 segments)
{
	u32 lacking = 0;
	while (lacking < MAX_SEGMENTS && lacks_segment(slot, segments - 1 - lacking))
		lacking++;
	return lacking;
}

// Follows `hash_frames`. Returns false if the side has no room.
__noinline int store_frames(u32 slot, u32 segments)
{
	u32 lacking = count_lacking_segments(slot, segments);
	for (u32 i = 0; i < MAX_SEGMENTS && i < lacking; i++)
		if (!store_segment(slot, segments - lacking + i))
			return false;
	return true;
}

// Gives NULL if the side has no room for it.
static __always_inline struct count *count_or_new(const struct control *settings, u32 epoch, const struct count_key *key, s32 slot)
{
	struct count *count = count_for(epoch, key);
	u32 *serial = count ? NULL : element(&serials, 0);
	if (!serial)
		return count;
	struct count first = { .id = ++*serial * settings->cpus + bpf_get_smp_processor_id() };
	first.first_slot = first.last_slot = slot < 0 ? 0 : slot;
	if (!bpf_map_update_elem(counts_of(epoch), key, &first, BPF_NOEXIST))
		count_new_entry(epoch);
	return count_for(epoch, key);
}

static __always_inline void add_to_measured(u32 epoch, u32 measure, u64 weight, u64 events)
{
	struct total *total = element(&measured, (epoch & 1) * MEASURES + measure);
	if (total) {
		atomic_add(&total->weight, weight);
		atomic_add(&total->events, events);
	}
}

// Adds weight to a stack: a wait that ended at `until_ns`, or with `is_wait` false an amount at that moment. If the side
// has no room, `measured` still has the weight, and it shows as lost. `count` is the key's, if the caller has it.
static __always_inline void charge_to(struct count *count, const struct control *settings, u32 epoch,
				    const struct count_key *key, u64 weight, u64 events, u64 until_ns, bool is_wait)
{
	add_to_measured(epoch, key->measure, weight, events);
	s64 until = since_origin(settings, epoch, until_ns);
	s32 slot = slot_at(until, key->measure);
	if (!count && !(count = count_or_new(settings, epoch, key, slot)))
		return;
	atomic_add(&count->events, events);
	if (is_wait && (slot < count->last_slot || slot_at(until - weight, key->measure) != slot)) {
		struct time_entry entry = { .id = count->id, .type = TIME_STRETCH, .from_ns = until - weight, .until_ns = until };
		atomic_add(&count->stretched_weight, weight);
		log_time(epoch, &entry, __builtin_offsetof(struct time_entry, waker));
		return;
	}
	if (slot > count->last_slot) {
		struct time_entry entry = { .id = count->id, .type = TIME_SLOT, .slot = slot, .weight_before = count->weight };
		count->last_slot = slot;
		log_time(epoch, &entry, __builtin_offsetof(struct time_entry, until_ns));
	}
	atomic_add(&count->weight, weight);
}

#define charge(...) charge_to(NULL, __VA_ARGS__)

// Counts the key of a walk, at the present moment.
__noinline int charge_sample(u32 slot, u64 weight, u64 events)
{
	struct walk *walk = element(&walks, slot);
	struct control *settings = element(&control, 0);
	if (walk && settings)
		charge(settings, walk->epoch, &walk->key, weight, events, bpf_ktime_get_ns(), false);
	return 0;
}

// Adds weight to a task's process, with no stack and the reason for that.
__noinline int charge_lost(u64 task, u32 measure, u32 end, u64 weight, u64 events)
{
	struct control *settings = element(&control, 0);
	struct count_key key = { .process = key_of_process(task), .measure = measure, .end = end };
	if (settings)
		charge(settings, settings->epoch, &key, weight, events, bpf_ktime_get_ns(), measure != MEASURE_FAULT);
	return 0;
}
