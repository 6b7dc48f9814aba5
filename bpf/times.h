// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Each side's log of when its counts grew. A count that grows within one slot of time needs no entry at all.
#pragma once
#include "maps.h"

static __always_inline void *times_of(u32 epoch)
{
	return epoch & 1 ? (void *)&times_b : (void *)&times_a;
}

static __always_inline bool is_log_crowded(u32 epoch)
{
	void *log = times_of(epoch);
	return 2 * bpf_ringbuf_query(log, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(log, BPF_RB_RING_SIZE);
}

// Sends a notice that says nothing but its type.
static __always_inline void notify(enum notice_type type)
{
	struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
	if (notice) {
		notice->type = type;
		bpf_ringbuf_submit(notice, 0);
	}
}

// The log is read when its side is, so nobody is woken. One entry in 64 looks how full it is.
static __always_inline void log_time(u32 epoch, struct time_entry *entry, u64 bytes)
{
	if (bpf_ringbuf_output(times_of(epoch), entry, bytes, BPF_RB_NO_WAKEUP))
		count_drop(DROP_TIMES_FULL);
	else if (hash_in(entry->id, entry->weight_before) % 64 == 0 && is_log_crowded(epoch))
		notify(NOTICE_SIDE_FILLING);
}

static __always_inline s64 since_origin(const struct control *settings, u32 epoch, u64 time_ns)
{
	return time_ns - (epoch & 1 ? settings->origin_b_ns : settings->origin_a_ns);
}

// On-CPU time has a slot for each tick, and all else for each second. A slot before the origin is negative.
static __always_inline s32 slot_at(s64 time_ns, u32 measure)
{
	if (time_ns < 0)
		return -1;
	u64 ticks = (u64)time_ns / TICK_NS;
	ticks = ticks < MAX_SLOT ? ticks : MAX_SLOT;
	return measure == MEASURE_CPU ? ticks : ticks - ticks % TICKS_PER_SECOND;
}
