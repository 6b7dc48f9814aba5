// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Stores stacks and counts on the side that is being filled.
#pragma once
#include "walk.h"

static __always_inline void *stacks_of(u32 epoch)
{
	return epoch & 1 ? (void *)&stacks_b : (void *)&stacks_a;
}

static __always_inline void *counts_of(u32 epoch)
{
	return epoch & 1 ? (void *)&counts_b : (void *)&counts_a;
}

// Past the mark, every 64th new entry repeats the request, as racing CPUs may step over any one number.
__noinline int count_new_entry(u32 epoch)
{
	struct control *settings = element(&control, 0);
	u64 *used = element(&entries, epoch & 1);
	if (!settings || !used)
		return 0;
	atomic_add(used, 1);
	if (*used < settings->early_swap_entries || *used % 64)
		return 0;
	struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
	if (notice) {
		notice->type = NOTICE_SIDE_FILLING;
		bpf_ringbuf_submit(notice, 0);
	}
	return 0;
}

// A runtime's names are in its process's memory, which may be gone by the swap.
__noinline int announce_code(u32 slot, u32 index)
{
	struct walk *walk = element(&walks, slot);
	if (!walk)
		return 0;
	struct frame *frame = &walk->segment.frames[bounded(index, SEGMENT_FRAMES)];
	struct process_key *process = &walk->key.process;
	struct code_key key = { frame->where, frame->tag, process->start_ns + process->pid + process->exec_count };
	if (frame->tag % (1 << FRAME_TYPE_BITS) < FRAME_FIRST_RUNTIME || bpf_map_lookup_elem(&announced_code, &key))
		return 0;
	struct notice *notice = begin_notice(NOTICE_CODE, walk->task, process);
	if (!notice)
		return 0;
	notice->frame = *frame;
	bpf_ringbuf_submit(notice, 0);
	bpf_map_update_elem(&announced_code, &key, &key.tag, BPF_ANY);
	return 0;
}

// Moves the outermost frames into a segment and stores it. Returns WALK_ON while frames remain.
__noinline int store_segment(u32 slot)
{
	struct walk *walk = element(&walks, slot);
	if (!walk || !walk->depth)
		return END_ROOT;
	struct segment *segment = &walk->segment;
	u64 hash = hash_in(hash_in(segment->callers, segment->process.start_ns), segment->flags);
	u32 length = 0;

	hash = hash_in(hash, (u64)segment->process.pid << 32 | segment->process.exec_count);
	for (; length < SEGMENT_FRAMES && walk->depth; length++) {
		struct frame *frame = &walk->frames[bounded(--walk->depth, MAX_USER_FRAMES)];
		segment->frames[length] = *frame;
		hash = hash_in(hash_in(hash, frame->where), (u64)frame->tag << 32 | frame->offset);
	}
	segment->length = length;
	hash = hash_out(hash);

	if (!bpf_map_lookup_elem(stacks_of(walk->epoch), &hash)) {
		long error = bpf_map_update_elem(stacks_of(walk->epoch), &hash, segment, BPF_NOEXIST);
		if (error && error != -EEXIST)
			return END_STACKS_FULL;
		count_new_entry(walk->epoch);
		for (u32 i = 0; i < SEGMENT_FRAMES && i < segment->length && walk->has_runtime_frames; i++)
			announce_code(slot, i);
	}
	segment->callers = hash;
	return WALK_ON;
}

// Stores the walk's frames and empties it. The stack's hash is then in `walk->segment.callers`.
__noinline int store_frames(u32 slot)
{
	int result = WALK_ON;
	for (int i = 0; i < MAX_USER_FRAMES / SEGMENT_FRAMES && result == WALK_ON; i++)
		result = store_segment(slot);
	return result != END_STACKS_FULL;
}

// Adds weight to a stack. If the side has no room, `measured` still has the weight, and it shows as lost.
static __always_inline void book(u32 epoch, const struct count_key *key, u64 weight, u64 events)
{
	struct count *total = element(&measured, (epoch & 1) * MEASURES + key->measure);
	if (total) {
		atomic_add(&total->weight, weight);
		atomic_add(&total->events, events);
	}
	struct count *count = bpf_map_lookup_elem(counts_of(epoch), key);
	if (!count) {
		struct count first = { weight, events };
		if (!bpf_map_update_elem(counts_of(epoch), key, &first, BPF_NOEXIST)) {
			count_new_entry(epoch);
			return;
		}
		count = bpf_map_lookup_elem(counts_of(epoch), key);
	}
	if (count) {
		atomic_add(&count->weight, weight);
		atomic_add(&count->events, events);
	}
}
